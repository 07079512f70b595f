#include "rank/wait.h"

#include <sched.h>

#include "os/clock.h"
#include "os/futex.h"
#include "rank/self.h"

#define SPINS 400
/* Waking a sleeper takes tens of microseconds, so a short wait only offers its core. */
#define YIELD_SECONDS 1e-3
#define POLL_SECONDS 0.1
#define MOST_RANKS_LISTED 8

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool wait_awake(struct jr_wait *wait)
{
    for (int spin = jr_self.has_own_core ? SPINS : 1; spin > 0; spin--) {
        if (wait->is_over(wait))
            return true;
        relax();
    }
    for (double end = jr_clock() + YIELD_SECONDS; jr_clock() < end;) {
        sched_yield();
        if (wait->is_over(wait))
            return true;
    }
    return false;
}

struct sighting {
    uint32_t wait_number;
    uint32_t polls;
};

/* It is a deadlock when every live rank is in the wait where we saw it before, and has since looked
 * and found that it can't go on. Two polls prove that one look began after our sighting. */
static bool is_deadlocked(struct sighting *seen)
{
    struct jr_board *board = jr_self.board;
    bool moved = false;
    bool all_looked = true;
    for (int rank = 0; rank < board->size; rank++) {
        struct jr_rank_cell *cell = &board->cells[rank];
        uint32_t polls = cell->polls;
        uint32_t number = cell->ended ? UINT32_MAX : cell->wait_number;
        moved |= number % 2 == 0 || number != seen[rank].wait_number;
        all_looked &= number == UINT32_MAX || polls - seen[rank].polls >= 2;
        seen[rank].wait_number = number;
    }
    for (int rank = 0; moved && rank < board->size; rank++)
        seen[rank].polls = board->cells[rank].polls;
    return !moved && all_looked;
}

static bool fail_deadlocked(struct jr_error *err)
{
    struct jr_board *board = jr_self.board;
    jr_error_set(err, "deadlock: every rank waits for another");
    for (int rank = 0, listed = 0; rank < board->size; rank++) {
        if (board->cells[rank].ended)
            continue;
        if (listed++ == MOST_RANKS_LISTED) {
            jr_error_append(err, "\n  ...");
            break;
        }
        jr_error_append(err, "\n  rank %d: %s", rank, board->cells[rank].waiting_in);
    }
    return false;
}

static bool fail_timed_out(const struct jr_wait *wait, const char *call, struct jr_error *err)
{
    jr_self.timed_out = true;
    jr_error_set(err, "%s timed out after %g s, waiting for", call, jr_self.timeout);
    int listed = 0;
    for (int rank = wait->next_absent(wait, 0); rank != JR_NO_RANK;
         rank = wait->next_absent(wait, rank + 1)) {
        if (listed++ < MOST_RANKS_LISTED)
            jr_error_append(err, "%s rank %d", listed > 1 ? "," : "", rank);
    }
    if (listed > MOST_RANKS_LISTED)
        jr_error_append(err, " and %d more", listed - MOST_RANKS_LISTED);
    jr_error_append(err, "; if that is no fault, raise launch.collective_timeout");
    return false;
}

static int absent_for_good(const struct jr_wait *wait)
{
    for (int rank = wait->next_absent(wait, 0); rank != JR_NO_RANK;
         rank = wait->next_absent(wait, rank + 1)) {
        /* Asked again, since it may have come and gone after the first look. */
        if (jr_self.board->cells[rank].ended && wait->next_absent(wait, rank) == rank)
            return rank;
    }
    return JR_NO_RANK;
}

static bool wait_asleep(struct jr_wait *wait, struct jr_rank_cell *cell, struct jr_error *err)
{
    static struct sighting seen[JR_MAX_LOCAL_RANKS];
    for (double waited = 0;;) {
        /* With the waker's fence: either we see its data, or it sees us asleep. */
        atomic_store(&cell->asleep, 1);
        atomic_thread_fence(memory_order_seq_cst);
        int gone = absent_for_good(wait);
        if (wait->is_over(wait))
            return true;
        cell->polls++;
        if (jr_self_must_leave(err))
            return false;
        if (gone != JR_NO_RANK) {
            return jr_fail(err, "rank %d has exited, and rank %d waits for it in %s", gone,
                           jr_self.rank, cell->waiting_in);
        }
        if (waited >= jr_self.timeout)
            return fail_timed_out(wait, cell->waiting_in, err);
        if (waited >= POLL_SECONDS && is_deadlocked(seen))
            return fail_deadlocked(err);

        double start = jr_clock();
        double left = jr_self.timeout - waited;
        jr_futex_wait(&cell->asleep, 1, left < POLL_SECONDS ? left : POLL_SECONDS);
        /* Time spent suspended, as by Ctrl-Z, is nobody's fault. */
        double slept = jr_clock() - start;
        waited += slept < 2 * POLL_SECONDS ? slept : 2 * POLL_SECONDS;
    }
}

bool jr_wait(struct jr_wait *wait, struct jr_error *err)
{
    if (wait_awake(wait))
        return true;
    struct jr_board *board = jr_self.board;
    struct jr_rank_cell *cell = &board->cells[jr_self.rank];
    wait->describe(wait, cell->waiting_in, sizeof cell->waiting_in);
    cell->wait_number++;
    board->sleepers++;
    bool over = wait_asleep(wait, cell, err);
    board->sleepers--;
    cell->asleep = 0;
    cell->wait_number++;
    return over;
}
