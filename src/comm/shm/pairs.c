/* send and recv over shared memory. Each ordered pair of ranks has one queue, which all
 * communicators share. A small message is left in it; a large one waits until the receiver has
 * copied it, and its sender helps with that. */
#include <string.h>

#include "comm/comm.h"
#include "comm/rounds.h"
#include "comm/shm/mismatch.h"
#include "comm/shm/split_copy.h"
#include "memory/arena.h"
#include "rank/self.h"
#include "rank/wait.h"

#define QUEUE_LENGTH 8

/* The first bytes of data share the header's cache line. */
struct message {
    _Alignas(JR_CACHE_LINE) _Atomic uint64_t number; /* written last, to publish the rest */
    uint64_t communicator;
    struct jr_call call;
    union {
        char data[JR_SHM_INLINE_BYTES];
        struct jr_shm_loan loan; /* for data that isn't inline */
    };
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its own cache line */
struct channel {
    uint64_t sent, known_taken; /* only the sender uses these */
    _Alignas(JR_CACHE_LINE) _Atomic uint64_t taken;
    /* The receiver's call, and whether it fitted, for the last large message. */
    struct jr_call answer;
    bool was_refused;
    struct jr_split_copy copy;
    struct message messages[QUEUE_LENGTH];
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
    jr_shm_forget_places();
    jr_calls_disagree((struct jr_call[]){*send, *recv}, (int[]){sender, receiver}, 2, err);
    if (send->count == recv->count && send->dtype == recv->dtype && send->purpose == recv->purpose)
        jr_error_append(err, "\n  they are on different communicators");
    return false;
}

static bool awaits_recv(const struct jr_call *call)
{
    return call->purpose == JR_FOR_DEVICE || !jr_shm_is_inline(jr_call_host_bytes(call));
}

/* The header's line goes last: a reader that polls it would take it away in between. */
static void put_inline(struct message *message, const void *data, size_t bytes)
{
    size_t head = jr_min(bytes, JR_CACHE_LINE - offsetof(struct message, data));
    char first[JR_CACHE_LINE];
    memcpy(first, data, head);
    if (bytes > head)
        memcpy(message->data + head, (const char *)data + head, bytes - head);
    memcpy(message->data, first, JR_CACHE_LINE - offsetof(struct message, data));
}

static struct channel *post(struct jr_comm *comm, const struct jr_side *send, struct jr_error *err)
{
    const struct jr_call *call = &send->call;
    int peer = comm->world_ranks[call->root];
    _Atomic uint64_t *entry = jr_shm_channel_entry(jr_self.rank, peer);
    uint64_t offset = *entry;
    struct channel *channel = offset != 0
                                  ? jr_arena_reach(&jr_own_arena, offset, sizeof *channel, err)
                                  : jr_arena_claim(&jr_own_arena, sizeof *channel, &offset, err);
    if (channel == NULL)
        return NULL;
    if (*entry == 0)
        publish(entry, offset, peer);

