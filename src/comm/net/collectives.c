/* Collectives across domains. Whatever the call, each leader's first message goes to the leader
 * before it, so that leaders who disagree still hear from each other. */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "comm/net/net.h"
#include "rank/self.h"
#include "tensor/arithmetic.h"
#include "tensor/cpu/isa.h"

/* Up to this much in all, every leader gets every other's data, in the fewest steps. */
#define SMALL_BYTES (64 * JR_KIB)

struct job {
    struct jr_comm *comm;
    const struct jr_net_comm *net;
    const struct jr_call *call;
    struct jr_envelope envelope;
    size_t piece_bytes;
    bool is_leader;
    struct jr_block scratch[2];
    struct jr_error *err;
};

static struct jr_span scratch(struct job *job, int which, size_t bytes)
{
    struct jr_block *block = &job->scratch[which];
    if (!jr_heap_allocate(bytes, block, job->err))
        *block = (struct jr_block){0};
    return (struct jr_span){block->data, block->offset};
}

static int wrap(const struct job *job, int group)
{
    return (group + job->net->groups) % job->net->groups;
}

static int leader_of(const struct job *job, int group)
{
    return job->comm->world_ranks[job->net->members[job->net->starts[wrap(job, group)]]];
}

static size_t group_size(const struct job *job, int group)
{
    return (size_t)(job->net->starts[wrap(job, group) + 1] - job->net->starts[wrap(job, group)]);
}

static bool within_group(struct job *job, enum jr_collective collective, int root, size_t pieces,
                         struct jr_span out, struct jr_span in)
{
    struct jr_call call = {.collective = (uint8_t)collective,
                           .dtype = job->call->dtype,
                           .root = root,
                           .count = job->call->count * pieces};
    if (collective == JR_REDUCE)
        call.op = job->call->op == JR_AVG ? JR_SUM : job->call->op;
    if (job->net->local->size > 1)
        return jr_comm_dispatch(job->net->local, &call, out, in, job->err);
    if (out.data != in.data)
        memcpy(out.data, in.data, job->piece_bytes);
    return true;
}

/* The bytes of `count` groups from `first` on: `unit` for each group, or for each member. */
static size_t span_bytes(const struct job *job, int first, int count, size_t unit, bool per_member)
{
    size_t units = 0;
    for (int i = 0; i < count; i++)
        units += per_member ? group_size(job, first + i) : 1;
    return units * unit;
}

/* Bruck's allgather among the leaders. `blocks` starts with this group's, and ends up with every
 * group's, from this one on and around. */
static bool spread(struct job *job, char *blocks, size_t unit, bool per_member)
{
    int own = job->net->group;
    for (int have = 1; job->is_leader && have < job->net->groups; have *= 2) {
        int more = (int)jr_min((size_t)have, (size_t)(job->net->groups - have));
        struct jr_transfer transfers[] = {
            {leader_of(job, own - have), true, blocks,
             .bytes = span_bytes(job, own, more, unit, per_member)},
            {leader_of(job, own + have), false,
             blocks + span_bytes(job, own, have, unit, per_member),
             .bytes = span_bytes(job, own + have, more, unit, per_member)},
        };
        if (!jr_exchange(&job->envelope, transfers, 2, job->err))
            return false;
    }
    return true;
}

static bool leaders_agree(struct job *job)
{
    return spread(job, (char[1]){0}, 0, false);
}

static bool all_agree(struct job *job)
{
    return leaders_agree(job) &&
           within_group(job, JR_BARRIER, 0, 0, (struct jr_span){0}, (struct jr_span){0});
}

