/* The shared-memory back end, as its own files see it. */
#pragma once

#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "comm/backend.h"
#include "memory/heap.h"

/* Up to this size data travels inside a message. Above it, peers work on the tensor itself. */
#define JR_SHM_INLINE_BYTES ((size_t)4096)

struct jr_shm_loan {
    uint64_t offset; /* in the arena */
    _Atomic bool is_recalled;
};

/* The first bytes of data share the header's cache line. */
struct jr_shm_message {
    _Alignas(JR_CACHE_LINE) _Atomic uint64_t number; /* written last, to publish the rest */
    uint64_t communicator;                           /* of a send */
    struct jr_call call;
    union {
        char data[JR_SHM_INLINE_BYTES];
        struct jr_shm_loan loan; /* for data that isn't inline */
    };
};

/* A communicator's shared part. Members take steps together: each posts a message and waits for all
 * the others'. So nobody is over one step ahead, and two messages for each member are enough. */
struct jr_shm_area {
    _Atomic int users;
    struct jr_shm_message messages[]; /* [round][step % 2][member] */
};

struct jr_shm_comm {
    struct jr_shm_area *area;
    uint64_t area_offset;
    struct jr_block owned; /* the area, on the member that allocated it */
    uint64_t steps[JR_ROUNDS];
    void *pieces[]; /* scratch: a pointer for each member */
};

/* For each ordered pair of this node's ranks, the offset of their channel; 0 until the first send.
 */
_Atomic uint64_t *jr_shm_channel_entry(int sender, int receiver);

/* collectives.c. A span past the inline size is in the arena. */
bool jr_shm_collective(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                       struct jr_span in, struct jr_error *err);
/* Only checks that every member has made this call. */
bool jr_shm_agree(struct jr_comm *comm, const struct jr_call *call, struct jr_error *err);

/* pairs.c. The first is the back end's. */
bool jr_shm_run_pair(struct jr_comm *comm, const struct jr_side *send, const struct jr_side *recv,
                     struct jr_error *err);
/* `meanwhile`, if there is one, runs once the message is on offer. */
bool jr_shm_send_around(struct jr_comm *comm, const struct jr_side *send,
                        bool (*meanwhile)(void *context, struct jr_error *err), void *context,
                        struct jr_error *err);
/* Whether the next would not wait for the sender. */
bool jr_shm_has_message(const struct jr_comm *comm, const struct jr_side *recv);
bool jr_shm_recv(struct jr_comm *comm, const struct jr_side *recv, struct jr_error *err);

/* loans.c. A borrower touches lent memory only between the first two. */
void jr_shm_begin_borrowing(const struct jr_comm *comm);
void jr_shm_end_borrowing(void);
/* NULL if the loan was recalled, or can't be mapped. */
char *jr_shm_borrow(const struct jr_shm_loan *loan, size_t bytes, int owner, struct jr_error *err);
/* Returns once no member can touch the memory any more. */
void jr_shm_recall(struct jr_comm *comm, struct jr_shm_loan *loan, const struct jr_error *reason);

static inline void jr_shm_lend(struct jr_shm_loan *loan, struct jr_span span)
{
    loan->offset = span.offset;
    atomic_store_explicit(&loan->is_recalled, false, memory_order_relaxed);
}

/* The same on every member, and never 0. */
static inline uint64_t jr_shm_id(const struct jr_comm *comm)
{
    return ((const struct jr_shm_comm *)comm->state)->area_offset;
}

static inline bool jr_shm_is_inline(size_t bytes)
{
    return bytes <= JR_SHM_INLINE_BYTES;
}

/* The header's line goes last: a reader that polls it would take it away in between. */
static inline void jr_shm_put_inline(struct jr_shm_message *message, const void *data, size_t bytes)
{
    size_t head = jr_min(bytes, JR_CACHE_LINE - offsetof(struct jr_shm_message, data));
    char first[JR_CACHE_LINE];
    memcpy(first, data, head);
    if (bytes > head)
        memcpy(message->data + head, (const char *)data + head, bytes - head);
    memcpy(message->data, first, JR_CACHE_LINE - offsetof(struct jr_shm_message, data));
}

/* Takes a message's lines back from their readers while the caller is busy elsewhere, so that the
 * next post costs one journey between cores and not two. */
static inline void jr_shm_reclaim(const struct jr_shm_message *message, size_t bytes)
{
    for (const char *line = (const char *)message; line < message->data + bytes;
         line += JR_CACHE_LINE) {
#ifdef __x86_64__
        __asm__ volatile("prefetchw %0" : : "m"(*line));
#else
        __builtin_prefetch(line, 1);
#endif
    }
}
