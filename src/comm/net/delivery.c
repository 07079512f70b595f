/* gather, scatter and alltoall across domains, where each piece has one reader. A group's members
 * put their pieces into their leader's scratch, which sends one message to each other leader. What
 * goes from one group to another is a matrix of pieces, with a row for each sender. */
#include <string.h>

#include "comm/net/job.h"

/* The senders, or the receivers: all members, or only the root. They count in the groups' order. */
struct party {
    const struct jr_net_job *job;
    bool is_all;
};

static size_t count_before(struct party party, int group)
{
    const struct jr_net_comm *net = party.job->net;
    return (size_t)(party.is_all ? net->starts[group]
                                 : group > net->group_of[party.job->call->root]);
}

static size_t count_in(struct party party, int group)
{
    return count_before(party, group + 1) - count_before(party, group);
}

static size_t member_at(struct party party, int group, size_t index)
{
    return party.is_all ? (size_t)party.job->net->members[count_before(party, group) + index]
                        : (size_t)party.job->call->root;
}

/* This member's among its group's. */
static size_t own_index(struct party party)
{
    return party.is_all ? (size_t)party.job->net->local->rank : 0;
}

struct delivery {
    struct jr_net_job *job;
    struct party senders, receivers;
    size_t sent_unit, received_unit; /* a piece for each of this group's senders; receivers */
    char *sent, *received;
};

static struct jr_share share_with(const struct delivery *delivery, int group)
{
    return (struct jr_share){count_before(delivery->receivers, group) * delivery->sent_unit,
                             count_in(delivery->receivers, group) * delivery->sent_unit,
                             count_before(delivery->senders, group) * delivery->received_unit,
                             count_in(delivery->senders, group) * delivery->received_unit};
}

static void put_pieces(const struct delivery *delivery, const char *in)
{
    struct party receivers = delivery->receivers;
    size_t bytes = delivery->job->piece_bytes;
    for (int group = 0; group < delivery->job->net->groups; group++) {
        size_t count = count_in(receivers, group);
        char *row = delivery->sent + share_with(delivery, group).sent_from +
                    own_index(delivery->senders) * count * bytes;
        for (size_t i = 0; i < count; i++)
            memcpy(row + i * bytes,
                   in + (receivers.is_all ? member_at(receivers, group, i) * bytes : 0), bytes);
    }
}

static void take_pieces(const struct delivery *delivery, int group, char *out)
{
    struct party senders = delivery->senders;
    struct jr_share share = share_with(delivery, group);
    size_t bytes = delivery->job->piece_bytes;
    const char *matrix = group == delivery->job->net->group
                             ? delivery->sent + share.sent_from
                             : delivery->received + share.received_from;
    const char *column = matrix + own_index(delivery->receivers) * bytes;
    for (size_t i = 0; i < count_in(senders, group); i++)
        memcpy(out + (senders.is_all ? member_at(senders, group, i) * bytes : 0),
               column + i * delivery->received_unit, bytes);
}

static bool pass_between_leaders(const struct delivery *delivery)
{
    struct jr_net_job *job = delivery->job;
    struct jr_share *shares = jr_net_scratch(job, (size_t)job->net->groups * sizeof *shares).data;
    for (int group = 0; shares != NULL && group < job->net->groups; group++)
        shares[group] =
            group == job->net->group ? (struct jr_share){0} : share_with(delivery, group);
    return shares != NULL && job->leaders->deliver(job, delivery->received, delivery->sent, shares);
}

static bool go_through_scratch(struct delivery *delivery, struct jr_span out, struct jr_span in)
{
    struct jr_net_job *job = delivery->job;
    int groups = job->net->groups;
    size_t sent_bytes = count_before(delivery->receivers, groups) * delivery->sent_unit;
    size_t bytes = sent_bytes + count_before(delivery->senders, groups) * delivery->received_unit;
    struct jr_span scratch = job->is_leader ? jr_net_scratch(job, bytes) : (struct jr_span){0};
    if ((job->is_leader && scratch.data == NULL) || !jr_net_share_scratch(job, &scratch, bytes))
        return false;
    delivery->sent = scratch.data;
    delivery->received = delivery->sent + sent_bytes;
    if (in.data != NULL)
        put_pieces(delivery, in.data);
    if (!jr_net_group_barrier(job) || (job->is_leader && !pass_between_leaders(delivery)) ||
        !jr_net_group_barrier(job))
        return false;
    for (int group = 0; out.data != NULL && group < groups; group++)
        take_pieces(delivery, group, out.data);
    return jr_net_group_barrier(job);
}

bool jr_net_deliver(struct jr_net_job *job, struct jr_span out, struct jr_span in)
{
    const struct jr_net_comm *net = job->net;
    const struct jr_collective_kind *kind = &jr_collectives[job->call->collective];
    struct party senders = {job, kind->out_has_all}, receivers = {job, kind->in_has_all};
    struct delivery delivery = {job,
                                senders,
                                receivers,
                                count_in(senders, net->group) * job->piece_bytes,
                                count_in(receivers, net->group) * job->piece_bytes,
                                in.data,
                                out.data};
    if (net->local->size > 1 || !net->is_in_order || job->leaders->needs_scratch)
        return go_through_scratch(&delivery, out, in);
    /* The tensors are laid out as the scratch would be. */
    if (!pass_between_leaders(&delivery))
        return false;
    if (out.data != NULL && in.data != NULL)
        take_pieces(&delivery, net->group, out.data);
    return true;
}
