/* The leaders' collectives, with messages between pairs. Whatever the call, each leader's first
 * message goes to the leader before it, so that leaders who disagree still hear from each other. */
#include <string.h>

#include "base/numbers.h"
#include "comm/net/job.h"
#include "tensor/cpu/isa.h"

/* The bytes of `count` groups from `first` on: `unit` for each group, or for each member. */
static size_t span_bytes(const struct jr_net_job *job, int first, int count, size_t unit,
                         bool per_member)
{
    size_t units = 0;
    for (int i = 0; i < count; i++)
        units += per_member ? jr_net_group_size(job, first + i) : 1;
    return units * unit;
}

/* Bruck's allgather. `blocks` starts with this group's, and ends up with every group's, from this
 * one on and around. */
static bool spread(struct jr_net_job *job, char *blocks, size_t unit, bool per_member)
{
    int own = job->net->group;
    for (int have = 1; have < job->net->groups; have *= 2) {
        int more = (int)jr_min((size_t)have, (size_t)(job->net->groups - have));
        struct jr_transfer transfers[] = {
            {jr_net_leader_of(job, own - have), true, blocks,
             .bytes = span_bytes(job, own, more, unit, per_member)},
            {jr_net_leader_of(job, own + have), false,
             blocks + span_bytes(job, own, have, unit, per_member),
             .bytes = span_bytes(job, own + have, more, unit, per_member)},
        };
        if (!jr_exchange(&job->envelope, transfers, 2, job->err))
            return false;
    }
    return true;
}

bool jr_leaders_agree(struct jr_net_job *job)
{
    return spread(job, (char[1]){0}, 0, false);
}

static bool is_small(const struct jr_net_job *job, size_t count)
{
    return count * jr_dtype_size(job->call->dtype) * (size_t)job->net->groups <= JR_NET_SMALL_BYTES;
}

/* Every leader gets every other's data, in the messages that agreeing takes anyway. */
static bool reduce_small(struct jr_net_job *job, void *data, size_t count)
{
    int groups = job->net->groups;
    size_t bytes = count * jr_dtype_size(job->call->dtype);
    size_t table_bytes = (size_t)groups * sizeof(void *);
    void **inputs = jr_net_scratch(job, table_bytes + (size_t)groups * bytes).data;
    if (inputs == NULL ||
        !spread(job, memcpy((char *)inputs + table_bytes, data, bytes), bytes, false))
        return false;
    for (int group = 0; group < groups; group++)
        inputs[group] = (char *)inputs + table_bytes +
                        (size_t)jr_net_wrap(job, group - job->net->group) * bytes;
    enum jr_combine_op op = job->call->op == JR_AVG ? JR_SUM : job->call->op;
    jr_cpu_isa()->combine(
        &(struct jr_combine){&data, inputs, 1, groups, 0, count, job->call->dtype, op});
    return true;
}

/* Each group has one slice: its members' pieces, where the call has those, and else an even part.
 */
static struct jr_transfer slice(const struct jr_net_job *job, char *data, size_t count, int group,
                                int peer, bool is_send)
{
    const struct jr_collective_kind *kind = &jr_collectives[job->call->collective];
    size_t bounds[2];
    for (size_t side = 0; side < 2; side++) {
        size_t index = (size_t)jr_net_wrap(job, group) + side;
        bounds[side] = jr_dtype_size(job->call->dtype) *
                       (kind->in_has_all || kind->out_has_all
                            ? job->call->count * (size_t)job->net->starts[index]
                            : count * index / (size_t)job->net->groups);
    }
    return (struct jr_transfer){jr_net_leader_of(job, peer), is_send, data + bounds[0],
                                .bytes = bounds[1] - bounds[0]};
}

/* Each slice goes round the ring: to its group, to be reduced on the way; or from it. */
static bool circulate(struct jr_net_job *job, char *data, size_t count, bool reduces)
{
    int own = job->net->group;
    for (int step = reduces; step < job->net->groups - 1 + reduces; step++) {
        struct jr_transfer transfers[] = {slice(job, data, count, own + step, own - 1, true),
                                          slice(job, data, count, own + step + 1, own + 1, false)};
        transfers[1].reduces = reduces;
        if (!jr_exchange(&job->envelope, transfers, 2, job->err))
            return false;
    }
    return true;
}

