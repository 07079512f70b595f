#include "comm/net/exchange.h"

#include <math.h>
#include <string.h>

#include "os/clock.h"
#include "rank/self.h"
#include "rank/wait.h"
#include "tensor/cpu/isa.h"
#include "tensor/dtype.h"

#define ENVELOPE_BYTES sizeof(struct jr_envelope)
/* A lost peer has usually failed, and its supervisor's word of that is the better story. */
#define SECONDS_TO_HEAR_WHY 3.0

const struct jr_transport *jr_transport;

static _Alignas(JR_CACHE_LINE) char window[JR_WINDOW_BYTES];

/* For each rank, a bit for each lane and direction in which a message was left unfinished. The next
 * one would be taken for its rest. */
static uint8_t blocked_lanes[JR_MAX_RANKS];
_Static_assert(2 * JR_LANES <= 8, "a rank's lanes fit in a byte");

struct exchange {
    struct jr_wait wait;
    const struct jr_sideline *sideline;
    struct jr_transfer *transfers;
    int count;
    bool has_failed;
    double lost_at;
    struct jr_error *err;
};

/* A send matches a receive, and each names the other rank. */
static bool calls_match(const struct jr_call *ours, const struct jr_call *theirs)
{
    if (ours->collective != JR_RECV)
        return memcmp(ours, theirs, sizeof *ours) == 0;
    return theirs->collective == JR_SEND && theirs->count == ours->count &&
           theirs->dtype == ours->dtype && theirs->purpose == ours->purpose;
}

static void describe_history(int rank, const struct jr_history *history, struct jr_error *err)
{
    char text[128] = "none";
    if (history->count > 0)
        jr_call_describe(&history->last, text, sizeof text);
    jr_error_append(err, "\n  rank %d: %llu so far, the last %s", rank,
                    (unsigned long long)history->count, text);
}

static bool check_envelope(const struct jr_transfer *transfer, struct jr_error *err)
{
    const struct jr_envelope *ours = &transfer->own;
    const struct jr_envelope *theirs = &transfer->envelope;
    if (!jr_call_is_sound(&theirs->call) || !jr_call_is_sound(&theirs->history.last))
        return jr_fail(err, "rank %d sent something that is no message", transfer->peer);
    if (theirs->history.digest != ours->history.digest) {
        jr_error_set(err, "the ranks disagree on their GPU collectives");
        describe_history(jr_self.rank, &ours->history, err);
        describe_history(transfer->peer, &theirs->history, err);
        return jr_self_note_fault(JR_FAULT_MISMATCH, JR_NO_RANK, err);
    }
    bool same_call = calls_match(&ours->call, &theirs->call);
    if (same_call && theirs->communicator == ours->communicator)
        return true;
    jr_calls_disagree((struct jr_call[]){ours->call, theirs->call},
                      (int[]){jr_self.rank, transfer->peer}, 2, err);
    if (same_call)
        jr_error_append(err, "\n  they are on different communicators");
    return false;
}

static void reduce_window(const struct jr_call *call, char *data, size_t bytes)
{
    void *inputs[] = {data, window};
    jr_cpu_isa()->combine(&(struct jr_combine){inputs, inputs, 1, 2, 0,
                                               bytes / jr_dtype_size(call->dtype), call->dtype,
                                               call->op == JR_AVG ? JR_SUM : call->op});
}

/* Whether it moved. */
static bool advance(struct exchange *exchange, struct jr_transfer *transfer)
{
    size_t in_envelope = jr_min(transfer->done, ENVELOPE_BYTES);
    size_t in_data = transfer->done - in_envelope;
    size_t window_start = in_data / JR_WINDOW_BYTES * JR_WINDOW_BYTES;
    size_t window_end = jr_min(window_start + JR_WINDOW_BYTES, transfer->bytes);
    struct jr_piece pieces[2] = {
        {(char *)&transfer->envelope + in_envelope, ENVELOPE_BYTES - in_envelope},
        {window, window_end - in_data}};
    if (transfer->bytes > 0)
        pieces[1].start =
            transfer->reduces ? window + (in_data - window_start) : transfer->data + in_data;
    long moved = jr_transport->advance(transfer, pieces, exchange->err);
    if (moved < 0) {
        exchange->lost_at = jr_clock();
    }
    if (moved <= 0)
        return false;
    transfer->done += (size_t)moved;
    exchange->wait.has_moved = true;
    if (!transfer->is_send && in_envelope < ENVELOPE_BYTES && transfer->done >= ENVELOPE_BYTES)
        exchange->has_failed = !check_envelope(transfer, exchange->err);
    if (transfer->reduces && transfer->done == ENVELOPE_BYTES + window_end && !exchange->has_failed)
        reduce_window(&transfer->own.call, transfer->data + window_start,
                      window_end - window_start);
    return true;
}