static bool reduce_small(struct job *job, void *data, size_t count, size_t bytes)
{
    int groups = job->net->groups;
    size_t table_bytes = (size_t)groups * sizeof(void *);
    void **inputs = scratch(job, 1, table_bytes + (size_t)groups * bytes).data;
    if (inputs == NULL ||
        !spread(job, memcpy((char *)inputs + table_bytes, data, bytes), bytes, false))
        return false;
    for (int group = 0; group < groups; group++)
        inputs[group] =
            (char *)inputs + table_bytes + (size_t)wrap(job, group - job->net->group) * bytes;
    enum jr_combine_op op = job->call->op == JR_AVG ? JR_SUM : job->call->op;
    jr_cpu_isa()->combine(
        &(struct jr_combine){&data, inputs, 1, groups, 0, count, job->call->dtype, op});
    return true;
}

/* A ring: each slice goes round once to be reduced, and once to be shared. */
static bool reduce_large(struct job *job, char *data, size_t count)
{
    size_t size = jr_dtype_size(job->call->dtype);
    int groups = job->net->groups;
    int own = job->net->group;
    for (int step = 0; step < 2 * (groups - 1); step++) {
        struct jr_transfer transfers[2];
        for (int side = 0; side < 2; side++) {
            size_t slice = (size_t)((own + step + side) % groups);
            size_t first = count * slice / (size_t)groups;
            transfers[side] = (struct jr_transfer){
                leader_of(job, side == 0 ? own - 1 : own + 1), side == 0, data + first * size,
                (count * (slice + 1) / (size_t)groups - first) * size,
                .reduces = side == 1 && step < groups - 1};
        }
        if (!jr_exchange(&job->envelope, transfers, 2, job->err))
            return false;
    }
    return true;
}

static bool allreduce(struct job *job, struct jr_span span, size_t pieces)
{
    enum jr_dtype dtype = job->call->dtype;
    jr_int count = (jr_int)job->call->count * (jr_int)pieces;
    size_t bytes = job->piece_bytes * pieces;
    bool averages = job->call->op == JR_AVG;
    if (averages && jr_is_floating(dtype)) {
        jr_cpu_isa()->kernels->binary(&(struct jr_binary){span.data,
                                                          span.data,
                                                          NULL,
                                                          {.real = 1.0 / job->comm->size},
                                                          {1, 1, count},
                                                          dtype,
                                                          JR_MUL},
                                      job->err);
    }
    bool is_small = bytes * (size_t)job->net->groups <= SMALL_BYTES;
    if (!within_group(job, JR_REDUCE, 0, pieces, span, span) ||
        (job->is_leader && !(is_small ? reduce_small(job, span.data, (size_t)count, bytes)
                                      : reduce_large(job, span.data, (size_t)count))))
        return false;
    for (jr_int i = 0; job->is_leader && averages && !jr_is_floating(dtype) && i < count; i++)
        jr_store_integer(span.data, i, dtype,
                         jr_load_integer(span.data, i, dtype) / job->comm->size);
    return within_group(job, JR_BROADCAST, 0, pieces, span, span);
}

/* reduce and reduce_scatter leave their input alone. */
static bool reduce_copy(struct job *job, struct jr_span out, struct jr_span in)
{
    bool scatters = job->call->collective == JR_REDUCE_SCATTER;
    size_t pieces = scatters ? (size_t)job->comm->size : 1;
    struct jr_span copy = scratch(job, 0, pieces * job->piece_bytes);
    if (copy.data == NULL)
        return false;
    memcpy(copy.data, in.data, pieces * job->piece_bytes);
    if (!allreduce(job, copy, pieces))
        return false;
    if (scatters || job->comm->rank == job->call->root)
        memcpy(out.data,
               (char *)copy.data + (scatters ? (size_t)job->comm->rank : 0) * job->piece_bytes,
               job->piece_bytes);
    return true;
}

static bool allgather(struct job *job, struct jr_span out, struct jr_span in)
{
    size_t size = (size_t)job->comm->size;
    struct jr_span blocks = scratch(job, 0, size * job->piece_bytes);
    if (blocks.data == NULL || !within_group(job, JR_GATHER, 0, 1, blocks, in) ||
        !spread(job, blocks.data, job->piece_bytes, true) ||
        !within_group(job, JR_BROADCAST, 0, size, blocks, blocks))
        return false;
    for (size_t i = 0; i < size; i++) {
        int member = job->net->members[((size_t)job->net->starts[job->net->group] + i) % size];
        memcpy((char *)out.data + (size_t)member * job->piece_bytes,
               (char *)blocks.data + i * job->piece_bytes, job->piece_bytes);
    }
    return true;
}