static bool gather_slices(struct jr_net_job *job, char *data, size_t count, int root)
{
    int own = job->net->group;
    if (own != root) {
        struct jr_transfer transfer = slice(job, data, count, own, root, true);
        return jr_exchange(&job->envelope, &transfer, 1, job->err);
    }
    int others = job->net->groups - 1;
    struct jr_transfer *transfers = jr_net_scratch(job, (size_t)others * sizeof *transfers).data;
    for (int i = 0; transfers != NULL && i < others; i++)
        transfers[i] = slice(job, data, count, own + 1 + i, own + 1 + i, false);
    return transfers != NULL && jr_exchange(&job->envelope, transfers, others, job->err);
}

static bool reduce(struct jr_net_job *job, struct jr_span *span, int root)
{
    char *data = span->data;
    size_t count = job->call->count;
    if (is_small(job, count))
        return reduce_small(job, data, count);
    return circulate(job, data, count, true) &&
           (root < 0 ? circulate(job, data, count, false) : gather_slices(job, data, count, root));
}

static bool reduce_scatter(struct jr_net_job *job, struct jr_span *data)
{
    size_t count = job->call->count * (size_t)job->comm->size;
    char *all = data->data;
    *data = jr_span_from(*data, job->piece_bytes * (size_t)job->net->starts[job->net->group]);
    return is_small(job, count) ? reduce_small(job, all, count) : circulate(job, all, count, true);
}

static bool allgather(struct jr_net_job *job, char *pieces)
{
    size_t size = (size_t)job->comm->size;
    if (!is_small(job, job->call->count * size))
        return circulate(job, pieces, 0, false);
    size_t before = job->piece_bytes * (size_t)job->net->starts[job->net->group];
    size_t rest = job->piece_bytes * size - before;
    char *turned = jr_net_scratch(job, before + rest).data;
    if (turned == NULL)
        return false;
    memcpy(turned, pieces + before, job->piece_bytes * jr_net_group_size(job, job->net->group));
    if (!spread(job, turned, job->piece_bytes, true))
        return false;
    memcpy(pieces + before, turned, rest);
    memcpy(pieces, turned + rest, before);
    return true;
}

/* Down a binomial tree. */
static bool broadcast(struct jr_net_job *job, char *data, int root)
{
    const struct jr_net_comm *net = job->net;
    int place = jr_net_wrap(job, net->group - root);
    if (!jr_leaders_agree(job))
        return false;
    for (int reach = 1; reach < net->groups; reach *= 2) {
        bool sends = place < reach;
        if (sends ? place + reach >= net->groups : place >= 2 * reach)
            continue;
        struct jr_transfer transfer = {jr_net_leader_of(job, net->group + (sends ? reach : -reach)),
                                       sends, data, .bytes = job->piece_bytes};
        if (!jr_exchange(&job->envelope, &transfer, 1, job->err))
            return false;
    }
    return true;
}

static bool deliver(struct jr_net_job *job, char *received, char *sent,
                    const struct jr_share *shares)
{
    struct jr_transfer *transfers =
        jr_net_scratch(job, 2 * (size_t)job->net->groups * sizeof *transfers).data;
    if (transfers == NULL || !jr_leaders_agree(job))
        return false;
    int count = 0;
    for (int group = 0; group < job->net->groups; group++) {
        const struct jr_share *share = &shares[group];
        int peer = jr_net_leader_of(job, group);
        if (share->sent_bytes > 0)
            transfers[count++] = (struct jr_transfer){peer, true, sent + share->sent_from,
                                                      .bytes = share->sent_bytes};
        if (share->received_bytes > 0)
            transfers[count++] = (struct jr_transfer){peer, false, received + share->received_from,
                                                      .bytes = share->received_bytes};
    }
    return jr_exchange(&job->envelope, transfers, count, job->err);
}

const struct jr_leaders jr_own_leaders = {false,     reduce,    reduce_scatter,
                                          allgather, broadcast, deliver};
