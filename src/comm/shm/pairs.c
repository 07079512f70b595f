/* send and recv over shared memory. Each ordered pair of ranks has one queue, which all
 * communicators share. A small message is left in it; a large one waits until the receiver has
 * copied it. */
#include <string.h>

#include "comm/rounds.h"
#include "comm/shm/shm.h"
#include "memory/arena.h"
#include "rank/self.h"
#include "rank/wait.h"

#define QUEUE_LENGTH 8

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its own cache line */
struct channel {
    uint64_t sent, known_taken; /* only the sender uses these */
    _Alignas(JR_CACHE_LINE) _Atomic uint64_t taken;
    /* The receiver's call, and whether it fitted, for the last large message. */
    struct jr_call answer;
    bool was_refused;
    struct jr_shm_message messages[QUEUE_LENGTH];
};

/* Waits until a word that `peer` writes is at least `least`. */
struct word_wait {
    struct jr_wait wait;
    int peer;
    _Atomic uint64_t *word;
    uint64_t least;
};

static bool is_reached(const struct word_wait *wait)
{
    return atomic_load_explicit(wait->word, memory_order_acquire) >= wait->least;
}

static bool is_over(struct jr_wait *wait)
{
    return is_reached((struct word_wait *)wait);
}

static int next_absent(const struct jr_wait *base, int from)
{
    const struct word_wait *wait = (const struct word_wait *)base;
    return wait->peer >= from && !is_reached(wait) ? wait->peer : JR_NO_RANK;
}

static bool await_word(struct jr_comm *comm, const struct jr_call *call, _Atomic uint64_t *word,
                       uint64_t least, struct jr_error *err)
{
    struct word_wait wait = {
        {next_absent, .is_over = is_over}, comm->world_ranks[call->root], word, least};
    return is_reached(&wait) || jr_wait(&wait.wait, err) || jr_round_break(comm, call);
}

static void publish(_Atomic uint64_t *word, uint64_t value, int peer)
{
    atomic_store(word, value);
    jr_control_wake(jr_self.control, peer);
}

static bool fail_mismatched(const struct jr_call *send, int sender, const struct jr_call *recv,
                            int receiver, struct jr_error *err)
{
    jr_calls_disagree((struct jr_call[]){*send, *recv}, (int[]){sender, receiver}, 2, err);
    if (send->count == recv->count && send->dtype == recv->dtype && send->purpose == recv->purpose)
        jr_error_append(err, "\n  they are on different communicators");
    return false;
}

bool jr_shm_send(struct jr_comm *comm, const struct jr_call *call, struct jr_span in,
                 struct jr_error *err)
{
    int peer = comm->world_ranks[call->root];
    _Atomic uint64_t *entry = jr_shm_channel_entry(jr_self.rank, peer);
    uint64_t offset = *entry;
    struct channel *channel = offset != 0
                                  ? jr_arena_reach(&jr_own_arena, offset, sizeof *channel, err)
                                  : jr_arena_claim(&jr_own_arena, sizeof *channel, &offset, err);
    if (channel == NULL)
        return false;
    if (*entry == 0)
        publish(entry, offset, peer);

    uint64_t number = channel->sent + 1;
    if (number > channel->known_taken + QUEUE_LENGTH) {
        if (!await_word(comm, call, &channel->taken, number - QUEUE_LENGTH, err))
            return false;
        channel->known_taken = channel->taken;
    }
    channel->sent = number;
    size_t bytes = jr_call_host_bytes(call);
    struct jr_shm_message *message = &channel->messages[number % QUEUE_LENGTH];
    if (jr_shm_is_inline(bytes)) {
        jr_shm_put_inline(message, in.data, bytes);
    } else {
        jr_shm_lend(&message->loan, in);
    }
    message->communicator = jr_shm_id(comm);
    message->call = *call;
    publish(&message->number, number, peer);
    if (jr_shm_is_inline(bytes))
        return true;
    if (!await_word(comm, call, &channel->taken, number, err)) {
        jr_shm_recall(comm, &message->loan, err);
        return false;
    }
    return !channel->was_refused ||
           fail_mismatched(call, jr_self.rank, &channel->answer, peer, err);
}

static bool copy_out(const struct jr_comm *comm, const struct jr_shm_message *message, int sender,
                     void *out, struct jr_error *err)
{
    size_t bytes = jr_call_host_bytes(&message->call);
    if (jr_shm_is_inline(bytes)) {
        memcpy(out, message->data, bytes);
        return true;
    }
    jr_shm_begin_borrowing(comm);
    const char *data = jr_shm_borrow(&message->loan, bytes, sender, err);
    if (data != NULL)
        memcpy(out, data, bytes);
    jr_shm_end_borrowing();
    return data != NULL;
}

bool jr_shm_recv(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                 struct jr_error *err)
{
    int peer = comm->world_ranks[call->root];
    _Atomic uint64_t *entry = jr_shm_channel_entry(peer, jr_self.rank);
    if (!await_word(comm, call, entry, 1, err))
        return false;
    struct channel *channel = jr_arena_reach(&jr_own_arena, *entry, sizeof *channel, err);
    if (channel == NULL)
        return false;

    uint64_t number = channel->taken + 1;
    struct jr_shm_message *message = &channel->messages[number % QUEUE_LENGTH];
    if (!await_word(comm, call, &message->number, number, err))
        return false;
    struct jr_call sent = message->call;
    bool fits = sent.count == call->count && sent.dtype == call->dtype &&
                sent.purpose == call->purpose && message->communicator == jr_shm_id(comm);
    if (fits && !copy_out(comm, message, peer, out.data, err)) {
        /* Nobody waits for a recalled message, and it must not block those behind it. */
        if (message->loan.is_recalled)
            publish(&channel->taken, number, peer);
        return false;
    }
    channel->answer = *call;
    channel->was_refused = !fits;
    publish(&channel->taken, number, peer);
    return fits || fail_mismatched(&sent, peer, call, jr_self.rank, err);
}
