#include "os/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/descriptors.h"
#include "os/new_calls.h"
#include "os/signals.h"

static void close_if_open(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static int spawn(pid_t *pid, const char *const *words, const posix_spawn_file_actions_t *actions)
{
    posix_spawnattr_t attributes;
    int cause = posix_spawnattr_init(&attributes);
    if (cause != 0)
        return cause;
    sigset_t none, all;
    sigemptyset(&none);
    /* sigfillset leaves out the C library's own two, which the program would then ignore. */
    memset(&all, 0xff, sizeof all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    cause = posix_spawnp(pid, words[0], actions, &attributes, (char *const *)words, environ);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

/* Without `in`, its stdin is empty. */
static int spawn_into(pid_t *pid, const char *const *words, int in, int out, int err)
{
    posix_spawn_file_actions_t actions;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause != 0)
        return cause;
    cause = posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    if (cause == 0)
        cause = posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
    if (cause == 0 && in >= 0)
        cause = posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    if (cause == 0 && in < 0)
        cause = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (cause == 0)
        cause = spawn(pid, words, &actions);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

/* Whoever started jobrun may have left SIGCHLD ignored, and the kernel then keeps no status. */
static void keep_statuses(void)
{
    struct sigaction action;
    if (sigaction(SIGCHLD, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        signal(SIGCHLD, SIG_DFL);
}

int jr_child_start(struct jr_child *child, const char *const *words)
{
    keep_statuses();
    int out[2] = {-1, -1}, err[2] = {-1, -1};
    pid_t pid = 0;
    bool has_pipes = pipe2(out, O_CLOEXEC) == 0 && pipe2(err, O_CLOEXEC) == 0;
    int cause = has_pipes ? spawn_into(&pid, words, -1, out[1], err[1]) : errno;
    close_if_open(&out[1]);
    close_if_open(&err[1]);
    *child = (struct jr_child){.streams = {out[0], err[0]}, .exit_watch = -1};
    if (cause != 0)
        return cause;
    child->pid = pid;
    child->exit_watch = (int)syscall(SYS_pidfd_open, pid, 0);
    return 0;
}

/* The end of its streams says nothing: it may close them early, or leave them to a daemon. */
bool jr_child_wait(struct jr_child *child, int milliseconds)
{
    if (child->pid == 0)
        return true;
    struct pollfd watched[] = {
        {child->streams[0], POLLIN, 0},
        {child->streams[1], POLLIN, 0},
        {child->exit_watch, POLLIN, 0},
    };
    poll(watched, 3, milliseconds);
    for (int stream = 0; stream < 2; stream++) {
        if (watched[stream].revents == POLLHUP)
            close_if_open(&child->streams[stream]);
    }
    pid_t ended = waitpid(child->pid, &child->wait_status, WNOHANG);
    if (ended != 0)
        child->pid = 0;
    return ended >= 0;
}

size_t jr_child_pending(const struct jr_child *child, int stream)
{
    int bytes = 0;
    if (child->streams[stream] < 0 || ioctl(child->streams[stream], FIONREAD, &bytes) != 0)
        return 0;
    return (size_t)bytes;
}

void jr_child_close(struct jr_child *child)
{
    if (child->pid != 0) {
        kill(child->pid, SIGKILL);
        while (waitpid(child->pid, &child->wait_status, 0) < 0 && errno == EINTR)
            continue;
        child->pid = 0;
    }
    close_if_open(&child->streams[0]);
    close_if_open(&child->streams[1]);
    close_if_open(&child->exit_watch);
}

static int fork_into(pid_t *pid, const int *streams)
{
    pid_t parent = getpid();
    *pid = fork();
    if (*pid != 0)
        return *pid < 0 ? errno : 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(128 + SIGKILL);
    for (int fd = 0; fd < JR_STANDARD_STREAMS; fd++)
        dup2(streams[fd], fd);
    jr_descriptors_leave_behind(0);
    jr_signals_restore_defaults();
    jr_signals_unblock_all();
    return 0;
}

int jr_child_start_piped(struct jr_piped_child *child, const char *const *words)
{
    keep_statuses();
    int theirs[JR_STANDARD_STREAMS] = {-1, -1, -1}, cause = 0;
    *child = (struct jr_piped_child){.pid = -1, .pipes = {-1, -1, -1}};
    for (int fd = 0; fd < JR_STANDARD_STREAMS && cause == 0; fd++) {
        int ends[2] = {-1, -1};
        cause = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
        theirs[fd] = ends[fd != STDIN_FILENO];
        child->pipes[fd] = ends[fd == STDIN_FILENO];
    }
    if (cause == 0 && words != NULL)
        cause = spawn_into(&child->pid, words, theirs[0], theirs[1], theirs[2]);
    if (cause == 0 && words == NULL)
        cause = fork_into(&child->pid, theirs);
    for (int fd = 0; fd < JR_STANDARD_STREAMS; fd++) {
        close_if_open(&theirs[fd]);
        if (cause != 0 || child->pid == 0) {
            close_if_open(&child->pipes[fd]);
        } else {
            fcntl(jr_descriptor_keep_private(child->pipes[fd]), F_SETFL, O_NONBLOCK);
        }
    }
    return cause;
}
