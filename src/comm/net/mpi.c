/* The MPI transport. MPI can't take back what it was given, and a peer may read or write it at any
 * time. So small data travels in copies, which an abandoned call leaves to MPI. Large data is given
 * to MPI only while both ranks are committed to moving it:
 *
 *     sender                       receiver
 *     the envelope            ->
 *                             <-   ready, which commits it to all that follows
 *     yes, and then a window  ->   (for each window; yes commits the sender to that one)
 *     or no                   ->   (the sender has abandoned the call)
 */
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "comm/net/exchange.h"
#include "mpi/module.h"
#include "os/clock.h"
#include "os/signals.h"
#include "rank/self.h"
#include "rank/wait.h"

/* Up to here, two copies cost less than asking the receiver. */
#define MOST_COPIED_BYTES (32 * JR_KIB)
#define STUCK "a rank died in the middle of a message"
#define UNUSED_TAG (2 * JR_LANES)

enum stage { READY, YES_OR_NO, WINDOW };
enum progress { FAILED = -1, PENDING, COMPLETE };

/* A transfer's first message. It carries the data if that is small. */
struct head {
    struct jr_envelope envelope;
    size_t carried;
    char data[];
};

static const struct jr_mpi_module *mpi;
static const struct jr_mpi_collectives *collectives;
/* MPI holds a caller's memory for a peer that has died, and touches it if it is called again. */
static bool is_stuck;
/* For each rank, an abandoned recv's request for a head. MPI gives the next message to that. */
static struct posted {
    void *request, *copy;
} posted[JR_MAX_RANKS];

static int data_tag(const struct jr_transfer *transfer)
{
    return 2 * transfer->lane;
}

static int ready_tag(const struct jr_transfer *transfer)
{
    return data_tag(transfer) + 1;
}

static enum progress move(struct jr_transfer *transfer, bool is_send, struct jr_piece piece,
                          int tag, struct jr_error *err)
{
    const char *problem = STUCK;
    if (!is_stuck)
        problem = mpi->advance(&transfer->request, is_send, piece.start, (int)piece.length,
                               transfer->peer, tag);
    if (problem == NULL)
        return transfer->request == NULL ? COMPLETE : PENDING;
    jr_error_set(err, "MPI failed between ranks %d and %d: %s", jr_self.rank, transfer->peer,
                 problem);
    return FAILED;
}

static enum progress move_byte(struct jr_transfer *transfer, bool is_send, char *byte, int tag,
                               struct jr_error *err)
{
    char *copy = transfer->copy;
    if (copy == NULL) {
        copy = transfer->copy = malloc(1);
        if (copy == NULL) {
            jr_error_set(err, "out of memory");
            return FAILED;
        }
        *copy = *byte;
    }
    enum progress progress = move(transfer, is_send, (struct jr_piece){copy, 1}, tag, err);
    if (progress == PENDING)
        return PENDING;
    *byte = *copy;
    free(copy);
    transfer->copy = NULL;
    return progress;
}

static enum progress move_window(struct jr_transfer *transfer, struct jr_piece window,
                                 struct jr_error *err)
{
    bool is_send = transfer->is_send;
    char answer = true;
    enum progress progress;
    if (transfer->stage == READY) {
        transfer->is_committed = !is_send;
        progress = move_byte(transfer, !is_send, &answer, ready_tag(transfer), err);
        if (progress != COMPLETE)
            return progress;
        transfer->stage = YES_OR_NO;
    }
    if (transfer->stage == YES_OR_NO) {
        transfer->is_committed = true;
        progress = move_byte(transfer, is_send, &answer, data_tag(transfer), err);
        if (progress != COMPLETE)
            return progress;
        if (!answer) {
            jr_fail_abandoned_by(transfer->peer, err);
            return FAILED;
        }
        transfer->stage = WINDOW;
    }
    progress = move(transfer, is_send, window, data_tag(transfer), err);
    if (progress == COMPLETE) {
        bool is_last =
            transfer->done + window.length == sizeof transfer->envelope + transfer->bytes;
        transfer->is_committed = !is_send && !is_last;
        transfer->stage = YES_OR_NO;
    }
    return progress;
}

/* Returns the bytes moved, as `advance` does. */
static long move_head(struct jr_transfer *transfer, const struct jr_piece pieces[2],
                      struct jr_error *err)
{
    size_t carried = transfer->bytes <= MOST_COPIED_BYTES ? transfer->bytes : 0;
    /* The receiver has room for any head, in case the ranks disagree. */
    size_t length = sizeof(struct head) + (transfer->is_send ? carried : MOST_COPIED_BYTES);
    struct head *head = transfer->copy;
    if (head == NULL) {
        head = transfer->copy = malloc(length);
        if (head == NULL) {
            jr_error_set(err, "out of memory");
            return -1;
        }
        *head = (struct head){transfer->envelope, carried};
        if (transfer->is_send)
            memcpy(head->data, pieces[1].start, carried);
    }
    enum progress progress =
        move(transfer, transfer->is_send, (struct jr_piece){transfer->copy, length},
             data_tag(transfer), err);
    if (progress == PENDING)
        return 0;
    if (progress == COMPLETE && !transfer->is_send) {
        transfer->envelope = head->envelope;
        carried = head->carried == carried ? carried : 0;
        memcpy(pieces[1].start, head->data, carried);
    }
    free(head);
    transfer->copy = NULL;
    return progress == COMPLETE ? (long)(sizeof transfer->envelope + carried) : -1;
}

