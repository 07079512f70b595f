/* The back end for ranks on several domains, as its own files see it. The members on one domain are
 * a group; its first member leads it, and speaks for it in collectives. */
#pragma once

#include "comm/comm.h"
#include "comm/net/exchange.h"

struct jr_net_comm {
    struct jr_comm *local; /* this rank's group, over shared memory */
    int groups, group;
    int *group_of; /* each member */
    int *members;  /* by group, and then by rank */
    int *starts;   /* of each group in `members`, and the end of the last */
    size_t largest_group;
    bool is_in_order;     /* `members` is 0, 1, 2 and so on */
    bool has_mpi_leaders; /* MPI has a communicator of them */
    uint64_t id;
    struct jr_net_round {
        uint64_t splits;
        struct jr_history history;
        uint64_t compared; /* the history's count when the groups last compared it */
    } rounds[JR_ROUNDS];
};

bool jr_net_collective(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                       struct jr_span in, struct jr_error *err);

bool jr_net_run_pair(struct jr_comm *comm, const struct jr_side *send, const struct jr_side *recv,
                     struct jr_error *err);
