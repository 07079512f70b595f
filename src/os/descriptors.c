#include "os/descriptors.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/buffer.h"

enum { NOT_PRIVATE = -2, NO_HEIR = -1 };

/* An int for each descriptor: one of those, or a rank. */
static struct jr_buffer heirs;
static struct rlimit inherited_limit;

static void set_heir(int fd, int heir)
{
    while (fd >= 0 && heirs.length <= (size_t)fd * sizeof(int)) {
        if (!jr_buffer_append(&heirs, &(int){NOT_PRIVATE}, sizeof(int)))
            return;
    }
    if (fd >= 0)
        ((int *)heirs.data)[fd] = heir;
}

int jr_descriptor_keep_private(int fd)
{
    set_heir(fd, NO_HEIR);
    return fd;
}

void jr_descriptor_bequeath(int fd, int rank)
{
    set_heir(fd, rank);
}

void jr_descriptor_close(int fd)
{
    set_heir(fd, NOT_PRIVATE);
    close(fd);
}

void jr_descriptors_raise_limit(void)
{
    if (inherited_limit.rlim_max == 0 && getrlimit(RLIMIT_NOFILE, &inherited_limit) == 0) {
        rlim_t most = inherited_limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    }
}

void jr_descriptors_leave_behind(int rank)
{
    const int *heir = (const int *)heirs.data;
    for (int fd = 0; (size_t)fd < heirs.length / sizeof(int); fd++) {
        if (heir[fd] != NOT_PRIVATE && (heir[fd] == NO_HEIR || heir[fd] != rank))
            close(fd);
    }
    heirs.length = 0;
    if (inherited_limit.rlim_max != 0)
        setrlimit(RLIMIT_NOFILE, &inherited_limit);
    inherited_limit.rlim_max = 0;
}