static long advance(struct jr_transfer *transfer, const struct jr_piece pieces[2],
                    struct jr_error *err)
{
    if (transfer->done == 0)
        return move_head(transfer, pieces, err);
    enum progress progress = move_window(transfer, pieces[1], err);
    if (progress == FAILED) {
        transfer->is_committed = false;
        return -1;
    }
    return progress == COMPLETE ? (long)pieces[1].length : 0;
}

static void leave_to_mpi(struct jr_transfer *transfer)
{
    /* They last as long as the rank, which this tells a leak checker. */
    static struct jr_buffer left;
    jr_buffer_append(&left, (void *[]){transfer->request, transfer->copy}, 2 * sizeof(void *));
    transfer->request = transfer->copy = NULL;
}

static bool awaits_pair_head(const struct jr_transfer *transfer)
{
    return transfer->lane == JR_PAIR_LANE && !transfer->is_send && transfer->done == 0;
}

static bool take_over(struct jr_transfer *transfer)
{
    struct posted *earlier = &posted[transfer->peer];
    if (!awaits_pair_head(transfer) || earlier->request == NULL)
        return false;
    transfer->request = earlier->request;
    transfer->copy = earlier->copy;
    *earlier = (struct posted){0};
    return true;
}

static void abandon(struct jr_transfer *transfer)
{
    if (awaits_pair_head(transfer)) {
        posted[transfer->peer] = (struct posted){transfer->request, transfer->copy};
        return;
    }
    if (transfer->request != NULL && transfer->copy == NULL)
        is_stuck = true;
    leave_to_mpi(transfer);
    if (transfer->is_send && transfer->bytes > MOST_COPIED_BYTES) {
        /* If this fails, the receiver waits until this rank has ended. */
        struct jr_error ignored;
        move_byte(transfer, true, &(char){false}, data_tag(transfer), &ignored);
        leave_to_mpi(transfer);
    }
}

/* MPI has nothing to sleep on, and moves data only while it is asked. */
static void nap(const struct jr_transfer *transfers, int count, double seconds)
{
    (void)transfers, (void)count;
    jr_nap(fmin(seconds, jr_wait_nap_seconds()));
}

bool jr_mpi_start(const char *module, struct jr_error *err)
{
    static const struct jr_transport transport = {advance, nap, abandon, take_over};
    /* Global, for the plug-ins that MPI loads. */
    void *library = dlopen(module, RTLD_NOW | RTLD_GLOBAL);
    const struct jr_mpi_module *found = library != NULL ? dlsym(library, JR_MPI_SYMBOL) : NULL;
    if (found == NULL)
        return jr_fail(err, "cannot load the MPI module: %s; use --backend builtin", dlerror());
    int rank = 0;
    int size = 0;
    sigset_t before = jr_signals_hold();
    const char *problem = found->start(&rank, &size);
    jr_signals_release(&before);
    if (problem != NULL)
        return jr_fail(err, "cannot start MPI: %s; use --backend builtin", problem);
    if (rank != jr_self.rank || size != jr_self.control->world_size) {
        return jr_fail(
            err,
            "MPI says that this is rank %d of %d, and the launcher rank %d of %d; start the "
            "job with the launcher of the MPI in %s, or use --backend builtin",
            rank, size, jr_self.rank, jr_self.control->world_size, module);
    }
    mpi = found;
    collectives = dlsym(library, JR_MPI_COLLECTIVES_SYMBOL);
    jr_transport = &transport;
    return true;
}

bool jr_mpi_join_leaders(bool is_leader, bool *is_made, struct jr_error *err)
{
    *is_made = collectives != NULL;
    const char *problem = *is_made ? collectives->join(is_leader) : NULL;
    return problem == NULL || jr_fail(err, "cannot start MPI: %s; use --backend builtin", problem);
}

bool jr_mpi_advance_collective(void **request, const struct jr_mpi_collective *call,
                               struct jr_error *err)
{
    const char *problem = is_stuck ? STUCK : collectives->advance(request, call);
    return problem == NULL || jr_fail(err, "MPI failed in a collective: %s", problem);
}

void jr_mpi_abandon_collective(void *request)
{
    leave_to_mpi(&(struct jr_transfer){.request = request});
}

void jr_mpi_finish(void)
{
    if (mpi != NULL && !is_stuck) {
        if (jr_mpi_finalize_deadlocks())
            jr_mpi_linger();
        else
            mpi->finish();
    }
    mpi = NULL;
}

void jr_mpi_linger(void)
{
    if (mpi == NULL)
        return;
    struct jr_transfer never = {.peer = jr_self.rank};
    struct jr_error reason;
    for (int rank = 0; rank < jr_self.control->world_size;) {
        if (jr_control_peer(jr_self.control, rank)->ended) {
            rank++;
        } else if (jr_self_must_leave(&reason) ||
                   move_byte(&never, false, &(char){0}, UNUSED_TAG, &reason) != PENDING) {
            break;
        } else {
            jr_nap(0.001);
        }
    }
    /* Met by a byte from this rank itself, since MPI's leave-taking wants no request open. */
    struct jr_transfer answer = {.peer = jr_self.rank};
    if (never.request != NULL)
        move_byte(&answer, true, &(char){0}, UNUSED_TAG, &reason);
    if (never.request != NULL)
        move_byte(&never, false, &(char){0}, UNUSED_TAG, &reason);
    if (answer.request != NULL)
        move_byte(&answer, true, &(char){0}, UNUSED_TAG, &reason);
    leave_to_mpi(&answer);
    leave_to_mpi(&never);
}
