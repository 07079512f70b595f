#include "rank/wait.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>

#include "os/clock.h"
#include "os/futex.h"
#include "os/machine.h"
#include "rank/self.h"

#define SPINS 400
/* Waking a sleeper takes tens of microseconds, so a short wait only offers its core. */
#define YIELD_SECONDS 1e-3
#define SECONDS_BETWEEN_MOVES 0.01
#define POLL_SECONDS 0.1
#define RANKS_AT_FULL_RATE 64.0
/* What a rank sent before it exited may still be on its way. */
#define IN_FLIGHT_SECONDS 1.0
#define LATEST_WARNING_SECONDS 60.0
/* Beyond a second time-out, since the caller may catch the failure and go on. */
#define RELEASE_SECONDS 5.0

static void charge(int rank, double seconds)
{
    if (rank != JR_NO_RANK) {
        atomic_fetch_add_explicit(&jr_control_peer(jr_self.control, rank)->awaited_nanoseconds,
                                  (uint64_t)(seconds * 1e9), memory_order_relaxed);
    }
}

/* Linux leaves two ranks that yield to each other on one core for a long time, although another is
 * idle. */
static void avoid_core_of(int rank, double now)
{
    static double last_move = -INFINITY;
    int core = sched_getcpu();
    if (jr_self.cell->core != core + 1)
        jr_self.cell->core = core + 1;
    if (rank == JR_NO_RANK || jr_control_cell(jr_self.control, rank)->core != core + 1 ||
        now < last_move + SECONDS_BETWEEN_MOVES)
        return;
    last_move = now;
    jr_self.cell->core = 0;
    jr_leave_core(core);
}

static bool wait_awake(struct jr_wait *wait)
{
    for (int spin = jr_self.has_own_core && wait->sleep == NULL ? SPINS : 1; spin > 0; spin--) {
        if (wait->is_over(wait))
            return true;
        jr_relax();
    }
    double start = jr_clock();
    double waited = 0;
    int absent = JR_NO_RANK;
    bool is_over = false;
    if (jr_self.has_own_core && wait->sleep == NULL)
        avoid_core_of(wait->next_absent(wait, 0), start);
    while (!is_over && waited < YIELD_SECONDS) {
        absent = wait->next_absent(wait, 0);
        sched_yield();
        is_over = wait->is_over(wait);
        waited = jr_clock() - start;
    }
    charge(absent, waited);
    return is_over;
}

struct sighting {
    uint32_t wait_number;
    uint32_t polls;
};

static bool has_ended(int rank)
{
    return jr_control_peer(jr_self.control, rank)->ended;
}

/* It is a deadlock when every live rank is in the wait where we saw it before, and has since looked
 * and found that it can't go on. Two polls prove that one look began after our sighting. */
static bool is_deadlocked(struct sighting *seen)
{
    struct jr_control *control = jr_self.control;
    bool moved = false;
    bool all_looked = true;
    for (int i = 0; i < control->size; i++) {
        struct jr_rank_cell *cell = &control->cells[i];
        uint32_t polls = cell->polls;
        uint32_t number = has_ended(cell->rank) ? UINT32_MAX : cell->wait_number;
        moved |= number % 2 == 0 || number != seen[i].wait_number;
        all_looked &= number == UINT32_MAX || polls - seen[i].polls >= 2;
        seen[i].wait_number = number;
    }
    for (int i = 0; moved && i < control->size; i++)
        seen[i].polls = control->cells[i].polls;
    return !moved && all_looked;
}

static bool fail_deadlocked(struct jr_error *err)
{
    struct jr_control *control = jr_self.control;
    jr_error_set(err, "deadlock: every rank waits for another");
    for (int i = 0, listed = 0; i < control->size; i++) {
        const struct jr_rank_cell *cell = &control->cells[i];
        if (has_ended(cell->rank))
            continue;
        if (listed++ == JR_MOST_AWAITED) {
            jr_error_append(err, "\n  ...");
            break;
        }
        jr_error_append(err, "\n  rank %d: %s", cell->rank, cell->waiting_in);
    }
    return jr_self_note_fault(JR_FAULT_DEADLOCK, JR_NO_RANK, err);
}

static bool fail_timed_out(const struct jr_wait *wait, const struct jr_rank_cell *cell,
                           struct jr_error *err)
{
    jr_self.timed_out = true;
    jr_error_set(err, "%s timed out after %g s", cell->waiting_in, jr_self.timeout);
    for (int i = 0; i < cell->awaited_count; i++)
        jr_error_append(err, "%s rank %d", i > 0 ? "," : ", waiting for", cell->awaited[i]);
    int unlisted = 0;
    if (cell->awaited_count == JR_MOST_AWAITED) {
        for (int rank = cell->awaited[JR_MOST_AWAITED - 1];
             (rank = wait->next_absent(wait, rank + 1)) != JR_NO_RANK;)
            unlisted++;
    }
    if (unlisted > 0)
        jr_error_append(err, " and %d more", unlisted);
    jr_error_append(err, "; if that is no fault, raise launch.collective_timeout");
    return false;
}

/* Lists the first few. Returns one of them all that will never come, if there is one. */
static int list_absent(const struct jr_wait *wait, struct jr_rank_cell *cell)
{
    bool any_has_ended = jr_self.control->ended_count > 0;
    int count = 0;
    int gone = JR_NO_RANK;
    for (int rank = wait->next_absent(wait, 0); rank != JR_NO_RANK;
         rank = wait->next_absent(wait, rank + 1)) {
        if (count < JR_MOST_AWAITED)
            cell->awaited[count++] = rank;
        /* Asked again, since it may have come and gone after the first look. */
        if (gone == JR_NO_RANK && has_ended(rank) && wait->next_absent(wait, rank) == rank)
            gone = rank;
        if (count == JR_MOST_AWAITED && (gone != JR_NO_RANK || !any_has_ended))
            break;
    }
    cell->awaited_count = count;
    return gone;
}

