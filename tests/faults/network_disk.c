/* A model of a network disk as one host sees it, for LD_PRELOAD. It is no evidence about a real
 * one. Other hosts' locks are invisible, as on BeeGFS by default. And as in NFS's cache of names,
 * the first answer of stat() about a name under $NETWORK_DISK stands until this process changes it.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MOST_NAMES 256

static struct answer {
    char path[PATH_MAX];
    struct stat info;
    int error;
} answers[MOST_NAMES];

static struct answer *find(const char *path)
{
    for (int i = 0; i < MOST_NAMES; i++) {
        if (strcmp(answers[i].path, path) == 0)
            return &answers[i];
    }
    return NULL;
}

static int forget_if_changed(const char *path, int result)
{
    struct answer *known = find(path);
    if (known != NULL && result == 0)
        *known->path = '\0';
    return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int stat(const char *path, struct stat *info)
{
    const char *disk = getenv("NETWORK_DISK");
    if (disk == NULL || strncmp(path, disk, strlen(disk)) != 0)
        return fstatat(AT_FDCWD, path, info, 0);
    struct answer *known = find(path);
    if (known == NULL) {
        known = find("");
        if (known == NULL)
            abort();
        snprintf(known->path, sizeof known->path, "%s", path);
        known->error = fstatat(AT_FDCWD, path, &known->info, 0) == 0 ? 0 : errno;
    }
    *info = known->info;
    errno = known->error;
    return known->error == 0 ? 0 : -1;
}

int mkdir(const char *path, mode_t mode)
{
    return forget_if_changed(path, mkdirat(AT_FDCWD, path, mode));
}

int rename(const char *from, const char *to)
{
    return forget_if_changed(from, forget_if_changed(to, renameat(AT_FDCWD, from, AT_FDCWD, to)));
}

int fcntl(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (command == F_OFD_GETLK)
        ((struct flock *)argument)->l_type = F_UNLCK;
    if (command == F_OFD_GETLK || command == F_OFD_SETLK)
        return 0;
    int (*real)(int, int, ...) = (int (*)(int, int, ...))dlsym(RTLD_NEXT, "fcntl");
    return real(fd, command, argument);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
