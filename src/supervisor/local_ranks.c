#include "supervisor/local_ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/descendants.h"
#include "os/descriptors.h"
#include "os/machine.h"
#include "os/signals.h"
#include "os/terminal.h"
#include "rank/self.h"
#include "supervisor/heartbeat.h"
#include "supervisor/keepalive.h"

#define FIRST_DESCRIPTOR_PAST_SHELLS 10

struct jr_local_ranks *jr_running_ranks;
int jr_output_fd = -1;

static void take_descriptors(const struct jr_local_rank *rank, const int *write_ends)
{
    for (int channel = 0; channel < JR_CHANNELS; channel++) {
        dup2(write_ends[channel], STDOUT_FILENO + channel);
        close(write_ends[channel]);
    }
    if (!rank->reads_stdin) {
        close(STDIN_FILENO);
        open("/dev/null", O_RDONLY);
    }
    static char line_buffer[BUFSIZ];
    setvbuf(stdout, line_buffer, _IOLBF, sizeof line_buffer);
}

/* A pipe that only the supervisor could write to. */
static int lifeline[2] = {-1, -1};

/* If the front and the supervisor are killed together, as by `pkill -9 jobrun`, nobody is left to
 * end a rank's children. So the kernel is asked to kill its process group when the pipe closes. */
static int hold_lifeline(void)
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
    return fd;
}

static void become_rank(const struct jr_local_rank *rank, pid_t supervisor, const int *write_ends)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor)
        _exit(128 + SIGKILL);
    char name[24];
    snprintf(name, sizeof name, "jobrun:rank%d", rank->rank);
    prctl(PR_SET_NAME, rank->name[0] != '\0' ? rank->name : name);
    jr_descriptors_leave_behind(rank->rank);
    take_descriptors(rank, write_ends);
    int own_lifeline = hold_lifeline();
    jr_signals_restore_defaults();
    jr_self = (struct jr_self){
        .control = rank->owner->control,
        .cell = jr_control_cell(rank->owner->control, rank->rank),
        .rank = rank->rank,
        .supervisor = supervisor,
        .lifeline = own_lifeline,
    };
}

static bool open_stream(struct jr_local_rank *rank, enum jr_channel channel, int *write_end)
{
    struct jr_stream *stream = &rank->streams[channel];
    int ends[2];
    stream->is_terminal =
        stream->is_shown && jr_console_is_terminal(channel) && jr_terminal_pipe(ends);
    if (!stream->is_terminal && pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *write_end = ends[1];
    stream->fd = jr_descriptor_keep_private(ends[0]);
    stream->may_prompt = rank->reads_stdin && tcgetattr(STDIN_FILENO, &rank->input_modes) == 0;
    jr_stream_fit(stream);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = stream};
    return fcntl(stream->fd, F_SETFL, O_NONBLOCK) == 0 &&
           epoll_ctl(jr_output_fd, EPOLL_CTL_ADD, stream->fd, &event) == 0;
}

/* As fork. */
static pid_t fork_rank(struct jr_local_rank *rank, pid_t supervisor)
{
    int write_ends[JR_CHANNELS] = {-1, -1};
    pid_t pid = -1;
    if (open_stream(rank, JR_STDOUT, &write_ends[JR_STDOUT]) &&
        open_stream(rank, JR_STDERR, &write_ends[JR_STDERR]))
        pid = fork();
    if (pid == 0) {
        become_rank(rank, supervisor, write_ends);
        return 0;
    }
    int cause = errno;
    close(write_ends[JR_STDOUT]);
    close(write_ends[JR_STDERR]);
    errno = cause;
    return pid;
}

struct jr_local_ranks *jr_local_ranks_new(int count, struct jr_control *control)
{
    static int last_id;
    struct jr_local_ranks *local = calloc(1, sizeof *local + (size_t)count * sizeof *local->ranks);
    if (local == NULL)
        return NULL;
    local->id = ++last_id;
    local->control = control;
    local->count = count;
    for (int i = 0; i < count; i++) {
        local->ranks[i].owner = local;
        for (int channel = 0; channel < JR_CHANNELS; channel++) {
            local->ranks[i].streams[channel] =
                (struct jr_stream){.fd = -1, .log_index = i, .channel = (enum jr_channel)channel};
        }
    }
    return local;
}

static bool fail_to_start(const char *what, struct jr_error *err)
{
    const char *limit = "`ulimit -u` or the cgroup's pids.max";
    if (errno == EMFILE) {
        limit = "`ulimit -n`";
    } else if (errno == ENOMEM) {
        limit = "the memory limit";
    }
    return jr_fail(err, "cannot start %s: %s; start fewer ranks or raise %s", what, strerror(errno),
                   limit);
}