/* A look costs as much as there are ranks, so each of many looks less often. Within a domain that
 * delays only time-outs and the finding of a deadlock: all else wakes the rank. */
static double poll_seconds(const struct jr_wait *wait)
{
    if (wait->sleep != NULL)
        return POLL_SECONDS;
    return POLL_SECONDS * fmax(1, jr_self.control->size / RANKS_AT_FULL_RATE);
}

static double sleep_once(struct jr_wait *wait, struct jr_rank_cell *cell, double seconds)
{
    double start = jr_clock();
    if (wait->sleep != NULL) {
        wait->sleep(wait, seconds);
    } else {
        jr_futex_wait(&cell->asleep, 1, seconds);
    }
    /* Time spent suspended, as by Ctrl-Z, is nobody's fault. */
    double slept = fmin(jr_clock() - start, 2 * poll_seconds(wait));
    for (int i = 0; i < cell->awaited_count && i < JR_MOST_AWAITED; i++)
        charge(cell->awaited[i], slept);
    return jr_control_stops_clocks(jr_self.control) ? 0 : slept;
}

static bool wait_asleep(struct jr_wait *wait, struct jr_rank_cell *cell, struct jr_error *err)
{
    static struct sighting seen[JR_MAX_LOCAL_RANKS];
    bool is_local = wait->sleep == NULL;
    double timeout = wait->has_no_deadline ? INFINITY : jr_self.timeout;
    double warn_at = timeout == INFINITY ? INFINITY : fmin(timeout / 2, LATEST_WARNING_SECONDS);
    for (double waited = 0, bereft = 0;;) {
        /* With the waker's fence: either we see its data, or it sees us asleep. */
        atomic_store(&cell->asleep, is_local);
        atomic_thread_fence(memory_order_seq_cst);
        int gone = list_absent(wait, cell);
        if (wait->is_over(wait))
            return true;
        if (wait->has_moved)
            waited = bereft = 0;
        wait->has_moved = false;
        cell->polls++;
        if (!wait->outlasts_failure && jr_self_must_leave(err))
            return false;
        if (gone != JR_NO_RANK && (is_local || bereft >= IN_FLIGHT_SECONDS)) {
            jr_error_set(err, "rank %d has exited, and rank %d waits for it in %s", gone,
                         jr_self.rank, cell->waiting_in);
            return jr_self_note_fault(JR_FAULT_PEER_EXITED, gone, err);
        }
        if (waited >= timeout)
            return fail_timed_out(wait, cell, err);
        if (waited >= warn_at) {
            warn_at = INFINITY;
            jr_self.control->overdue++;
            jr_self_tell_supervisor();
        }
        if (is_local && waited >= POLL_SECONDS && is_deadlocked(seen))
            return fail_deadlocked(err);
        double slept =
            sleep_once(wait, cell, fmin(fmin(timeout, warn_at) - waited, poll_seconds(wait)));
        waited += slept;
        bereft += gone != JR_NO_RANK ? slept : 0;
    }
}

bool jr_wait(struct jr_wait *wait, struct jr_error *err)
{
    if (wait_awake(wait))
        return true;
    struct jr_rank_cell *cell = jr_self.cell;
    int is_local = wait->sleep == NULL;
    int length = snprintf(cell->waiting_in, sizeof cell->waiting_in, "%s",
                          wait->subject != NULL ? wait->subject : "");
    jr_call_describe(&cell->last_call, cell->waiting_in + length,
                     sizeof cell->waiting_in - (size_t)length);
    cell->waiting_since = jr_clock();
    jr_self.has_given_up_wait = false;
    cell->wait_number += (uint32_t)is_local;
    jr_self.control->sleepers += is_local;
    bool over = wait_asleep(wait, cell, err);
    jr_self.control->sleepers -= is_local;
    cell->asleep = 0;
    cell->wait_number += (uint32_t)is_local;
    if (over) {
        cell->waiting_since = 0;
    } else {
        jr_self_note_failed_call();
        jr_self.has_given_up_wait = jr_control_is_ending(jr_self.control);
    }
    return over;
}

/* In the words that raising it would give. */
static void report_unraised(const struct jr_error *reason)
{
    struct jr_error report = {""};
    if (jr_self.locate != NULL)
        jr_self.locate(&report);
    jr_error_append(&report, "%s", reason->text);
    jr_self_report_failure(report.text, jr_self_failure_status());
    /* So that it isn't reported again when it is raised. */
    jr_self_note_interrupt(reason);
}

void jr_wait_for_release(bool (*is_released)(void *context), void *context,
                         const struct jr_error *reason)
{
    double waited = 0;
    for (double last = jr_clock(); !is_released(context);) {
        if (waited > jr_self.timeout + RELEASE_SECONDS && !jr_control_is_ending(jr_self.control))
            report_unraised(reason);
        jr_nap(fmin(waited / 64, 0.001));
        double now = jr_clock();
        /* Time spent suspended doesn't count here either. */
        waited += fmin(now - last, 2 * POLL_SECONDS);
        last = now;
    }
}

bool jr_fail_abandoned_by(int rank, struct jr_error *err)
{
    if (!jr_self_must_leave(err))
        jr_error_set(err, "rank %d has abandoned this call", rank);
    return false;
}

double jr_wait_nap_seconds(void)
{
    return fmin((jr_clock() - jr_self.cell->waiting_since) / 64, 0.005);
}