    uint64_t number = channel->sent + 1;
    if (number > channel->known_taken + QUEUE_LENGTH) {
        if (!await_word(comm, call, &channel->taken, number - QUEUE_LENGTH, err))
            return NULL;
        channel->known_taken = channel->taken;
    }
    channel->sent = number;
    struct message *message = &channel->messages[number % QUEUE_LENGTH];
    if (!awaits_recv(call)) {
        put_inline(message, send->span.data, jr_call_host_bytes(call));
    } else {
        jr_shm_lend(&message->loan, send->span);
    }
    message->communicator = jr_shm_id(comm);
    message->call = *call;
    publish(&message->number, number, peer);
    return channel;
}

static void withdraw(struct jr_comm *comm, struct channel *channel, const struct jr_error *reason)
{
    struct message *message = &channel->messages[channel->sent % QUEUE_LENGTH];
    /* One without data has a loan all the same, so that its recv doesn't go on alone. */
    if (!awaits_recv(&message->call))
        return;
    jr_shm_recall(comm, &message->loan, reason);
    /* A receiver that died may have left chunks, which are not the next message's. */
    jr_split_copy_forget(&channel->copy);
}

struct delivery {
    struct word_wait taken;
    struct channel *channel;
    const struct jr_side *send;
};

static bool help_until_taken(struct jr_wait *wait)
{
    struct delivery *delivery = (struct delivery *)wait;
    if (jr_self.has_own_core &&
        jr_split_copy_help(&delivery->channel->copy, delivery->send->span.data,
                           jr_call_host_bytes(&delivery->send->call)))
        jr_control_wake(jr_self.control, delivery->taken.peer);
    return is_reached(&delivery->taken);
}

static bool complete(struct jr_comm *comm, const struct jr_side *send, struct channel *channel,
                     struct jr_error *err)
{
    const struct jr_call *call = &send->call;
    if (!awaits_recv(call))
        return true;
    int peer = comm->world_ranks[call->root];
    struct delivery delivery = {
        {{next_absent, .is_over = help_until_taken}, peer, &channel->taken, channel->sent},
        channel,
        send};
    if (!jr_wait(&delivery.taken.wait, err)) {
        withdraw(comm, channel, err);
        return jr_round_break(comm, call);
    }
    return !channel->was_refused ||
           fail_mismatched(call, jr_self.rank, &channel->answer, peer, err);
}

bool jr_shm_send_around(struct jr_comm *comm, const struct jr_side *send,
                        bool (*meanwhile)(void *context, struct jr_error *err), void *context,
                        struct jr_error *err)
{
    struct jr_side staged = *send;
    struct jr_block block = {0};
    size_t bytes = jr_call_host_bytes(&send->call);
    if (send->span.offset == 0 && !jr_shm_is_inline(bytes)) {
        if (!jr_heap_allocate(bytes, &block, err))
            return false;
        staged.span = (struct jr_span){memcpy(block.data, send->span.data, bytes), block.offset};
    }
    struct channel *channel = post(comm, &staged, err);
    bool done = channel != NULL;
    if (done && meanwhile != NULL && !meanwhile(context, err)) {
        withdraw(comm, channel, err);
        done = jr_round_break(comm, &send->call);
    } else if (done) {
        jr_comm_note_wait(comm, &send->call);
        done = complete(comm, &staged, channel, err);
    }
    if (block.data != NULL)
        jr_heap_release(&block);
    return done;
}

static bool has_let_go(void *context)
{
    const struct word_wait *wait = context;
    return is_reached(wait) || jr_control_peer(jr_self.control, wait->peer)->ended;
}

static bool copy_loan(struct jr_comm *comm, const struct jr_side *recv, struct channel *channel,
                      const struct jr_shm_loan *loan, struct jr_error *err)
{
    size_t bytes = jr_call_host_bytes(&recv->call);
    struct word_wait help = {{next_absent, .is_over = is_over},
                             comm->world_ranks[recv->call.root],
                             &channel->copy.helped,
                             0};
    jr_shm_begin_borrowing(comm);
    const char *data = jr_shm_borrow(loan, bytes, help.peer, err);
    if (data != NULL)
        help.least = jr_split_copy_lead(&channel->copy, recv->span, data, bytes);
    jr_shm_end_borrowing();
    if (is_reached(&help) || jr_wait(&help.wait, err))
        return data != NULL;
    jr_wait_for_release(has_let_go, &help, err);
    return jr_round_break(comm, &recv->call);
}

static bool copy_out(struct jr_comm *comm, const struct jr_side *recv, struct channel *channel,
                     const struct message *message, struct jr_error *err)
{
    size_t bytes = jr_call_host_bytes(&recv->call);
    if (!awaits_recv(&recv->call)) {
        memcpy(recv->span.data, message->data, bytes);
        return true;
    }
    if (bytes > 0)
        return copy_loan(comm, recv, channel, &message->loan, err);
    return !message->loan.is_recalled ||
           jr_fail_abandoned_by(comm->world_ranks[recv->call.root], err);
}

static struct channel *existing_channel(int sender, int receiver)
{
    uint64_t offset = *jr_shm_channel_entry(sender, receiver);
    struct jr_error ignored;
    return offset != 0 ? jr_arena_reach(&jr_own_arena, offset, sizeof(struct channel), &ignored)
                       : NULL;
}

bool jr_shm_has_message(const struct jr_comm *comm, const struct jr_side *recv)
{
    const struct channel *channel =
        existing_channel(comm->world_ranks[recv->call.root], jr_self.rank);
    return channel != NULL &&
           channel->messages[(channel->taken + 1) % QUEUE_LENGTH].number > channel->taken;
}

bool jr_shm_recv(struct jr_comm *comm, const struct jr_side *recv, struct jr_error *err)
{
    const struct jr_call *call = &recv->call;
    int peer = comm->world_ranks[call->root];
    _Atomic uint64_t *entry = jr_shm_channel_entry(peer, jr_self.rank);
    if (!await_word(comm, call, entry, 1, err))
        return false;
    struct channel *channel = jr_arena_reach(&jr_own_arena, *entry, sizeof *channel, err);
    if (channel == NULL)
        return false;

    uint64_t number = channel->taken + 1;
    struct message *message = &channel->messages[number % QUEUE_LENGTH];
    if (!await_word(comm, call, &message->number, number, err))
        return false;
    struct jr_call sent = message->call;
    bool fits = sent.count == call->count && sent.dtype == call->dtype &&
                sent.purpose == call->purpose && message->communicator == jr_shm_id(comm);
    if (fits && !copy_out(comm, recv, channel, message, err)) {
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

struct pending_recv {
    struct jr_comm *comm;
    const struct jr_side *recv;
};

static bool receive(void *context, struct jr_error *err)
{
    const struct pending_recv *pending = context;
    return jr_shm_recv(pending->comm, pending->recv, err);
}

/* A sendrecv whose queue is full. */
struct room_wait {
    struct word_wait room;
    const struct pending_recv *pending;
};

static bool has_room_or_message(struct jr_wait *base)
{
    const struct room_wait *wait = (const struct room_wait *)base;
    return is_reached(&wait->room) || jr_shm_has_message(wait->pending->comm, wait->pending->recv);
}

static struct channel *full_channel_to(int peer)
{
    struct channel *channel = existing_channel(jr_self.rank, peer);
    if (channel == NULL || channel->sent < channel->known_taken + QUEUE_LENGTH)
        return NULL;
    channel->known_taken = channel->taken;
    return channel->sent < channel->known_taken + QUEUE_LENGTH ? NULL : channel;
}

bool jr_shm_run_pair(struct jr_comm *comm, const struct jr_side *send, const struct jr_side *recv,
                     struct jr_error *err)
{
    if (send == NULL)
        return jr_shm_recv(comm, recv, err);
    struct pending_recv pending = {comm, recv};
    int peer = comm->world_ranks[send->call.root];
    struct channel *full = recv != NULL ? full_channel_to(peer) : NULL;
    if (full != NULL) {
        struct room_wait wait = {{{next_absent, .is_over = has_room_or_message},
                                  peer,
                                  &full->taken,
                                  full->sent + 1 - QUEUE_LENGTH},
                                 &pending};
        if (!jr_wait(&wait.room.wait, err))
            return jr_round_break(comm, &send->call);
        if (!is_reached(&wait.room))
            return jr_shm_recv(comm, recv, err) && jr_shm_send_around(comm, send, NULL, NULL, err);
    }
    return jr_shm_send_around(comm, send, recv != NULL ? receive : NULL, &pending, err);
}
