#include "os/descriptors.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/buffer.h"
#include "os/new_calls.h"

enum { NOT_PRIVATE = -2, NO_OWNER = -1 };

/* An int for each descriptor: one of those, or a rank. */
static struct jr_buffer owners;
static struct rlimit inherited_limit;

static void set_owner(int fd, int owner)
{
    while (fd >= 0 && owners.length <= (size_t)fd * sizeof(int)) {
        if (!jr_buffer_append(&owners, &(int){NOT_PRIVATE}, sizeof(int)))
            return;
    }
    if (fd >= 0)
        ((int *)owners.data)[fd] = owner;
}

int jr_descriptor_keep_private(int fd)
{
    set_owner(fd, NO_OWNER);
    return fd;
}

void jr_descriptor_pass_to_rank(int fd, int rank)
{
    set_owner(fd, rank);
}

void jr_descriptors_take_back(void)
{
    int *owner = (int *)owners.data;
    for (size_t fd = 0; fd < owners.length / sizeof(int); fd++) {
        if (owner[fd] >= 0)
            owner[fd] = NO_OWNER;
    }
}

void jr_descriptor_close(int fd)
{
    set_owner(fd, NOT_PRIVATE);
    close(fd);
}

void jr_descriptors_raise_limit(void)
{
    if (inherited_limit.rlim_max == 0 && getrlimit(RLIMIT_NOFILE, &inherited_limit) == 0) {
        rlim_t most = inherited_limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    }
}

long jr_descriptors_limit(void)
{
    jr_descriptors_raise_limit();
    return sysconf(_SC_OPEN_MAX);
}

static bool is_left_behind(int fd, int rank)
{
    if ((size_t)fd >= owners.length / sizeof(int))
        return false;
    int owner = ((const int *)owners.data)[fd];
    return owner == NO_OWNER || (owner != NOT_PRIVATE && owner != rank);
}

/* Linux has the call from 5.9 on. */
static void close_all(int first, int last)
{
    if (syscall(SYS_close_range, first, last, 0) != 0) {
        for (int fd = first; fd <= last; fd++)
            close(fd);
    }
}

void jr_descriptors_leave_behind(int rank)
{
    for (int fd = 0; (size_t)fd < owners.length / sizeof(int); fd++) {
        int first = fd;
        while (is_left_behind(fd, rank))
            fd++;
        if (fd > first)
            close_all(first, fd - 1);
    }
    owners.length = 0;
    if (inherited_limit.rlim_max != 0)
        setrlimit(RLIMIT_NOFILE, &inherited_limit);
    inherited_limit.rlim_max = 0;
}
