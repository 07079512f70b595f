/* send and recv, each of which may stay in its domain or leave it. */
#include "comm/net/net.h"
#include "comm/rounds.h"
#include "comm/shm/shm.h"

struct pair {
    struct jr_comm *comm;
    /* Each is absent, or is one of `near` and `far`. A near one has its peer's rank in the group.
     */
    const struct jr_side *far_send, *far_recv;
    struct jr_side near_send, near_recv;
    bool has_near_recv; /* that is still to do */
};

static bool is_near(const struct jr_net_comm *net, const struct jr_side *side,
                    struct jr_side *inner)
{
    if (side == NULL || net->group_of[side->call.root] != net->group)
        return false;
    *inner = *side;
    for (inner->call.root = 0;
         net->members[net->starts[net->group] + inner->call.root] != side->call.root;)
        inner->call.root++;
    return true;
}

static bool receive_near(struct pair *pair, struct jr_error *err)
{
    pair->has_near_recv = false;
    return jr_shm_recv(((struct jr_net_comm *)pair->comm->state)->local, &pair->near_recv, err);
}

static bool receive_near_if_there(void *context, struct jr_error *err)
{
    struct pair *pair = context;
    const struct jr_net_comm *net = pair->comm->state;
    return !pair->has_near_recv || !jr_shm_has_message(net->local, &pair->near_recv) ||
           receive_near(pair, err);
}

/* An answer goes the other way, and says that the recv has been called. */
static bool exchange(struct pair *pair, bool answers, struct jr_error *err)
{
    const struct jr_net_comm *net = pair->comm->state;
    const struct jr_side *sides[] = {pair->far_send, pair->far_recv};
    struct jr_transfer transfers[2];
    int count = 0;
    for (size_t i = 0; i < JR_LENGTH(sides); i++) {
        if (sides[i] == NULL)
            continue;
        struct jr_call call = sides[i]->call;
        bool sends = (call.collective == JR_SEND) != answers;
        call.collective = sends ? JR_SEND : JR_RECV;
        transfers[count++] = (struct jr_transfer){pair->comm->world_ranks[call.root],
                                                  sends,
                                                  sides[i]->span.data,
                                                  jr_call_host_bytes(&call),
                                                  .lane = answers ? JR_ANSWER_LANE : JR_PAIR_LANE,
                                                  .own = {net->id, .call = call}};
    }
    struct jr_sideline sideline = {receive_near_if_there, pair};
    return count == 0 ||
           jr_exchange_beside(transfers, count, pair->has_near_recv ? &sideline : NULL, err);
}

static bool run_all_but_near_send(void *context, struct jr_error *err)
{
    struct pair *pair = context;
    const struct jr_side *far = pair->far_send != NULL ? pair->far_send : pair->far_recv;
    return exchange(pair, false, err) &&
           (far == NULL || far->call.purpose != JR_FOR_DEVICE || exchange(pair, true, err)) &&
           (!pair->has_near_recv || receive_near(pair, err));
}

bool jr_net_run_pair(struct jr_comm *comm, const struct jr_side *send, const struct jr_side *recv,
                     struct jr_error *err)
{
    const struct jr_net_comm *net = comm->state;
    if (net->groups == 1)
        return jr_comm_dispatch_pair(net->local, send, recv, err);
    struct pair pair = {.comm = comm};
    bool has_near_send = is_near(net, send, &pair.near_send);
    pair.has_near_recv = is_near(net, recv, &pair.near_recv);
    pair.far_send = has_near_send ? NULL : send;
    pair.far_recv = pair.has_near_recv ? NULL : recv;
    bool done = has_near_send ? jr_shm_send_around(net->local, &pair.near_send,
                                                   run_all_but_near_send, &pair, err)
                              : run_all_but_near_send(&pair, err);
    /* Only some members learn of a fault, so they can't go on together. */
    return done || jr_round_break(comm, send != NULL ? &send->call : &recv->call);
}
