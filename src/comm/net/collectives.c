/* Collectives across domains. No member completes one before all have come to it. */
#include <string.h>

#include "comm/net/job.h"
#include "rank/self.h"

static bool allgather(struct jr_net_job *job, struct jr_span out, struct jr_span in)
{
    const struct jr_net_comm *net = job->net;
    size_t size = (size_t)job->comm->size, bytes = job->piece_bytes;
    bool is_direct = net->is_in_order && !(job->is_leader && job->leaders->needs_scratch);
    struct jr_span all = is_direct ? out : jr_net_scratch(job, size * bytes);
    if (all.data == NULL ||
        !jr_net_within_group(job, JR_GATHER, 0, 1,
                             jr_span_from(all, (size_t)net->starts[net->group] * bytes), in) ||
        (job->is_leader && !job->leaders->allgather(job, all.data)) ||
        !jr_net_within_group(job, JR_BROADCAST, 0, size, all, all))
        return false;
    for (size_t i = 0; !is_direct && i < size; i++)
        memcpy((char *)out.data + (size_t)net->members[i] * bytes, (char *)all.data + i * bytes,
               bytes);
    return true;
}

static bool broadcast_among_leaders(struct jr_net_job *job, char *data, int source)
{
    if (!job->leaders->needs_scratch)
        return job->leaders->broadcast(job, data, source);
    bool is_source = job->net->group == source;
    char *copy = jr_net_scratch(job, job->piece_bytes).data;
    if (copy == NULL || !job->leaders->broadcast(
                            job, is_source ? memcpy(copy, data, job->piece_bytes) : copy, source))
        return false;
    if (!is_source)
        memcpy(data, copy, job->piece_bytes);
    return true;
}

static bool broadcast(struct jr_net_job *job, struct jr_span span)
{
    const struct jr_net_comm *net = job->net;
    int source = net->group_of[job->call->root];
    bool is_source = net->group == source;
    int local_root = 0;
    while (is_source && net->members[net->starts[source] + local_root] != job->call->root)
        local_root++;
    return (!is_source || jr_net_within_group(job, JR_BROADCAST, local_root, 1, span, span)) &&
           (!job->is_leader || broadcast_among_leaders(job, span.data, source)) &&
           (is_source ? jr_net_group_barrier(job)
                      : jr_net_within_group(job, JR_BROADCAST, 0, 1, span, span));
}

static bool run(struct jr_net_job *job, struct jr_span out, struct jr_span in)
{
    switch (job->piece_bytes == 0 ? JR_BARRIER : job->call->collective) {
    case JR_BARRIER:
        return (!job->is_leader || jr_leaders_agree(job)) && jr_net_group_barrier(job);
    case JR_ALLREDUCE:
        return jr_net_allreduce(job, out);
    case JR_REDUCE:
        return jr_net_reduce(job, out);
    case JR_REDUCE_SCATTER:
        return jr_net_reduce_scatter(job, out, in);
    case JR_ALLGATHER:
        return allgather(job, out, in);
    case JR_BROADCAST:
        return broadcast(job, out);
    default:
        return jr_net_deliver(job, out, in);
    }
}

bool jr_net_collective(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                       struct jr_span in, struct jr_error *err)
{
    const struct jr_net_comm *net = comm->state;
    struct jr_net_job job = {comm,
                             net,
                             call,
                             {net->id, *call, net->rounds[jr_self.round].history},
                             jr_call_host_bytes(call),
                             net->local->rank == 0,
                             .err = err};
    job.leaders = jr_mpi_leaders_suit(&job) ? &jr_mpi_leaders : &jr_own_leaders;
    bool done = run(&job, out, in);
    jr_net_release_scratch(&job, done);
    return done;
}
