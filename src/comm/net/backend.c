/* Communicators' lives across domains, and what each call needs before it leaves its domain. */
#include <stdlib.h>
#include <string.h>

#include "comm/net/net.h"
#include "comm/rounds.h"
#include "comm/shm/shm.h"
#include "rank/self.h"
#include "tensor/arithmetic.h"

/* GPU collectives that may pass before the domains compare them. */
#define MOST_UNCOMPARED 1024

static const struct jr_backend backend;
static bool every_rank_is_alone;

static int domain_of(int rank)
{
    return every_rank_is_alone ? rank : jr_control_peer(jr_self.control, rank)->domain;
}

/* Groups are numbered in the order of their first members. */
static void form_groups(const struct jr_comm *comm, struct jr_net_comm *net, int *group_of_domain)
{
    for (int member = 0; member < comm->size; member++) {
        int *group = &group_of_domain[domain_of(comm->world_ranks[member])];
        *group = *group != 0 ? *group : ++net->groups;
        net->group_of[member] = *group - 1;
        net->starts[*group - 1]++;
    }
    for (int group = 1; group <= net->groups; group++)
        net->starts[group] += net->starts[group - 1];
    for (int member = comm->size - 1; member >= 0; member--)
        net->members[--net->starts[net->group_of[member]]] = member;
    net->group = net->group_of[comm->rank];
    net->is_in_order = true;
    for (int member = 0; member < comm->size; member++)
        net->is_in_order &= net->members[member] == member;
    for (int group = 0; group < net->groups; group++)
        net->largest_group =
            jr_max(net->largest_group, (size_t)(net->starts[group + 1] - net->starts[group]));
}

/* Takes `local`, whether or not it succeeds. */
static bool attach(struct jr_comm *comm, struct jr_comm *local, uint64_t id, struct jr_error *err)
{
    struct jr_net_comm *net = calloc(1, sizeof *net + (3 * (size_t)comm->size + 1) * sizeof(int));
    int *group_of_domain = calloc((size_t)jr_self.control->world_size, sizeof(int));
    if (net != NULL && group_of_domain != NULL) {
        *net = (struct jr_net_comm){.local = local, .group_of = (int *)(net + 1), .id = id};
        net->members = net->group_of + comm->size;
        net->starts = net->members + comm->size;
        form_groups(comm, net, group_of_domain);
        local->is_inner = true;
        comm->state = net;
        comm->backend = &backend;
    } else {
        free(net);
        jr_comm_release(local);
    }
    free(group_of_domain);
    return comm->backend != NULL || jr_fail(err, "out of memory");
}

bool jr_net_join_world(struct jr_comm *world, struct jr_error *err)
{
    const struct jr_control *control = jr_self.control;
    every_rank_is_alone = control->size == control->world_size;
    struct jr_comm *local = jr_comm_create(every_rank_is_alone ? 1 : control->size, err);
    if (local == NULL)
        return false;
    for (int i = 0; i < local->size; i++) {
        local->world_ranks[i] = every_rank_is_alone ? world->rank : control->cells[i].rank;
        local->rank = local->world_ranks[i] == world->rank ? i : local->rank;
    }
    if (local->size > 1 && !jr_shm_join_domain(local, err)) {
        jr_comm_release(local);
        return false;
    }
    if (!attach(world, local, 0, err))
        return false;
    struct jr_net_comm *net = world->state;
    return jr_mpi_join_leaders(local->rank == 0, &net->has_mpi_leaders, err);
}

static bool split(struct jr_comm *parent, struct jr_comm *child, int leader, struct jr_error *err)
{
    struct jr_net_comm *net = parent->state;
    uint64_t number = ++net->rounds[jr_self.round].splits * JR_ROUNDS + jr_self.round;
    uint64_t id = jr_random_bits(jr_random_bits(net->id, number), (jr_uint)leader);
    struct jr_comm *local;
    return jr_comm_split(net->local, child != NULL ? leader : -1, child != NULL ? child->rank : 0,
                         &local, err) &&
           (child == NULL || attach(child, local, id, err));
}

static void release(struct jr_comm *comm)
{
    jr_comm_release(((struct jr_net_comm *)comm->state)->local);
    free(comm->state);
}

static bool run_across(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                       struct jr_span in, struct jr_error *err)
{
    struct jr_net_comm *net = comm->state;
    struct jr_net_round *round = &net->rounds[jr_self.round];
    if (net->local->size > 1 && !jr_shm_agree(net->local, call, err))
        return false;
    if (call->purpose == JR_FOR_DEVICE) {
        uint64_t words[2];
        memcpy(words, call, sizeof words);
        round->history =
            (struct jr_history){round->history.count + 1,
                                jr_random_bits(round->history.digest ^ words[0], words[1]), *call};
        if (round->history.count - round->compared < MOST_UNCOMPARED)
            return true;
    }
    round->compared = round->history.count;
    return jr_net_collective(comm, call, out, in, err);
}

static bool run(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                struct jr_span in, struct jr_error *err)
{
    const struct jr_net_comm *net = comm->state;
    if (net->groups == 1)
        return jr_comm_dispatch(net->local, call, out, in, err);
    /* Only some members learn of a fault, so they can't go on together. */
    return run_across(comm, call, out, in, err) || jr_round_break(comm, call);
}

bool jr_net_has_uncompared_calls(const struct jr_comm *comm)
{
    if (comm->backend != &backend)
        return false;
    const struct jr_net_round *round = &((struct jr_net_comm *)comm->state)->rounds[JR_FIRST_ROUND];
    return round->compared != round->history.count;
}

static const struct jr_backend backend = {
    .run = run, .run_pair = jr_net_run_pair, .split = split, .release = release};
