/* One collective across domains, as a member carries it out. Data is combined within each group,
 * and only leaders send it further. */
#pragma once

#include "base/numbers.h"
#include "comm/net/net.h"
#include "memory/heap.h"

/* Up to this much in all, data travels with the leaders' agreement, in the fewest steps. */
#define JR_NET_SMALL_BYTES (64 * JR_KIB)

struct jr_net_job {
    struct jr_comm *comm;
    const struct jr_net_comm *net;
    const struct jr_call *call;
    struct jr_envelope envelope;
    size_t piece_bytes;
    bool is_leader;
    const struct jr_leaders *leaders;
    struct jr_block scratch[4];
    size_t scratch_count;
    bool
        has_exposed_scratch; /* to MPI or other members, which may go on using it after a failure */
    struct jr_error *err;
};

/* What goes between this leader and another, as ranges of bytes. */
struct jr_share {
    size_t sent_from, sent_bytes, received_from, received_bytes;
};

/* The leaders' collectives. Each fails unless all leaders have made the job's call. */
struct jr_leaders {
    /* It can't take back memory, so it is given only scratch. */
    bool needs_scratch;
    /* `data` ends up as the result: for the group `root`, or for all if that is negative. */
    bool (*reduce)(struct jr_net_job *job, struct jr_span *data, int root);
    /* `data` has a piece for each member, in the groups' order; it ends up as this group's part. */
    bool (*reduce_scatter)(struct jr_net_job *job, struct jr_span *data);
    /* `pieces` has one for each member, in the groups' order, and this group's are there. */
    bool (*allgather)(struct jr_net_job *job, char *pieces);
    bool (*broadcast)(struct jr_net_job *job, char *data, int root);
    /* `shares` has one for each group. */
    bool (*deliver)(struct jr_net_job *job, char *received, char *sent,
                    const struct jr_share *shares);
};

/* leaders.c: with messages between pairs. */
extern const struct jr_leaders jr_own_leaders;
bool jr_leaders_agree(struct jr_net_job *job);

/* leaders_mpi.c: with MPI's own collectives. */
extern const struct jr_leaders jr_mpi_leaders;
bool jr_mpi_leaders_suit(const struct jr_net_job *job);

/* delivery.c: gather, scatter and alltoall. */
bool jr_net_deliver(struct jr_net_job *job, struct jr_span out, struct jr_span in);

/* reductions.c */
bool jr_net_allreduce(struct jr_net_job *job, struct jr_span span);
bool jr_net_reduce(struct jr_net_job *job, struct jr_span span);
bool jr_net_reduce_scatter(struct jr_net_job *job, struct jr_span out, struct jr_span in);

/* job.c. Scratch lasts until it is released, at the job's end; its data is NULL on failure. */
struct jr_span jr_net_scratch(struct jr_net_job *job, size_t bytes);
void jr_net_release_scratch(struct jr_net_job *job, bool has_succeeded);

/* `root` is a rank in the group, and each member's part is `pieces` of the job's. */
bool jr_net_within_group(struct jr_net_job *job, enum jr_collective collective, int root,
                         size_t pieces, struct jr_span out, struct jr_span in);
bool jr_net_group_barrier(struct jr_net_job *job);

/* Gives the group the leader's scratch. They must meet again before the leader ends the job. */
bool jr_net_share_scratch(struct jr_net_job *job, struct jr_span *span, size_t bytes);

/* Any group number is taken modulo their count, from -groups up. */
static inline int jr_net_wrap(const struct jr_net_job *job, int group)
{
    return (group + job->net->groups) % job->net->groups;
}

static inline size_t jr_net_group_size(const struct jr_net_job *job, int group)
{
    const int *start = &job->net->starts[jr_net_wrap(job, group)];
    return (size_t)(start[1] - start[0]);
}

/* Its rank in the whole job. */
static inline int jr_net_leader_of(const struct jr_net_job *job, int group)
{
    return job->comm->world_ranks[job->net->members[job->net->starts[jr_net_wrap(job, group)]]];
}

static inline struct jr_span jr_span_from(struct jr_span span, size_t skipped)
{
    return (struct jr_span){(char *)span.data + skipped,
                            span.offset == 0 ? 0 : span.offset + skipped};
}
