#include "rendezvous/pmix.h"

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "os/descriptors.h"
#include "os/signals.h"

#define KEY "jobrun.invitation"

/* As the PMIx standard fixes them. */
enum { PMIX_STRING = 3, PMIX_GLOBAL = 3 };
struct process {
    char namespace[256];
    uint32_t rank;
};
struct value {
    uint16_t type;
    union {
        const char *text;
        char largest[24];
    };
};

static struct {
    int (*init)(struct process *, void *, size_t);
    int (*put)(uint8_t, const char *, struct value *);
    int (*commit)(void);
    int (*fence)(const struct process *, size_t, const void *, size_t);
    int (*get)(const struct process *, const char *, const void *, size_t, struct value **);
    int (*finalize)(const void *, size_t);
    const char *(*explain)(int);
} pmix;

static bool load(struct jr_error *err)
{
    static const char *const names[] = {"PMIx_Init",        "PMIx_Put", "PMIx_Commit",
                                        "PMIx_Fence",       "PMIx_Get", "PMIx_Finalize",
                                        "PMIx_Error_string"};
    void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (library == NULL || (((void **)&pmix)[i] = dlsym(library, names[i])) == NULL)
            return jr_fail(err, "cannot load PMIx: %s", dlerror());
    }
    return true;
}

static bool check(int status, struct jr_error *err)
{
    return status == 0 || jr_fail(err, "PMIx failed: %s", pmix.explain(status));
}

static bool fetch(struct process first, const char **text, struct jr_error *err)
{
    struct value *found;
    first.rank = 0;
    if (!check(pmix.get(&first, KEY, NULL, 0, &found), err))
        return false;
    if (found->type != PMIX_STRING)
        return jr_fail(err, "PMIx gave a value that is no text");
    *text = found->text;
    return true;
}

static bool share(const struct process *self, const char **text, struct jr_error *err)
{
    bool gives = *text != NULL;
    if (gives &&
        !check(pmix.put(PMIX_GLOBAL, KEY, &(struct value){PMIX_STRING, .text = *text}), err))
        return false;
    if (!check(pmix.commit(), err) || !check(pmix.fence(NULL, 0, NULL, 0), err))
        return false;
    if (!gives && !fetch(*self, text, err))
        return false;
    /* Rank 0's value must outlive the others' requests for it. */
    return check(pmix.fence(NULL, 0, NULL, 0), err);
}

static _Noreturn void be_client(int fd, const char *text)
{
    prctl(PR_SET_NAME, "jobrun:pmix");
    /* A scheduler signals every process, and MPI is still needed after a stop. */
    jr_signals_hold();
    jr_descriptors_leave_behind(-1);
    struct jr_error err;
    struct process self;
    bool has_joined = load(&err) && check(pmix.init(&self, NULL, 0), &err);
    if (has_joined && share(&self, &text, &err)) {
        dprintf(fd, "+%s\n", text);
    } else {
        dprintf(fd, "-%s\n", err.text);
    }
    while (read(fd, &(char){0}, 1) < 0 && errno == EINTR)
        continue;
    if (has_joined)
        pmix.finalize(NULL, 0);
    _exit(0);
}

int jr_pmix_start(const char *text, pid_t *client, struct jr_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        jr_error_set(err, "cannot make a socket: %s", strerror(errno));
        return -1;
    }
    jr_descriptor_keep_private(ends[0]);
    *client = fork();
    if (*client == 0)
        be_client(ends[1], text);
    int cause = errno;
    close(ends[1]);
    if (*client > 0)
        return ends[0];
    jr_descriptor_close(ends[0]);
    jr_error_set(err, "cannot start a process: %s", strerror(cause));
    return -1;
}