/* Down a binomial tree of the leaders. */
static bool broadcast(struct job *job, struct jr_span span)
{
    const struct jr_net_comm *net = job->net;
    int source = net->group_of[job->call->root];
    int place = wrap(job, net->group - source);
    int local_root = 0;
    while (place == 0 && net->members[net->starts[source] + local_root] != job->call->root)
        local_root++;
    if (!all_agree(job) ||
        (place == 0 && !within_group(job, JR_BROADCAST, local_root, 1, span, span)))
        return false;
    for (int reach = 1; job->is_leader && reach < net->groups; reach *= 2) {
        bool sends = place < reach;
        if (sends ? place + reach >= net->groups : place >= 2 * reach)
            continue;
        struct jr_transfer transfer = {leader_of(job, net->group + (sends ? reach : -reach)), sends,
                                       span.data, .bytes = job->piece_bytes};
        if (!jr_exchange(&job->envelope, &transfer, 1, job->err))
            return false;
    }
    return place == 0 || within_group(job, JR_BROADCAST, 0, 1, span, span);
}

/* In gather, scatter and alltoall each piece has one reader, so it goes straight there. */
static bool deliver(struct job *job, struct jr_span out, struct jr_span in)
{
    const struct jr_comm *comm = job->comm;
    const struct jr_collective_kind *kind = &jr_collectives[job->call->collective];
    struct jr_transfer *transfers =
        scratch(job, 0, 2 * (size_t)comm->size * sizeof *transfers).data;
    if (transfers == NULL || !all_agree(job))
        return false;
    int count = 0;
    for (int member = 0; member < comm->size; member++) {
        size_t offset = (size_t)member * job->piece_bytes;
        bool sends = in.data != NULL && (kind->in_has_all || member == job->call->root);
        bool receives = out.data != NULL && (kind->out_has_all || member == job->call->root);
        char *from = sends ? (char *)in.data + (kind->in_has_all ? offset : 0) : NULL;
        char *to = receives ? (char *)out.data + (kind->out_has_all ? offset : 0) : NULL;
        if (member == comm->rank && sends && receives)
            memcpy(to, from, job->piece_bytes);
        if (member != comm->rank && sends)
            transfers[count++] = (struct jr_transfer){comm->world_ranks[member], true, from,
                                                      .bytes = job->piece_bytes};
        if (member != comm->rank && receives)
            transfers[count++] = (struct jr_transfer){comm->world_ranks[member], false, to,
                                                      .bytes = job->piece_bytes};
    }
    return jr_exchange(&job->envelope, transfers, count, job->err);
}

static bool run(struct job *job, struct jr_span out, struct jr_span in)
{
    switch (job->piece_bytes == 0 ? JR_BARRIER : job->call->collective) {
    case JR_BARRIER:
        return all_agree(job);
    case JR_ALLREDUCE:
        return allreduce(job, out, 1);
    case JR_REDUCE:
    case JR_REDUCE_SCATTER:
        return reduce_copy(job, out, in);
    case JR_ALLGATHER:
        return allgather(job, out, in);
    case JR_BROADCAST:
        return broadcast(job, out);
    default:
        return deliver(job, out, in);
    }
}

bool jr_net_collective(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                       struct jr_span in, struct jr_error *err)
{
    const struct jr_net_comm *net = comm->state;
    struct job job = {comm,
                      net,
                      call,
                      {net->id, *call, net->rounds[jr_self.round].history},
                      jr_call_host_bytes(call),
                      net->local->rank == 0,
                      .err = err};
    bool done = run(&job, out, in);
    for (size_t i = 0; i < JR_LENGTH(job.scratch); i++)
        jr_heap_release(&job.scratch[i]);
    return done;
}