static bool fork_all(struct jr_local_ranks *local, const struct jr_arena *arena,
                     void (*enter)(int rank, void *context), void *context, struct jr_error *err)
{
    pid_t supervisor = getpid();
    for (int i = 0; i < local->count; i++) {
        struct jr_local_rank *rank = &local->ranks[i];
        pid_t pid = jr_output_fd < 0 ? -1 : fork_rank(rank, supervisor);
        if (pid == 0) {
            jr_own_arena = *arena;
            enter(rank->rank, context);
            _exit(1);
        }
        if (pid < 0) {
            char name[24];
            snprintf(name, sizeof name, "rank %d", rank->rank);
            return fail_to_start(name, err);
        }
        /* The rank does this too: whichever runs first, its process group exists before it is
         * signalled. */
        setpgid(pid, pid);
        rank->pid = pid;
        rank->is_alive = true;
    }
    return true;
}

static bool open_logs(struct jr_local_ranks *local, const char *dir, struct jr_error *err)
{
    local->logs = jr_logs_open(dir, local->ranks[0].rank, local->count);
    for (int i = 0; i < local->count * JR_CHANNELS; i++)
        local->ranks[i / JR_CHANNELS].streams[i % JR_CHANNELS].logs = local->logs;
    return local->logs != NULL || fail_to_start("the thread that writes the logs", err);
}

bool jr_local_ranks_spawn(struct jr_local_ranks *local, const struct jr_arena *arena,
                          const char *log_dir, void (*enter)(int rank, void *context),
                          void *context, struct jr_error *err)
{
    /* In this order, since the first may have to wait for the disk. */
    jr_heartbeat_stop();
    jr_keepalive_suspend();
    jr_console_open();
    jr_signals_defer_for_ranks();
    jr_descriptors_raise_limit();
    /* Asked once here, so that the ranks inherit the answer. */
    jr_usable_cores();
    fflush(NULL);
    if (lifeline[0] < 0 && pipe2(lifeline, O_CLOEXEC) == 0)
        jr_descriptor_keep_private(lifeline[1]);
    if (jr_output_fd < 0)
        jr_output_fd = jr_descriptor_keep_private(epoll_create1(EPOLL_CLOEXEC));
    local->next = jr_running_ranks;
    jr_running_ranks = local;
    local->last_output = jr_clock();
    bool started = fork_all(local, arena, enter, context, err);
    jr_descriptors_take_back();
    if (!jr_keepalive_resume() && started)
        return fail_to_start("the thread that sends heartbeats", err);
    return started && (log_dir == NULL || open_logs(local, log_dir, err));
}

void jr_local_ranks_resize(void)
{
    for (struct jr_local_ranks *local = jr_running_ranks; local != NULL; local = local->next) {
        for (int i = 0; i < local->count; i++) {
            const struct jr_local_rank *rank = &local->ranks[i];
            bool has_changed = jr_stream_fit(&rank->streams[JR_STDOUT]);
            has_changed |= jr_stream_fit(&rank->streams[JR_STDERR]);
            if (has_changed && rank->is_alive)
                jr_signal_tree(rank->pid, SIGWINCH);
        }
    }
}

/* A line editor that is killed at its prompt leaves the terminal without echo. */
static void restore_input(struct jr_stream *stream)
{
    const struct termios *before = &jr_rank_of_stream(stream)->input_modes;
    if (stream->has_prompted && (before->c_lflag & ECHO) != 0)
        tcsetattr(STDIN_FILENO, TCSANOW, before);
}

void jr_local_ranks_close_stream(struct jr_stream *stream)
{
    restore_input(stream);
    /* A rank that is still starting holds a copy, so closing alone would not remove it. */
    epoll_ctl(jr_output_fd, EPOLL_CTL_DEL, stream->fd, NULL);
    jr_stream_close(stream);
}

static void end_output_of(struct jr_local_ranks *local, int index)
{
    struct jr_local_rank *rank = &local->ranks[index];
    for (int channel = 0; channel < JR_CHANNELS; channel++) {
        struct jr_stream *stream = &rank->streams[channel];
        jr_stream_read_pending(stream);
        if (stream->fd >= 0)
            jr_local_ranks_close_stream(stream);
    }
    if (local->logs != NULL && jr_control_cell(local->control, rank->rank)->exit_code != 0) {
        const struct jr_rank_texts *texts = jr_control_texts(local->control, rank->rank);
        size_t length = strnlen(texts->report, sizeof texts->report);
        jr_logs_write(local->logs, index, texts->report, length);
        jr_logs_write(local->logs, index, "\n", 1);
    }
}

void jr_local_ranks_end_output(struct jr_local_ranks *local)
{
    struct jr_local_ranks **link = &jr_running_ranks;
    while (*link != NULL && *link != local)
        link = &(*link)->next;
    if (*link == NULL)
        return;
    *link = local->next;
    for (int i = 0; i < local->count; i++)
        end_output_of(local, i);
    local->control = NULL;
    if (local->logs != NULL)
        jr_logs_end(local->logs);
    jr_console_pump();
}

void jr_local_ranks_free(struct jr_local_ranks *local)
{
    jr_local_ranks_end_output(local);
    for (int i = 0; i < local->count; i++)
        jr_buffer_free(&local->ranks[i].streams[JR_STDERR].tail);
    if (local->logs != NULL)
        jr_logs_free(local->logs);
    free(local);
}
