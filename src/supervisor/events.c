#include "supervisor/events.h"

#include <math.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/descriptors.h"
#include "os/signals.h"
#include "supervisor/guard.h"
#include "supervisor/local_ranks.h"

/* How long a bar or a prompt waits for the rest of its line. */
#define LIVE_TEXT_SECONDS 0.05
#define SLOW_DISK_SECONDS 0.25

static int signal_fd = -1;
static int watch_fd = -1;
static double live_text_at = INFINITY;
static double disk_check_at = INFINITY;

struct round {
    jr_event_sink sink;
    void *context;
    bool has_reported;
};

static void report(struct round *round, struct jr_event event)
{
    round->has_reported = true;
    round->sink(&event, round->context);
}

bool jr_events_watch(int fd, bool for_writing)
{
    if (watch_fd < 0)
        watch_fd = jr_descriptor_keep_private(epoll_create1(EPOLL_CLOEXEC));
    struct epoll_event event = {.events = EPOLLIN | (for_writing ? EPOLLOUT : 0), .data.fd = fd};
    return epoll_ctl(watch_fd, EPOLL_CTL_MOD, fd, &event) == 0 ||
           epoll_ctl(watch_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

void jr_events_unwatch(int fd)
{
    epoll_ctl(watch_fd, EPOLL_CTL_DEL, fd, NULL);
}

static void report_ready(struct round *round)
{
    struct epoll_event events[64];
    int count = epoll_wait(watch_fd, events, JR_LENGTH(events), 0);
    for (int i = 0; i < count; i++)
        report(round, (struct jr_event){JR_EVENT_READY, .number = events[i].data.fd});
}

static void report_traceback(struct round *round, struct jr_local_rank *rank)
{
    if (rank->streams[JR_STDERR].has_new_traceback)
        report(round, (struct jr_event){JR_EVENT_TRACEBACK, rank->rank, .owner = rank->owner->id});
    rank->streams[JR_STDERR].has_new_traceback = false;
}

static void note_redraws(const struct jr_stream *stream)
{
    if (stream->transcript.redraws_until != 0)
        live_text_at = fmin(live_text_at, stream->transcript.redraws_until);
}

static void read_output(struct round *round)
{
    struct epoll_event events[16];
    int count = epoll_wait(jr_output_fd, events, JR_LENGTH(events), 0);
    for (int i = 0; i < count; i++) {
        struct jr_stream *stream = events[i].data.ptr;
        struct jr_local_rank *rank = jr_rank_of_stream(stream);
        if (stream->may_prompt)
            rank->owner->control->is_at_prompt = false;
        if (jr_stream_read(stream) == 0) {
            jr_local_ranks_close_stream(stream);
            continue;
        }
        rank->owner->last_output = jr_clock();
        if (jr_stream_has_live_text(stream))
            live_text_at = fmin(live_text_at, rank->owner->last_output + LIVE_TEXT_SECONDS);
        note_redraws(stream);
        report_traceback(round, rank);
    }
}

static void show_live_text(struct jr_local_ranks *local)
{
    for (int i = 0; i < local->count * JR_CHANNELS; i++) {
        struct jr_stream *stream = &local->ranks[i / JR_CHANNELS].streams[i % JR_CHANNELS];
        jr_stream_settle(stream);
        if (jr_stream_has_live_text(stream)) {
            jr_stream_show_live_text(stream);
            if (stream->has_prompted)
                local->control->is_at_prompt = true;
        }
        note_redraws(stream);
    }
}

static bool any_logs(bool (*are_so)(const struct jr_logs *))
{
    for (const struct jr_local_ranks *local = jr_running_ranks; local != NULL;
         local = local->next) {
        if (local->logs != NULL && are_so(local->logs))
            return true;
    }
    return false;
}

static bool wait_for_slow_disk(const struct jr_logs *logs)
{
    return jr_logs_disk_wait(logs) > SLOW_DISK_SECONDS;
}

/* Only while logs are being written, so that an idle supervisor sleeps. */
static void watch_disk(struct round *round)
{
    if (disk_check_at <= jr_clock()) {
        disk_check_at = INFINITY;
        if (any_logs(wait_for_slow_disk))
            report(round, (struct jr_event){.kind = JR_EVENT_SLOW_DISK});
    }
    if (disk_check_at == INFINITY && any_logs(jr_logs_are_busy))
        disk_check_at = jr_clock() + SLOW_DISK_SECONDS;
}

static struct jr_rank_cell *cell_of(const struct jr_local_rank *rank)
{
    return jr_control_cell(rank->owner->control, rank->rank);
}

/* By its own process, or by the fork that it has asked for. */
static struct jr_local_rank *find_rank(pid_t pid)
{
    for (struct jr_local_ranks *local = jr_running_ranks; local != NULL; local = local->next) {
        for (int i = 0; i < local->count; i++) {
            struct jr_local_rank *rank = &local->ranks[i];
            if (rank->is_alive && (rank->pid == pid || cell_of(rank)->fork_pid == pid))
                return rank;
        }
    }
    return NULL;
}

static bool is_own_child(pid_t pid)
{
    siginfo_t ignored;
    return waitid(P_PID, (id_t)pid, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* True if the rank goes on: only its Python has ended, or a fork takes its place. */
static bool outlives(struct jr_local_rank *rank, pid_t pid, int *status, const struct rusage *usage)
{
    struct jr_rank_cell *cell = cell_of(rank);
    pid_t fork_pid = cell->fork_pid;
    if (pid == fork_pid && !cell->fork_is_rank) {
        cell->fork_wait_status = *status;
        cell->fork_peak_kib = usage->ru_maxrss;
        cell->fork_has_ended = true;
        cell->fork_pid = 0;
        return true;
    }
    if (fork_pid == 0 || !cell->fork_is_rank || (pid != fork_pid && *status != 0))
        return false;
    rank->pid = fork_pid;
    if (pid == fork_pid)
        return false;
    /* If it has gone, it was killed before the rank had named it. */
    *status = SIGKILL;
    return is_own_child(fork_pid);
}

static void take_exit(struct round *round, pid_t pid, int status, const struct rusage *usage)
{
    struct jr_local_rank *rank = find_rank(pid);
    if (rank == NULL) {
        report(round, (struct jr_event){JR_EVENT_CHILD, pid, .wait_status = status});
        return;
    }
    if (outlives(rank, pid, &status, usage)) {
        report(round, (struct jr_event){.kind = JR_EVENT_NEWS});
        return;
    }
    rank->is_alive = false;
    struct jr_control *control = rank->owner->control;
    /* Blame comes first: peers that see the exit must also see whose fault it is. */
    if (status != 0 && !control->interrupted)
        jr_control_blame(control, rank->rank);
    jr_control_mark_ended(control, rank->rank);
    jr_control_wake_all(control);
    /* Also after status 0, since a wrapper may hide how its Python died. */
    jr_stream_read_pending(&rank->streams[JR_STDERR]);
    report_traceback(round, rank);
    report(round, (struct jr_event){JR_EVENT_EXIT, rank->rank, .owner = rank->owner->id,
                                    .wait_status = status, .peak_kib = usage->ru_maxrss});
}

/* SIGCHLDs merge, and the one that we get names the child that ended first. */
static void reap(struct round *round, pid_t first)
{
    for (pid_t wanted = first > 0 ? first : -1;; wanted = -1) {
        int status;
        struct rusage usage;
        pid_t pid = wait4(wanted, &status, WNOHANG, &usage);
        if (pid > 0) {
            take_exit(round, pid, status, &usage);
        } else if (wanted == -1) {
            return;
        }
    }
}

static struct jr_event signal_event(const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    if (number == JR_SIGNAL_RELAY)
        return (struct jr_event){JR_EVENT_SIGNAL, jr_relayed_number(info->ssi_int),
                                 .from_front = true, .sender = jr_relayed_sender(info->ssi_int)};
    return (struct jr_event){JR_EVENT_SIGNAL, number == JR_SIGNAL_ORPHANED ? SIGKILL : number,
                             .sender = (pid_t)info->ssi_pid};
}

static void take_users_signal(struct round *round, struct jr_event event)
{
    /* A suspended job hears of no resize. */
    if (event.number == SIGWINCH || event.number == SIGCONT)
        jr_local_ranks_resize();
    if (event.number != SIGWINCH)
        report(round, event);
}

static void take_signals(struct round *round)
{
    struct signalfd_siginfo info;
    while (read(signal_fd, &info, sizeof info) == sizeof info) {
        int number = (int)info.ssi_signo;
        if (number == SIGCHLD) {
            reap(round, (pid_t)info.ssi_pid);
        } else if (number == JR_SIGNAL_NEWS) {
            report(round, (struct jr_event){.kind = JR_EVENT_NEWS});
        } else {
            take_users_signal(round, signal_event(&info));
        }
    }
}

void jr_events_wait(double seconds, jr_event_sink sink, void *context)
{
    struct round round = {sink, context, false};
    double deadline = jr_clock() + seconds;
    do {
        if (signal_fd < 0) {
            sigset_t signals;
            jr_signals_of_supervisor(&signals);
            signal_fd =
                jr_descriptor_keep_private(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
        }
        watch_disk(&round);
        double paused_until = jr_console_paused_until();
        bool holds_output = paused_until != 0 || any_logs(jr_logs_are_full);
        struct pollfd watched[3 + JR_CHANNELS] = {
            {.fd = holds_output ? -1 : jr_output_fd, .events = POLLIN},
            {.fd = signal_fd, .events = POLLIN},
            {.fd = watch_fd, .events = POLLIN},
        };
        jr_console_watch(&watched[3]);
        double wake_at =
            fmin(fmin(deadline, live_text_at), paused_until != 0 ? paused_until : deadline);
        wake_at = round.has_reported ? 0 : fmin(wake_at, disk_check_at);
        struct timespec timeout = jr_timespec(wake_at - jr_clock());
        jr_guard_note_idle(true);
        ppoll(watched, JR_LENGTH(watched), &timeout, NULL);
        jr_guard_note_idle(false);

        /* Output first: the order of tracebacks tells who failed first. */
        if (watched[0].revents != 0)
            read_output(&round);
        if (watched[1].revents != 0)
            take_signals(&round);
        if (watched[2].revents != 0)
            report_ready(&round);
        bool is_live_text_due = live_text_at <= jr_clock();
        if (is_live_text_due)
            live_text_at = INFINITY;
        for (struct jr_local_ranks *local = jr_running_ranks; local != NULL; local = local->next) {
            if (holds_output)
                local->last_output = jr_clock();
            if (is_live_text_due)
                show_live_text(local);
        }
        jr_console_pump();
    } while (!round.has_reported && jr_clock() < deadline);
}
