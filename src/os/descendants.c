#include "os/descendants.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/io.h"

#define PATIENCE_SECONDS 5.0

static bool each_listed_child(pid_t parent, pid_t thread, void (*visit)(pid_t, void *),
                              void *context)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", parent, thread);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char text[1024];
    pid_t child = 0;
    for (ssize_t length; (length = read(fd, text, sizeof text)) > 0;) {
        for (ssize_t i = 0; i < length; i++) {
            if (text[i] >= '0' && text[i] <= '9') {
                child = child * 10 + (text[i] - '0');
            } else if (child > 0) {
                visit(child, context);
                child = 0;
            }
        }
    }
    close(fd);
    return true;
}

static pid_t parent_of(pid_t pid)
{
    char path[64];
    char stat[256];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    /* "PID (NAME) S PARENT", where NAME may hold any character. */
    const char *name_end = jr_read_text(path, stat, sizeof stat) ? strrchr(stat, ')') : NULL;
    return name_end != NULL && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

static void each_number_in(const char *folder, void (*visit)(pid_t, void *), void *context)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    _Alignas(struct dirent64) char entries[1024];
    for (ssize_t length; (length = syscall(SYS_getdents64, fd, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            pid_t number = (pid_t)strtol(entry->d_name, NULL, 10);
            if (number > 0)
                visit(number, context);
            at += entry->d_reclen;
        }
    }
    close(fd);
}

struct search {
    pid_t parent;
    void (*visit)(pid_t, void *);
    void *context;
};

static void visit_if_child(pid_t pid, void *context)
{
    const struct search *search = context;
    if (parent_of(pid) == search->parent)
        search->visit(pid, search->context);
}

static void visit_children_of_other_thread(pid_t thread, void *context)
{
    const struct search *search = context;
    if (thread != search->parent)
        each_listed_child(search->parent, thread, search->visit, search->context);
}

void jr_each_child(pid_t parent, void (*visit)(pid_t, void *), void *context)
{
    struct search search = {parent, visit, context};
    if (each_listed_child(parent, parent, visit, context)) {
        char threads[32];
        snprintf(threads, sizeof threads, "/proc/%d/task", parent);
        each_number_in(threads, visit_children_of_other_thread, &search);
    } else if (kill(parent, 0) == 0) {
        /* The kernel was built without the lists of children. */
        each_number_in("/proc", visit_if_child, &search);
    }
}

struct tree_signal {
    pid_t group;
    int number;
    int depth;
};

/* Children first: once their parent is dead they can't be found through it. */
static void signal_outside_group(pid_t pid, void *context)
{
    struct tree_signal below = *(struct tree_signal *)context;
    if (++below.depth < 64)
        jr_each_child(pid, signal_outside_group, &below);
    if (getpgid(pid) != below.group)
        kill(pid, below.number);
}

void jr_signal_tree(pid_t leader, int number)
{
    signal_outside_group(leader, &(struct tree_signal){leader, number, 0});
    kill(-leader, number);
}

bool jr_has_children(void)
{
    siginfo_t ignored;
    return waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

void jr_kill_child(pid_t child)
{
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
    waitpid(child, NULL, WNOHANG | __WALL);
}

struct sweep {
    bool (*claim)(pid_t, void *);
    int found;
};

static void kill_if_claimed(pid_t child, void *context)
{
    struct sweep *sweep = context;
    if (sweep->claim != NULL && !sweep->claim(child, NULL))
        return;
    sweep->found++;
    jr_kill_child(child);
}

/* True if there were none. */
static bool kill_children(bool (*claim)(pid_t, void *))
{
    if (!jr_has_children())
        return true;
    struct sweep sweep = {claim, 0};
    jr_each_child(getpid(), kill_if_claimed, &sweep);
    return sweep.found == 0 && claim != NULL;
}

void jr_end_descendants(bool (*claim)(pid_t, void *))
{
    double start = jr_clock();
    while (!kill_children(claim) && jr_clock() - start < PATIENCE_SECONDS)
        jr_nap(200e-6 + (jr_clock() - start) / 16);
}
