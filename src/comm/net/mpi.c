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
#define UNUSED_TAG (2 * JR_LANES)

enum stage { READY, YES_OR_NO, WINDOW };
enum progress { FAILED = -1, PENDING, COMPLETE };

static const struct jr_mpi_module *mpi;
/* MPI holds a caller's memory for a peer that has died, and touches it if it is called again. */
static bool is_stuck;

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
    const char *problem = "a rank died in the middle of a message";
    if (!is_stuck)
        problem = mpi->advance(&transfer->request, is_send, piece.start, (int)piece.length,
                               transfer->peer, tag);
    if (problem == NULL)
        return transfer->request == NULL ? COMPLETE : PENDING;
    jr_error_set(err, "MPI failed between ranks %d and %d: %s", jr_self.rank, transfer->peer,
                 problem);
    return FAILED;
}

static enum progress move_copy(struct jr_transfer *transfer, bool is_send, struct jr_piece piece,
                               int tag, struct jr_error *err)
{
    if (transfer->copy == NULL) {
        transfer->copy = malloc(piece.length);
        if (transfer->copy == NULL) {
            jr_error_set(err, "out of memory");
            return FAILED;
        }
        if (is_send)
            memcpy(transfer->copy, piece.start, piece.length);
    }
    enum progress progress =
        move(transfer, is_send, (struct jr_piece){transfer->copy, piece.length}, tag, err);
    if (progress == PENDING)
        return PENDING;
    if (progress == COMPLETE && !is_send)
        memcpy(piece.start, transfer->copy, piece.length);
    free(transfer->copy);
    transfer->copy = NULL;
    return progress;
}

static enum progress move_window(struct jr_transfer *transfer, struct jr_piece window,
                                 struct jr_error *err)
{
    bool is_send = transfer->is_send;
    char answer = true;
    struct jr_piece word = {&answer, 1};
    enum progress progress;
    if (transfer->stage == READY) {
        transfer->is_committed = !is_send;
        progress = move_copy(transfer, !is_send, word, ready_tag(transfer), err);
        if (progress != COMPLETE)
            return progress;
        transfer->stage = YES_OR_NO;
    }
    if (transfer->stage == YES_OR_NO) {
        transfer->is_committed = true;
        progress = move_copy(transfer, is_send, word, data_tag(transfer), err);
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

/* The envelope and each window are messages of their own, so the two sides' sizes are checked
 * before MPI sees them. */
static long advance(struct jr_transfer *transfer, const struct jr_piece pieces[2],
                    struct jr_error *err)
{
    bool is_envelope = pieces[0].length > 0;
    struct jr_piece piece = pieces[is_envelope ? 0 : 1];
    enum progress progress;
    if (is_envelope || transfer->bytes <= MOST_COPIED_BYTES) {
        progress = move_copy(transfer, transfer->is_send, piece, data_tag(transfer), err);
    } else {
        progress = move_window(transfer, piece, err);
    }
    if (progress == FAILED) {
        transfer->is_committed = false;
        return -1;
    }
    return progress == COMPLETE ? (long)piece.length : 0;
}

static void leave_to_mpi(struct jr_transfer *transfer)
{
    /* They last as long as the rank, which this tells a leak checker. */
    static struct jr_buffer left;
    jr_buffer_append(&left, (void *[]){transfer->request, transfer->copy}, 2 * sizeof(void *));
    transfer->request = transfer->copy = NULL;
}

static void abandon(struct jr_transfer *transfer)
{
    if (transfer->request != NULL && transfer->copy == NULL)
        is_stuck = true;
    leave_to_mpi(transfer);
    if (transfer->is_send && transfer->bytes > MOST_COPIED_BYTES) {
        /* If this fails, the receiver waits until this rank has ended. */
        struct jr_error ignored;
        move_copy(transfer, true, (struct jr_piece){&(char){false}, 1}, data_tag(transfer),
                  &ignored);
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
    static const struct jr_transport transport = {advance, nap, abandon};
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
    if (rank != jr_self.rank || size != jr_self.board->world_size) {
        return jr_fail(
            err,
            "MPI says that this is rank %d of %d, and the launcher rank %d of %d; start the "
            "job with the launcher of the MPI in %s, or use --backend builtin",
            rank, size, jr_self.rank, jr_self.board->world_size, module);
    }
    mpi = found;
    jr_transport = &transport;
    return true;
}

void jr_mpi_finish(void)
{
    if (mpi != NULL && !is_stuck)
        mpi->finish();
    mpi = NULL;
}

void jr_mpi_linger(void)
{
    struct jr_transfer never = {.peer = jr_self.rank};
    struct jr_error reason;
    for (int rank = 0; mpi != NULL && rank < jr_self.board->world_size;) {
        if (jr_board_peer(jr_self.board, rank)->ended) {
            rank++;
        } else if (jr_self_must_leave(&reason) ||
                   move_copy(&never, false, (struct jr_piece){&(char){0}, 1}, UNUSED_TAG,
                             &reason) != PENDING) {
            break;
        } else {
            jr_nap(0.001);
        }
    }
    leave_to_mpi(&never);
}
