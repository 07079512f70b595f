/* Members take steps: at each, every one posts its call, with its data or the place of its data.
 *
 * As a rule a member then waits for all the others, and compares the calls. One that needs only
 * the root's data, or none, may go ahead instead, as far as the end of the current window of steps.
 * Each post has a digest of its member's calls in the window. So a member takes no data from one
 * that has made other calls, and the next wait for all shows it any mismatch that it has passed. */
#pragma once

#include "comm/shm/shm.h"
#include "rank/wait.h"

struct jr_shm_step {
    struct jr_wait wait;
    struct jr_comm *comm;
    const struct jr_call *call;
    uint64_t number;
    int arrived, end; /* it waits for the members from the one to before the other */
};

/* The caller puts its data in its slot, and then calls one of the next two. */
struct jr_shm_step jr_shm_begin_step(struct jr_comm *comm, const struct jr_call *call);

/* Returns once all have posted, and agree. */
bool jr_shm_meet(struct jr_shm_step *step, struct jr_error *err);

/* For a call whose data is inline. Returns once that data is there which this member needs, from
 * members that made the same calls. */
bool jr_shm_pass(struct jr_shm_step *step, struct jr_error *err);

static inline struct jr_shm_post *jr_shm_post_of(const struct jr_shm_step *step, int member)
{
    return &jr_shm_of(step->comm)->area->posts[jr_shm_slot(step->comm, member, step->number)];
}

/* Where a member's inline data of this size lies. */
static inline char *jr_shm_data_of(const struct jr_shm_step *step, int member, size_t bytes)
{
    struct jr_shm_post *post = jr_shm_post_of(step, member);
    return bytes <= sizeof post->data
               ? post->data
               : jr_shm_of(step->comm)->bodies[jr_shm_slot(step->comm, member, step->number)].data;
}

/* Takes the lines of this member's next slot back from their readers while it is busy elsewhere, so
 * that the next post costs one journey between cores and not two. */
void jr_shm_reclaim_next(const struct jr_shm_step *step, size_t bytes);

static inline bool jr_shm_gives_input(const struct jr_call *call, int member)
{
    return !jr_shm_is_from_root(call) || member == call->root;
}
