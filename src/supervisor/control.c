/* Turns exits, signals and deadlines into the ending of a group. */
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/descendants.h"
#include "os/signals.h"
#include "supervisor/members.h"

/* Ranks often meet one Lua error together; this lets each reach it, and run on_error. */
#define SETTLE_SECONDS 0.1
/* A Lua rank that is stuck in C or in a coroutine can't hear an interrupt. */
#define DEAF_SECONDS 2.0

static pid_t pid_of(const struct jr_group *group, int rank)
{
    return group->outcome->ranks[rank].pid;
}

static void signal_trees(const struct jr_group *group, int number)
{
    for (int rank = 0; rank < group->plan->size; rank++) {
        if (group->members[rank].is_alive)
            jr_signal_tree(pid_of(group, rank), number);
    }
}

static void kill_ranks(struct jr_group *group, bool closing_ones_too)
{
    group->is_ending = true;
    for (int rank = 0; rank < group->plan->size; rank++) {
        if (group->members[rank].is_alive &&
            (closing_ones_too || !group->board->cells[rank].closing)) {
            group->outcome->ranks[rank].was_killed = true;
            kill(pid_of(group, rank), SIGKILL);
        }
    }
}

static void start_grace(struct jr_group *group)
{
    if (group->kill_all_at == 0)
        group->kill_all_at = jr_clock() + group->plan->grace;
}

/* Programs get `number`. A Lua rank leaves its hook, and the programs that it runs get TERM. */
static void end_ranks(struct jr_group *group, int number)
{
    if (group->is_ending)
        return;
    group->is_ending = true;
    group->board->interrupted = true;
    start_grace(group);
    bool programs = group->plan->runs_programs;
    for (int rank = 0; rank < group->plan->size; rank++) {
        if (!group->members[rank].is_alive || group->board->cells[rank].closing)
            continue;
        if (!programs)
            kill(pid_of(group, rank), JR_SIGNAL_INTERRUPT);
        jr_signal_tree(pid_of(group, rank), programs ? number : SIGTERM);
        jr_signal_tree(pid_of(group, rank), SIGCONT);
    }
    jr_board_wake_all(group->board);
    if (!programs)
        group->kill_deaf_at = jr_clock() + DEAF_SECONDS;
}

static void read_board(struct jr_group *group)
{
    struct jr_board *board = group->board;
    int failed = board->first_failed;
    if (failed != JR_NO_RANK && !group->has_seen_failure) {
        group->has_seen_failure = true;
        group->interrupt_at =
            jr_clock() + (board->cells[failed].exit_code != 0 ? SETTLE_SECONDS : 0);
    }
    /* Once we are ending them, the ranks pass our own TERM back as a request. */
    if (board->stop_signal != 0 && !group->has_seen_stop && !group->is_ending) {
        group->has_seen_stop = true;
        group->outcome->stop_signal = board->stop_signal;
        start_grace(group);
        if (!board->polls_for_stop)
            end_ranks(group, board->stop_signal);
    }
}

static void take_exit(struct jr_group *group, pid_t pid, int status, const struct rusage *usage)
{
    for (int rank = 0; rank < group->plan->size; rank++) {
        if (!group->members[rank].is_alive || pid_of(group, rank) != pid)
            continue;
        group->members[rank].is_alive = false;
        group->alive--;
        group->outcome->ranks[rank].wait_status = status;
        group->outcome->ranks[rank].peak_kib = usage->ru_maxrss;
        /* Blame comes first: peers that see the exit must also see whose fault it is. */
        if (status != 0 && !group->is_ending)
            jr_board_blame(group->board, rank);
        group->board->cells[rank].ended = true;
        jr_board_wake_all(group->board);
        return;
    }
}

/* SIGCHLDs merge, and the one that we get names the child that ended first. */
static void reap(struct jr_group *group, pid_t first)
{
    for (pid_t wanted = first > 0 ? first : -1;; wanted = -1) {
        int status;
        struct rusage usage;
        pid_t pid = wait4(wanted, &status, WNOHANG, &usage);
        if (pid > 0) {
            take_exit(group, pid, status, &usage);
        } else if (wanted == -1) {
            return;
        }
    }
}

static void request_stop(struct jr_group *group, int number, bool from_front)
{
    /* Schedulers signal every process, so only the front's copies count as key presses. */
    if (number == SIGINT && from_front) {
        if (group->has_seen_ctrl_c)
            kill_ranks(group, true);
        group->has_seen_ctrl_c = true;
    }
    jr_board_request_stop(group->board, number);
    read_board(group);
    if (group->outcome->stop_signal == 0)
        group->outcome->stop_signal = number;
}

static void take_user_signal(struct jr_group *group, int number, bool from_front)
{
    const struct jr_group_plan *plan = group->plan;
    if (jr_signal_asks_to_stop(number) || (number == plan->stop_signal && !plan->runs_programs)) {
        request_stop(group, number, from_front);
    } else if (number == SIGTSTP || number == SIGCONT) {
        group->is_suspended = number == SIGTSTP;
        signal_trees(group, group->is_suspended ? SIGSTOP : SIGCONT);
        jr_group_note_activity(group);
    } else if (plan->runs_programs && from_front) {
        for (int rank = 0; rank < plan->size; rank++) {
            if (group->members[rank].is_alive)
                kill(pid_of(group, rank), number);
        }
    }
}

void jr_group_take_signals(struct jr_group *group)
{
    struct signalfd_siginfo info;
    while (read(group->signal_fd, &info, sizeof info) == sizeof info) {
        int number = (int)info.ssi_signo;
        if (number == SIGCHLD) {
            reap(group, (pid_t)info.ssi_pid);
        } else if (number == JR_SIGNAL_ORPHANED) {
            group->outcome->stop_signal = SIGKILL;
            kill_ranks(group, true);
        } else if (number == JR_SIGNAL_RELAY) {
            take_user_signal(group, info.ssi_int, true);
        } else if (number != JR_SIGNAL_NEWS) {
            take_user_signal(group, number, false);
        }
    }
    read_board(group);
}

void jr_group_note_activity(struct jr_group *group)
{
    double timeout = group->plan->stall_timeout;
    group->stall_at = timeout > 0 && !group->is_suspended ? jr_clock() + timeout : 0;
}

static bool is_due(double *deadline, double now)
{
    bool due = *deadline != 0 && *deadline <= now;
    *deadline = due ? 0 : *deadline;
    return due;
}

void jr_group_meet_deadlines(struct jr_group *group, double now)
{
    if (is_due(&group->stall_at, now) && group->kill_all_at == 0 && !group->is_ending) {
        group->outcome->stalled = true;
        end_ranks(group, SIGTERM);
    }
    if (is_due(&group->interrupt_at, now))
        end_ranks(group, SIGTERM);
    if (is_due(&group->kill_deaf_at, now))
        kill_ranks(group, false);
    if (is_due(&group->kill_all_at, now) && group->alive > 0) {
        group->outcome->grace_ran_out = true;
        kill_ranks(group, true);
    }
}
