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
#include "supervisor/group.h"

/* How long a bar or a prompt waits for the rest of its line. */
#define LIVE_TEXT_SECONDS 0.05

static int signal_fd = -1;
static int watch_fd = -1;
static double live_text_at = INFINITY;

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

static void report_traceback(struct round *round, struct jr_member *member)
{
    if (member->streams[JR_STDERR].has_new_traceback)
        report(round, (struct jr_event){JR_EVENT_TRACEBACK, .number = member->rank});
    member->streams[JR_STDERR].has_new_traceback = false;
}

static void read_output(struct round *round)
{
    struct epoll_event events[16];
    int count = epoll_wait(jr_group.output_fd, events, JR_LENGTH(events), 0);
    for (int i = 0; i < count; i++) {
        struct jr_member *member = &jr_group.members[events[i].data.u32 / JR_CHANNELS];
        struct jr_stream *stream = &member->streams[events[i].data.u32 % JR_CHANNELS];
        if (stream->may_prompt)
            jr_group.control->paused = false;
        if (jr_stream_read(stream) == 0) {
            /* A rank that is still starting holds a copy, so closing alone would not remove it. */
            epoll_ctl(jr_group.output_fd, EPOLL_CTL_DEL, stream->fd, NULL);
            jr_stream_close(stream);
            continue;
        }
        jr_group.last_output = jr_clock();
        if (jr_stream_has_live_text(stream))
            live_text_at = fmin(live_text_at, jr_group.last_output + LIVE_TEXT_SECONDS);
        report_traceback(round, member);
    }
}

static void show_live_text(void)
{
    live_text_at = INFINITY;
    for (int i = 0; i < jr_group.size * JR_CHANNELS; i++) {
        struct jr_stream *stream = &jr_group.members[i / JR_CHANNELS].streams[i % JR_CHANNELS];
        if (jr_stream_has_live_text(stream)) {
            jr_stream_show_live_text(stream);
            if (jr_stream_is_at_prompt(stream))
                jr_group.control->paused = true;
        }
    }
}

static void take_exit(struct round *round, pid_t pid, int status, const struct rusage *usage)
{
    for (int i = 0; i < jr_group.size; i++) {
        struct jr_member *member = &jr_group.members[i];
        if (!member->is_alive || member->pid != pid)
            continue;
        member->is_alive = false;
        struct jr_control *control = jr_group.control;
        /* Blame comes first: peers that see the exit must also see whose fault it is. */
        if (status != 0 && !control->interrupted)
            jr_control_blame(control, member->rank);
        jr_control_peer(control, member->rank)->ended = true;
        jr_control_wake_all(control);
        if (status != 0) {
            jr_stream_read_pending(&member->streams[JR_STDERR]);
            report_traceback(round, member);
        }
        report(round, (struct jr_event){JR_EVENT_EXIT, member->rank, .wait_status = status,
                                        .peak_kib = usage->ru_maxrss});
        return;
    }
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
            bool is_relayed = number == JR_SIGNAL_RELAY;
            number = is_relayed ? info.ssi_int : number == JR_SIGNAL_ORPHANED ? SIGKILL : number;
            report(round, (struct jr_event){JR_EVENT_SIGNAL, number, .from_front = is_relayed});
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
        double paused_until = jr_console_paused_until();
        struct pollfd watched[3 + JR_CHANNELS] = {
            {.fd = paused_until != 0 ? -1 : jr_group.output_fd, .events = POLLIN},
            {.fd = signal_fd, .events = POLLIN},
            {.fd = watch_fd, .events = POLLIN},
        };
        jr_console_watch(&watched[3]);
        double wake_at =
            fmin(fmin(deadline, live_text_at), paused_until != 0 ? paused_until : deadline);
        struct timespec timeout = jr_timespec(wake_at - jr_clock());
        ppoll(watched, JR_LENGTH(watched), &timeout, NULL);

        /* Output first: the order of tracebacks tells who failed first. */
        if (watched[0].revents != 0)
            read_output(&round);
        if (watched[1].revents != 0)
            take_signals(&round);
        if (watched[2].revents != 0)
            report_ready(&round);
        if (paused_until != 0)
            jr_group.last_output = jr_clock();
        if (live_text_at <= jr_clock())
            show_live_text();
        jr_console_pump();
    } while (!round.has_reported && jr_clock() < deadline);
}
