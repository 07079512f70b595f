/* The shared-memory back end, as its own files see it. */
#pragma once

#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "comm/backend.h"
#include "memory/heap.h"
#include "rank/self.h"

/* Up to this size data travels inside a message. Above it, peers work on the tensor itself. */
#define JR_SHM_INLINE_BYTES ((size_t)4096)

struct jr_shm_loan {
    uint64_t offset; /* in the arena */
    _Atomic bool is_recalled;
};

/* Steps in a window of the whole job's communicator, where members may go ahead: see steps.h. Other
 * windows have one step. */
#define JR_SHM_WINDOW 32

/* A slot has the next three, each in an array of its own, so that small calls touch few pages. */
struct jr_shm_post {
    _Alignas(JR_CACHE_LINE) _Atomic uint64_t number; /* written last, to publish the rest */
    uint64_t digest;
    struct jr_call call;
    union {
        char data[JR_CACHE_LINE / 2];
        struct jr_shm_loan loan; /* for data that isn't inline */
    };
};

/* Others read it only after a mismatch. */
struct jr_shm_note {
    _Alignas(JR_CACHE_LINE) uint64_t number; /* of the last step here at which it went ahead */
    struct jr_place place;                   /* of that call */
    _Atomic uint64_t told_at;                /* the step at which it was told of a mismatch here */
};

/* The spare page keeps a reader's prefetcher out of the next body, which is being written. The
 * spare line keeps bodies out of the same cache sets. */
struct jr_shm_body {
    _Alignas(JR_CACHE_LINE) char data[2 * JR_SHM_INLINE_BYTES + JR_CACHE_LINE];
};

/* A communicator's shared part. Nobody leaves a window before all have come to its last step, so
 * slots for two windows are enough. */
struct jr_shm_area {
    _Atomic int users;
    struct jr_shm_post posts[]; /* [member][round][step % (2 * window)]; notes and bodies follow */
};

struct jr_shm_comm {
    struct jr_shm_area *area;
    struct jr_shm_note *notes;
    struct jr_shm_body *bodies;
    uint64_t area_offset;
    struct jr_block owned; /* the area, on the member that allocated it */
    uint64_t window;       /* in the first round; a power of two */
    struct {
        uint64_t steps, digest;
    } rounds[JR_ROUNDS];
    void *pieces[]; /* scratch: a pointer for each member */
};

/* For each ordered pair of this node's ranks, the offset of their channel; 0 until the first send.
 */
_Atomic uint64_t *jr_shm_channel_entry(int sender, int receiver);

/* collectives.c. A span past the inline size is in the arena. */
bool jr_shm_collective(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                       struct jr_span in, struct jr_error *err);

/* steps.c. The first is the back end's; the second only checks that every member has made this
 * call. */
bool jr_shm_catch_up(struct jr_comm *comm, bool waits, struct jr_error *err);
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

static inline struct jr_shm_comm *jr_shm_of(const struct jr_comm *comm)
{
    return comm->state;
}

/* The same on every member, and never 0. */
static inline uint64_t jr_shm_id(const struct jr_comm *comm)
{
    return jr_shm_of(comm)->area_offset;
}

static inline uint64_t jr_shm_window(const struct jr_comm *comm)
{
    return jr_self.round == JR_FIRST_ROUND ? jr_shm_of(comm)->window : 1;
}

static inline uint64_t jr_shm_window_start(const struct jr_comm *comm, uint64_t number)
{
    return number - (number - 1) % jr_shm_window(comm);
}

/* On this call, and on the earlier ones of its window. */
static inline bool jr_shm_posts_agree(const struct jr_shm_post *a, const struct jr_shm_post *b)
{
    return a->digest == b->digest && memcmp(&a->call, &b->call, sizeof a->call) == 0;
}

/* At a step of the current round. */
static inline size_t jr_shm_slot(const struct jr_comm *comm, int member, uint64_t number)
{
    uint64_t slots = 2 * jr_shm_of(comm)->window;
    return (size_t)member * (slots + 2) +
           (jr_self.round == JR_FIRST_ROUND ? number & (slots - 1) : slots + number % 2);
}

static inline bool jr_shm_is_inline(size_t bytes)
{
    return bytes <= JR_SHM_INLINE_BYTES;
}

static inline bool jr_shm_is_from_root(const struct jr_call *call)
{
    return call->collective == JR_BROADCAST || call->collective == JR_SCATTER;
}
