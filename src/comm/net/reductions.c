/* allreduce, reduce and reduce_scatter across domains: within each group, and then among leaders.
 */
#include <string.h>

#include "comm/net/job.h"
#include "tensor/arithmetic.h"
#include "tensor/cpu/isa.h"

/* An average of floats is scaled before it is added, and one of integers is divided afterwards. */
static bool scales(const struct jr_net_job *job)
{
    return job->call->op == JR_AVG && jr_is_floating(job->call->dtype);
}

static void finish_average(const struct jr_net_job *job, void *data)
{
    enum jr_dtype dtype = job->call->dtype;
    jr_int count = job->call->op == JR_AVG && !scales(job) ? (jr_int)job->call->count : 0;
    for (jr_int i = 0; i < count; i++)
        jr_store_integer(data, i, dtype, jr_load_integer(data, i, dtype) / job->comm->size);
}

/* Leaves the group's result in the leader's `work`. That is `in` itself, unless this `copies`. */
static bool reduce_in_group(struct jr_net_job *job, struct jr_span in, size_t pieces, bool copies,
                            struct jr_span *work)
{
    size_t bytes = job->piece_bytes;
    copies |= job->is_leader && job->leaders->needs_scratch;
    *work = copies ? jr_net_scratch(job, pieces * bytes) : in;
    if (work->data == NULL)
        return false;
    for (size_t i = 0; copies && i < pieces; i++) {
        size_t member = pieces > 1 ? (size_t)job->net->members[i] : 0;
        memcpy((char *)work->data + i * bytes, (char *)in.data + member * bytes, bytes);
    }
    if (scales(job)) {
        jr_cpu_isa()->kernels->binary(
            &(struct jr_binary){work->data,
                                work->data,
                                NULL,
                                {.real = 1.0 / job->comm->size},
                                {1, 1, (jr_int)(job->call->count * pieces)},
                                job->call->dtype,
                                JR_MUL},
            job->err);
    }
    return jr_net_within_group(job, JR_REDUCE, 0, pieces, *work, *work);
}

static void take_result(const struct jr_net_job *job, struct jr_span out, struct jr_span work)
{
    if (work.data != out.data)
        memcpy(out.data, work.data, job->piece_bytes);
    finish_average(job, out.data);
}

bool jr_net_allreduce(struct jr_net_job *job, struct jr_span span)
{
    struct jr_span work;
    if (!reduce_in_group(job, span, 1, false, &work) ||
        (job->is_leader && !job->leaders->reduce(job, &work, -1)))
        return false;
    if (job->is_leader)
        take_result(job, span, work);
    return jr_net_within_group(job, JR_BROADCAST, 0, 1, span, span);
}

bool jr_net_reduce(struct jr_net_job *job, struct jr_span span)
{
    const struct jr_net_comm *net = job->net;
    int root_group = net->group_of[job->call->root];
    bool is_root = job->comm->rank == job->call->root;
    bool hands_on =
        net->group == root_group && net->members[net->starts[root_group]] != job->call->root;
    struct jr_span work;
    if (!reduce_in_group(job, span, 1, !is_root && (job->is_leader || scales(job)), &work) ||
        (job->is_leader && !job->leaders->reduce(job, &work, root_group)) ||
        (hands_on && !jr_net_share_scratch(job, &work, job->piece_bytes)))
        return false;
    if (is_root)
        take_result(job, span, work);
    return jr_net_group_barrier(job);
}

bool jr_net_reduce_scatter(struct jr_net_job *job, struct jr_span out, struct jr_span in)
{
    bool copies = job->is_leader || scales(job) || !job->net->is_in_order;
    struct jr_span work;
    if (!reduce_in_group(job, in, (size_t)job->comm->size, copies, &work) ||
        (job->is_leader && !job->leaders->reduce_scatter(job, &work)) ||
        !jr_net_within_group(job, JR_SCATTER, 0, 1, out,
                             job->is_leader ? work : (struct jr_span){0}))
        return false;
    finish_average(job, out.data);
    return true;
}
