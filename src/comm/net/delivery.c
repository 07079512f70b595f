/* gather, scatter and alltoall across domains, where each piece has one reader. A group's members
 * put their pieces into their leader's scratch, which sends one message to each other leader. What
 * goes from one group to another is a matrix of pieces, with a row for each sender. Large
 * pieces go in slices, which bounds the scratch. */
#include <string.h>

#include "comm/net/job.h"

#define MOST_SCRATCH_BYTES (32 * JR_MIB)
#define LEAST_SLICE_BYTES (4 * JR_KIB)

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

/* This member's among its group's. */
static size_t own_index(struct party party)
{
    return party.is_all ? (size_t)party.job->net->local->rank : 0;
}

struct delivery {
    struct jr_net_job *job;
    struct party senders, receivers;
    size_t first, bytes;             /* the slice of each piece */
    size_t sent_unit, received_unit; /* a slice for each of this group's senders; receivers */
    char *sent, *received;
};

static struct jr_share share_with(const struct delivery *delivery, int group)
{
    return (struct jr_share){count_before(delivery->receivers, group) * delivery->sent_unit,
                             count_in(delivery->receivers, group) * delivery->sent_unit,
                             count_before(delivery->senders, group) * delivery->received_unit,
                             count_in(delivery->senders, group) * delivery->received_unit};
}

/* Where the slice for a member of the party lies in a tensor. */
static size_t offset_of(const struct delivery *delivery, struct party party, int group,
                        size_t index)
{
    const struct jr_net_job *job = delivery->job;
    int piece = party.is_all ? job->net->members[count_before(party, group) + index] : 0;
    return (size_t)piece * job->piece_bytes + delivery->first;
}

static void put_pieces(const struct delivery *delivery, const char *in)
{
    struct party receivers = delivery->receivers;
    size_t bytes = delivery->bytes;
    for (int group = 0; group < delivery->job->net->groups; group++) {
        size_t count = count_in(receivers, group);
        char *row = delivery->sent + share_with(delivery, group).sent_from +
                    own_index(delivery->senders) * count * bytes;
        for (size_t i = 0; i < count; i++)
            memcpy(row + i * bytes, in + offset_of(delivery, receivers, group, i), bytes);
    }
}

static void take_pieces(const struct delivery *delivery, int group, char *out)
{
    struct party senders = delivery->senders;
    struct jr_share share = share_with(delivery, group);
    size_t bytes = delivery->bytes;
    const char *matrix = group == delivery->job->net->group
                             ? delivery->sent + share.sent_from
                             : delivery->received + share.received_from;
    const char *column = matrix + own_index(delivery->receivers) * bytes;
    for (size_t i = 0; i < count_in(senders, group); i++)
        memcpy(out + offset_of(delivery, senders, group, i), column + i * delivery->received_unit,
               bytes);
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

static struct delivery slice_of(struct jr_net_job *job, size_t first, size_t bytes)
{
    const struct jr_collective_kind *kind = &jr_collectives[job->call->collective];
    struct party senders = {job, kind->out_has_all}, receivers = {job, kind->in_has_all};
    return (struct delivery){job,
                             senders,
                             receivers,
                             first,
                             bytes,
                             count_in(senders, job->net->group) * bytes,
                             .received_unit = count_in(receivers, job->net->group) * bytes};
}

/* The same in every group. */
static size_t slice_bytes(const struct jr_net_job *job)
{
    size_t rows = job->call->collective == JR_ALLTOALL ? job->net->largest_group : 1;
    return jr_max(LEAST_SLICE_BYTES, MOST_SCRATCH_BYTES / (2 * rows * (size_t)job->comm->size));
}

/* The tensors are laid out as the scratch would be. */
static bool go_directly(struct jr_net_job *job, struct jr_span out, struct jr_span in)
{
    struct delivery whole = slice_of(job, 0, job->piece_bytes);
    whole.sent = in.data;
    whole.received = out.data;
    if (!pass_between_leaders(&whole))
        return false;
    if (out.data != NULL && in.data != NULL)
        take_pieces(&whole, job->net->group, out.data);
    return true;
}

bool jr_net_deliver(struct jr_net_job *job, struct jr_span out, struct jr_span in)
{
    if (job->net->largest_group == 1 && job->net->is_in_order && !job->leaders->needs_scratch)
        return go_directly(job, out, in);
    size_t first = 0;
    do {
        struct delivery slice =
            slice_of(job, first, jr_min(slice_bytes(job), job->piece_bytes - first));
        if (!go_through_scratch(&slice, out, in))
            return false;
        jr_net_release_scratch(job, true);
        first += slice.bytes;
    } while (first < job->piece_bytes);
    return true;
}
