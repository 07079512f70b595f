#include "supervisor/group.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/descendants.h"
#include "os/descriptors.h"
#include "os/machine.h"
#include "os/signals.h"
#include "rank/self.h"
#include "supervisor/heartbeat.h"

#define FIRST_DESCRIPTOR_PAST_SHELLS 10

struct jr_group jr_group = {.output_fd = -1};

static void take_descriptors(const struct jr_member *member, const int *write_ends)
{
    for (int channel = 0; channel < JR_CHANNELS; channel++) {
        dup2(write_ends[channel], STDOUT_FILENO + channel);
        close(write_ends[channel]);
    }
    if (!member->reads_stdin) {
        close(STDIN_FILENO);
        open("/dev/null", O_RDONLY);
    }
    static char line_buffer[BUFSIZ];
    setvbuf(stdout, line_buffer, _IOLBF, sizeof line_buffer);
}

/* A pipe that only the supervisor could write to. */
static int lifeline[2] = {-1, -1};

/* If the front and the supervisor are killed together, as by `pkill -9 jobrun`, nobody is left to
 * end a rank's children. So the kernel is asked to kill its group when the pipe closes. */
static void hold_lifeline(void)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", lifeline[0]);
    /* Opened anew, since an open file has only one owner. */
    int opened = open(path, O_RDONLY | O_NONBLOCK);
    int fd = fcntl(opened, F_DUPFD, FIRST_DESCRIPTOR_PAST_SHELLS);
    close(opened);
    if (fcntl(fd, F_SETOWN, -getpid()) == 0 && fcntl(fd, F_SETSIG, SIGKILL) == 0)
        fcntl(fd, F_SETFL, O_ASYNC);
    close(lifeline[0]);
}

static void become_rank(const struct jr_member *member, pid_t supervisor, const int *write_ends)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor)
        _exit(128 + SIGKILL);
    char name[24];
    snprintf(name, sizeof name, "jobrun:rank%d", member->rank);
    prctl(PR_SET_NAME, name);
    jr_descriptors_leave_behind(member->rank);
    take_descriptors(member, write_ends);
    hold_lifeline();
    jr_signals_restore_defaults();
    jr_self = (struct jr_self){
        .control = jr_group.control,
        .cell = jr_control_cell(jr_group.control, member->rank),
        .rank = member->rank,
        .supervisor = supervisor,
    };
}

static bool open_stream(struct jr_member *member, enum jr_channel channel, int *write_end)
{
    struct jr_stream *stream = &member->streams[channel];
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *write_end = ends[1];
    stream->fd = jr_descriptor_keep_private(ends[0]);
    stream->log = &member->log;
    stream->channel = channel;
    stream->may_prompt = member->reads_stdin && isatty(STDIN_FILENO) == 1;
    struct epoll_event event = {.events = EPOLLIN,
                                .data.u32 =
                                    (uint32_t)(member - jr_group.members) * JR_CHANNELS + channel};
    return fcntl(stream->fd, F_SETFL, O_NONBLOCK) == 0 &&
           epoll_ctl(jr_group.output_fd, EPOLL_CTL_ADD, stream->fd, &event) == 0;
}

/* As fork. */
static pid_t fork_member(struct jr_member *member, pid_t supervisor)
{
    int write_ends[JR_CHANNELS] = {-1, -1};
    pid_t pid = -1;
    if (open_stream(member, JR_STDOUT, &write_ends[JR_STDOUT]) &&
        open_stream(member, JR_STDERR, &write_ends[JR_STDERR]))
        pid = fork();
    if (pid == 0) {
        become_rank(member, supervisor, write_ends);
        return 0;
    }
    int cause = errno;
    close(write_ends[JR_STDOUT]);
    close(write_ends[JR_STDERR]);
    errno = cause;
    return pid;
}

static void open_log(struct jr_log *log, const char *dir, int rank)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/rank%d.log", dir, rank);
    log->fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    log->error = log->fd < 0 ? errno : 0;
}

bool jr_group_spawn(const char *log_dir, void (*enter)(int rank, void *context), void *context,
                    struct jr_error *err)
{
    struct jr_member *members = jr_group.members;
    for (int i = 0; i < jr_group.size; i++)
        members[i].log.fd = members[i].streams[0].fd = members[i].streams[1].fd = -1;
    jr_heartbeat_stop();
    jr_signals_defer_for_ranks();
    jr_descriptors_raise_limit();
    /* Asked once here, so that the ranks inherit the answer. */
    jr_usable_cores();
    fflush(NULL);
    pid_t supervisor = getpid();
    if (lifeline[0] < 0 && pipe2(lifeline, O_CLOEXEC) == 0)
        jr_descriptor_keep_private(lifeline[1]);
    jr_group.output_fd = jr_descriptor_keep_private(epoll_create1(EPOLL_CLOEXEC));
    jr_group.last_output = jr_clock();
    for (int i = 0; i < jr_group.size; i++) {
        pid_t pid = jr_group.output_fd < 0 ? -1 : fork_member(&members[i], supervisor);
        if (pid == 0) {
            enter(members[i].rank, context);
            _exit(1);
        }
        if (pid < 0) {
            return jr_fail(err, "cannot start rank %d: %s; start fewer ranks or raise %s",
                           members[i].rank, strerror(errno),
                           errno == EMFILE   ? "`ulimit -n`"
                           : errno == ENOMEM ? "the memory limit"
                                             : "`ulimit -u` or the cgroup's pids.max");
        }
        /* The rank does this too: whichever runs first, the group exists before it is signalled. */
        setpgid(pid, pid);
        members[i].pid = pid;
        members[i].is_alive = true;
    }
    for (int i = 0; log_dir != NULL && i < jr_group.size; i++)
        open_log(&members[i].log, log_dir, members[i].rank);
    return true;
}

static void close_member(struct jr_member *member)
{
    for (int channel = 0; channel < JR_CHANNELS; channel++) {
        struct jr_stream *stream = &member->streams[channel];
        jr_stream_read_pending(stream);
        if (stream->fd >= 0)
            jr_stream_close(stream);
    }
    if (jr_control_cell(jr_group.control, member->rank)->exit_code != 0) {
        const struct jr_rank_texts *texts = jr_control_texts(jr_group.control, member->rank);
        jr_log_write(&member->log, texts->report, strnlen(texts->report, sizeof texts->report));
        jr_log_write(&member->log, "\n", 1);
    }
    /* NFS reports a full disk only now. */
    if (member->log.fd >= 0 && close(member->log.fd) != 0 && member->log.error == 0)
        member->log.error = errno;
    member->is_alive = false;
}

bool jr_group_close(void)
{
    bool all_ended = jr_end_descendants(NULL);
    for (int i = 0; i < jr_group.size; i++)
        close_member(&jr_group.members[i]);
    jr_descriptor_close(jr_group.output_fd);
    jr_group.output_fd = -1;
    jr_console_pump();
    return all_ended;
}
