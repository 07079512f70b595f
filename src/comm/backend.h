/* What a back end provides. Arguments are checked before they reach it, and it sees no communicator
 * of one rank. */
#pragma once

#include "rank/call.h"

/* Memory on the back end's device. */
struct jr_span {
    void *data;      /* NULL where this rank has nothing to give or to get */
    uint64_t offset; /* in the arena, or 0 */
};

struct jr_comm {
    int rank, size;
    int *world_ranks; /* of each member */
    /* A call was abandoned half-way, so the members are out of step. */
    bool is_broken[JR_ROUNDS];
    bool is_inner; /* part of another communicator, and unknown to the user */
    /* Of the current call, if a report can name it later. Only then may this rank go ahead. */
    const struct jr_place *caller;
    void *nccl;           /* its ncclComm_t, if it has one */
    uint64_t nccl_number; /* which no other has had */
    bool nccl_has_failed;
    const struct jr_backend *backend;
    void *state; /* the back end's */
};

/* A send or a recv. */
struct jr_side {
    struct jr_call call;
    struct jr_span span;
};

struct jr_backend {
    /* `out` and `in` are the same span for allreduce, broadcast and reduce, and apart otherwise.
     * Sets is_broken where that applies. */
    bool (*run)(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                struct jr_span in, struct jr_error *err);
    /* Either may be NULL. Neither waits for the other. A send of GPU tensors waits for its recv,
     * since NCCL's does, where no deadlock could be seen. */
    bool (*run_pair)(struct jr_comm *comm, const struct jr_side *send, const struct jr_side *recv,
                     struct jr_error *err);
    /* Optional, for one that lets ranks go ahead. See jr_comm_catch_up. */
    bool (*catch_up)(struct jr_comm *comm, bool waits, struct jr_error *err);
    /* Collective over `parent`. `child` has its members already; it is NULL on a rank that joins
     * none, or is alone. `leader` is its first member's rank in `parent`. */
    bool (*split)(struct jr_comm *parent, struct jr_comm *child, int leader, struct jr_error *err);
    /* Never communicates. */
    void (*release)(struct jr_comm *comm);
};

/* The communicator on which this rank has left calls that it has not compared with all, or NULL. */
extern struct jr_comm *jr_comm_ahead_on;

/* Shared memory, for all the ranks of this domain. */
bool jr_shm_join_domain(struct jr_comm *domain, struct jr_error *err);

/* Through jr_transport: between the domains; or, where there is only one, between all ranks. */
bool jr_net_join_world(struct jr_comm *world, struct jr_error *err);
bool jr_net_has_uncompared_calls(const struct jr_comm *comm);
