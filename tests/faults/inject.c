/* inject TRACE FOLDER NUMBER FAULT PROGRAM [ARG...]
 *
 * Runs the program, and lists in TRACE each system call that it or a descendant makes on a file
 * under FOLDER. The call of that NUMBER, counted from 1, meets the fault:
 *   error       it fails with EIO
 *   errors      so do all later ones
 *   kill        its process is killed
 *   kill-all    so are that process's ancestors, at once
 *
 * It uses seccomp, which also sees the calls inside the C library. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NONE (-1)

/* Which arguments hold a descriptor, a path, and a rename's new path. */
struct call {
    const char *name;
    int number, fd, path, target;
};

static const struct call calls[] = {
    {"open", SYS_openat, 0, 1, NONE},         {"stat", SYS_newfstatat, 0, 1, NONE},
    {"stat", SYS_statx, 0, 1, NONE},          {"stat", SYS_fstat, 0, NONE, NONE},
    {"readlink", SYS_readlinkat, 0, 1, NONE}, {"mkdir", SYS_mkdirat, 0, 1, NONE},
    {"remove", SYS_unlinkat, 0, 1, NONE},     {"rename", SYS_renameat2, 0, 1, 3},
    {"list", SYS_getdents64, 0, NONE, NONE},  {"read", SYS_read, 0, NONE, NONE},
    {"write", SYS_write, 0, NONE, NONE},      {"sync", SYS_fsync, 0, NONE, NONE},
    {"lock", SYS_fcntl, 0, NONE, NONE},       {"map", SYS_mmap, 4, NONE, NONE},
    {"close", SYS_close, 0, NONE, NONE},
#ifdef SYS_renameat
    {"rename", SYS_renameat, 0, 1, 3},
#endif
#ifdef SYS_rename
    {"open", SYS_open, NONE, 0, NONE},        {"stat", SYS_stat, NONE, 0, NONE},
    {"stat", SYS_lstat, NONE, 0, NONE},       {"readlink", SYS_readlink, NONE, 0, NONE},
    {"mkdir", SYS_mkdir, NONE, 0, NONE},      {"remove", SYS_unlink, NONE, 0, NONE},
    {"remove", SYS_rmdir, NONE, 0, NONE},     {"rename", SYS_rename, NONE, 0, 1},
#endif
};

enum { CALLS = sizeof calls / sizeof *calls };

static _Noreturn void die(const char *what)
{
    perror(what);
    _exit(99);
}

union descriptor_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

/* Sends `fd` if it is one, and otherwise receives one. */
static int pass_descriptor(int channel, int fd)
{
    union descriptor_message control = {
        .header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS},
    };
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    if ((fd >= 0 ? sendmsg(channel, &message, 0) : recvmsg(channel, &message, 0)) != 1)
        die("inject: the listener");
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

static _Noreturn void run_filtered(char **words, int channel)
{
    struct sock_filter filter[CALLS + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [CALLS + 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    for (int i = 0; i < CALLS; i++)
        filter[i + 1] =
            (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, CALLS - i, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            &(struct sock_fprog){CALLS + 3, filter});
    if (listener < 0)
        die("inject: seccomp");
    pass_descriptor(channel, (int)listener);
    execvp(words[0], words);
    die(words[0]);
}

static void read_text(const struct seccomp_notif *request, int argument, char *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/mem", request->pid);
    int memory = open(path, O_RDONLY);
    ssize_t length = pread(memory, text, PATH_MAX - 1, (off_t)request->data.args[argument]);
    text[length > 0 ? length : 0] = '\0';
    close(memory);
}

/* Empty if it has none. */
static void find_path(const struct seccomp_notif *request, const struct call *call, char *path,
                      size_t size)
{
    char name[PATH_MAX] = "";
    char folder[PATH_MAX] = "";
    char link[64];
    if (call->path != NONE)
        read_text(request, call->path, name);
    int fd = call->fd == NONE ? AT_FDCWD : (int)request->data.args[call->fd];
    snprintf(link, sizeof link, fd == AT_FDCWD ? "/proc/%u/cwd" : "/proc/%u/fd/%d", request->pid,
             fd);
    if (*name != '/' && readlink(link, folder, sizeof folder - 1) < 0)
        *name = '\0';
    snprintf(path, size, "%s%s%s", folder, *folder != '\0' && *name != '\0' ? "/" : "", name);
}

static void kill_with_ancestors(pid_t pid)
{
    char path[64];
    char text[1024] = "";
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    int status = open(path, O_RDONLY);
    const char *line = read(status, text, sizeof text - 1) > 0 ? strstr(text, "\nPPid:") : NULL;
    close(status);
    pid_t parent = line != NULL ? (pid_t)strtol(line + strlen("\nPPid:"), NULL, 10) : getpid();
    /* Stopped first, so that none sees another die and tidies up. */
    kill(pid, SIGSTOP);
    if (parent != getpid() && parent > 1)
        kill_with_ancestors(parent);
    kill(pid, SIGKILL);
}

struct injection {
    FILE *trace;
    const char *folder, *fault;
    long number, count;
};

static void answer(int listener, struct injection *injection)
{
    struct seccomp_notif request = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0)
        return;
    const struct call *call = calls;
    while (call->number != request.data.nr)
        call++;
    char path[2 * PATH_MAX];
    char target[PATH_MAX] = "";
    find_path(&request, call, path, sizeof path);
    struct seccomp_notif_resp response = {.id = request.id,
                                          .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (strncmp(path, injection->folder, strlen(injection->folder)) == 0) {
        if (call->target != NONE)
            read_text(&request, call->target, target);
        bool creates =
            strcmp(call->name, "open") == 0 && request.data.args[call->path + 1] & O_CREAT;
        fprintf(injection->trace, "%s\t%s\t%s\n", creates ? "create" : call->name, path, target);
        bool is_due = ++injection->count == injection->number;
        if (strcmp(injection->fault, "errors") == 0)
            is_due = injection->count >= injection->number;
        if (is_due && strcmp(injection->fault, "kill") == 0)
            kill((pid_t)request.pid, SIGKILL);
        if (is_due && strcmp(injection->fault, "kill-all") == 0)
            kill_with_ancestors((pid_t)request.pid);
        if (is_due)
            response = (struct seccomp_notif_resp){.id = request.id, .error = -EIO};
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

int main(int argc, char **argv)
{
    int channel[2];
    if (argc < 6 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0)
        die("inject: usage");
    struct injection injection = {fopen(argv[1], "we"), argv[2], argv[4], strtol(argv[3], NULL, 10),
                                  0};
    if (injection.trace == NULL)
        die(argv[1]);
    sigset_t signals;
    sigset_t before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &before);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = fork();
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        run_filtered(argv + 5, channel[1]);
    }
    close(channel[1]);
    struct pollfd sources[] = {{pass_descriptor(channel[0], NONE), POLLIN, 0},
                               {signalfd(-1, &signals, 0), POLLIN, 0}};
    int result = 0;
    for (pid_t ended = 0; ended >= 0;) {
        struct signalfd_siginfo signal;
        poll(sources, 2, -1);
        if (sources[0].revents & POLLIN)
            answer(sources[0].fd, &injection);
        if (sources[1].revents == 0 || read(sources[1].fd, &signal, sizeof signal) < 0)
            continue;
        if (signal.ssi_signo == SIGTERM && child > 0)
            kill(child, SIGTERM);
        for (int status; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
            if (ended == child) {
                result = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
                child = 0;
            }
        }
    }
    return fclose(injection.trace) == 0 ? result : 99;
}