static bool is_over(struct jr_wait *wait)
{
    struct exchange *exchange = (struct exchange *)wait;
    if (exchange->lost_at != 0) {
        exchange->has_failed = jr_clock() > exchange->lost_at + SECONDS_TO_HEAR_WHY;
        return exchange->has_failed;
    }
    for (const struct jr_sideline *sideline = exchange->sideline;;) {
        if (sideline != NULL && !sideline->advance(sideline->context, exchange->err))
            return exchange->has_failed = true;
        bool moved = false;
        bool all_done = true;
        for (int i = 0; i < exchange->count; i++) {
            struct jr_transfer *transfer = &exchange->transfers[i];
            moved |= !jr_transfer_is_done(transfer) && advance(exchange, transfer);
            if (exchange->has_failed || exchange->lost_at != 0)
                return exchange->has_failed;
            all_done &= jr_transfer_is_done(transfer);
        }
        if (all_done || !moved)
            return all_done;
    }
}

static int next_absent(const struct jr_wait *wait, int from)
{
    const struct exchange *exchange = (const struct exchange *)wait;
    int lowest = JR_NO_RANK;
    for (int i = 0; i < exchange->count; i++) {
        const struct jr_transfer *transfer = &exchange->transfers[i];
        if (transfer->peer >= from && !jr_transfer_is_done(transfer) &&
            (lowest == JR_NO_RANK || transfer->peer < lowest))
            lowest = transfer->peer;
    }
    return lowest;
}

static void sleep_on_peers(struct jr_wait *wait, double seconds)
{
    struct exchange *exchange = (struct exchange *)wait;
    if (exchange->lost_at != 0) {
        jr_nap(fmin(seconds, 0.01));
    } else {
        jr_transport->sleep(exchange->transfers, exchange->count,
                            exchange->sideline != NULL ? fmin(seconds, jr_wait_nap_seconds())
                                                       : seconds);
    }
}

static uint8_t lane_bit(const struct jr_transfer *transfer)
{
    return (uint8_t)(1U << (2 * transfer->lane + transfer->is_send));
}

static bool claim_lane(struct jr_transfer *transfer)
{
    uint8_t *blocked = &blocked_lanes[transfer->peer];
    if ((*blocked & lane_bit(transfer)) == 0)
        return true;
    if (!jr_self.cell->closing || jr_transport->take_over == NULL ||
        !jr_transport->take_over(transfer))
        return false;
    *blocked &= (uint8_t)~lane_bit(transfer);
    return true;
}

static void drop(struct jr_transfer *transfer)
{
    transfer->is_dropped = true;
    bool has_begun = transfer->done > 0 || transfer->request != NULL;
    if (!has_begun || jr_transfer_is_done(transfer))
        return;
    blocked_lanes[transfer->peer] |= lane_bit(transfer);
    if (jr_transport->abandon != NULL)
        jr_transport->abandon(transfer);
}

/* Each transfer is dropped as soon as it can be: the peer may be waiting to hear of that, while we
 * wait for the same from it. */
static bool drop_all(void *context)
{
    struct exchange *exchange = context;
    bool are_dropped = true;
    for (int i = 0; i < exchange->count; i++) {
        struct jr_transfer *transfer = &exchange->transfers[i];
        if (transfer->is_dropped)
            continue;
        /* Even if it now arrives whole, its recv has failed, and the next must not stand in. */
        if (transfer->is_committed && !transfer->is_send && transfer->lane == JR_PAIR_LANE)
            blocked_lanes[transfer->peer] |= lane_bit(transfer);
        while (transfer->is_committed && advance(exchange, transfer))
            continue;
        if (transfer->is_committed && !jr_control_peer(jr_self.control, transfer->peer)->ended) {
            are_dropped = false;
        } else {
            drop(transfer);
        }
    }
    return are_dropped;
}

bool jr_exchange_beside(struct jr_transfer *transfers, int count,
                        const struct jr_sideline *sideline, struct jr_error *err)
{
    for (int i = 0; i < count; i++) {
        transfers[i].envelope = transfers[i].own;
        if (!claim_lane(&transfers[i])) {
            return jr_fail(
                err, "the connection with rank %d can't be used after a call on it was abandoned",
                transfers[i].peer);
        }
    }
    struct exchange exchange = {
        {next_absent, is_over, .sleep = sleep_on_peers}, sideline, transfers, count, .err = err};
    if (jr_wait(&exchange.wait, err) && !exchange.has_failed)
        return true;
    /* The first error is the one to tell. */
    exchange.err = &(struct jr_error){""};
    jr_wait_for_release(drop_all, &exchange, err);
    return false;
}

bool jr_exchange(const struct jr_envelope *envelope, struct jr_transfer *transfers, int count,
                 struct jr_error *err)
{
    for (int i = 0; i < count; i++) {
        transfers[i].own = *envelope;
        transfers[i].lane = (int)jr_self.round;
    }
    return jr_exchange_beside(transfers, count, NULL, err);
}
