#include "supervisor/group.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "memory/arena.h"
#include "os/clock.h"
#include "os/descendants.h"
#include "os/signals.h"
#include "supervisor/members.h"

/* How long a bar or a prompt waits for the rest of its line. */
#define LIVE_TEXT_SECONDS 0.05

static void read_output(struct jr_group *group)
{
    struct epoll_event events[16];
    int count = epoll_wait(group->output_fd, events, JR_LENGTH(events), 0);
    for (int i = 0; i < count; i++) {
        struct jr_stream *stream = events[i].data.ptr;
        if (jr_stream_read(stream) == 0) {
            /* A rank that is still starting holds a copy, so closing alone would not remove it. */
            epoll_ctl(group->output_fd, EPOLL_CTL_DEL, stream->fd, NULL);
            jr_stream_close(stream);
        } else if (group->live_text_at == 0 && jr_stream_has_live_text(stream)) {
            group->live_text_at = jr_clock() + LIVE_TEXT_SECONDS;
        }
    }
    jr_group_note_activity(group);
}

static void show_live_text(struct jr_group *group)
{
    group->live_text_at = 0;
    for (int rank = 0; rank < group->plan->size; rank++) {
        for (int channel = 0; channel < JR_CHANNELS; channel++) {
            struct jr_stream *stream = &group->members[rank].streams[channel];
            if (jr_stream_has_live_text(stream))
                jr_stream_show_live_text(stream);
        }
    }
}

static double next_deadline(const struct jr_group *group)
{
    double all[] = {group->interrupt_at, group->kill_deaf_at, group->kill_all_at,
                    group->stall_at,     group->live_text_at, jr_console_paused_until()};
    double next = 0;
    for (size_t i = 0; i < JR_LENGTH(all); i++)
        next = all[i] != 0 && (next == 0 || all[i] < next) ? all[i] : next;
    return next;
}

static void supervise(struct jr_group *group)
{
    jr_group_note_activity(group);
    while (group->alive > 0) {
        bool paused = jr_console_paused_until() != 0;
        struct pollfd watched[2 + JR_CHANNELS] = {
            {.fd = group->signal_fd, .events = POLLIN},
            {.fd = paused ? -1 : group->output_fd, .events = POLLIN},
        };
        jr_console_watch(&watched[2]);
        double deadline = next_deadline(group);
        struct timespec timeout = jr_timespec(deadline - jr_clock());
        ppoll(watched, JR_LENGTH(watched), deadline != 0 ? &timeout : NULL, NULL);

        if (watched[0].revents != 0)
            jr_group_take_signals(group);
        if (watched[1].revents != 0)
            read_output(group);
        if (paused)
            jr_group_note_activity(group);
        double now = jr_clock();
        if (group->live_text_at != 0 && group->live_text_at <= now)
            show_live_text(group);
        jr_group_meet_deadlines(group, now);
        jr_console_pump();
    }
}

static void close_member(struct jr_group *group, int rank)
{
    struct jr_member *member = &group->members[rank];
    struct jr_rank_outcome *outcome = &group->outcome->ranks[rank];
    for (int channel = 0; channel < JR_CHANNELS; channel++) {
        struct jr_stream *stream = &member->streams[channel];
        if (stream->fd < 0)
            continue;
        /* Bounded by the largest pipe, in case a writer could not be killed. */
        for (int reads = 0; reads < 64 && jr_stream_read(stream) > 0; reads++)
            jr_console_pump();
        jr_stream_close(stream);
    }
    outcome->reported_code = group->board->cells[rank].exit_code;
    if (outcome->reported_code != 0) {
        const struct jr_rank_report *report = jr_board_report(group->board, rank);
        size_t length = strnlen(report->text, sizeof report->text);
        outcome->report = strndup(report->text, length);
        jr_log_write(&member->log, report->text, length);
        jr_log_write(&member->log, "\n", 1);
    }
    outcome->log_error = member->log.error;
    close(member->log.fd);
}

static bool run_members(struct jr_group *group, struct jr_error *err)
{
    for (int rank = 0; rank < group->plan->size; rank++) {
        group->members[rank] =
            (struct jr_member){.log.fd = -1, .streams = {{.fd = -1}, {.fd = -1}}};
    }
    bool started = jr_group_spawn(group, err);
    if (started)
        supervise(group);
    group->outcome->left_processes = !jr_end_descendants(NULL);
    group->outcome->first_failed = group->board->first_failed;
    for (int rank = 0; rank < group->plan->size; rank++)
        close_member(group, rank);
    jr_console_pump();
    return started;
}

bool jr_group_run(const struct jr_group_plan *plan, struct jr_group_outcome *outcome,
                  struct jr_error *err)
{
    if (!jr_arena_create(err))
        return false;
    jr_console_open();
    sigset_t signals;
    jr_signals_of_supervisor(&signals);
    struct jr_group group = {
        .plan = plan,
        .outcome = outcome,
        .members = calloc((size_t)plan->size, sizeof *group.members),
        .signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC),
        .output_fd = epoll_create1(EPOLL_CLOEXEC),
    };
    bool ran = false;
    if (group.members == NULL || group.signal_fd < 0 || group.output_fd < 0) {
        jr_error_set(err, "cannot start the ranks: %s", strerror(errno));
    } else if ((group.board = jr_board_create(plan->size, err)) != NULL) {
        ran = run_members(&group, err);
    }
    close(group.signal_fd);
    close(group.output_fd);
    free(group.members);
    jr_arena_destroy();
    return ran;
}
