#include "comm/net/job.h"

#include <assert.h>
#include <string.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "memory/arena.h"

struct jr_span jr_net_scratch(struct jr_net_job *job, size_t bytes)
{
    assert(job->scratch_count < JR_LENGTH(job->scratch));
    struct jr_block *block = &job->scratch[job->scratch_count];
    if (!jr_heap_allocate(bytes, block, job->err))
        return (struct jr_span){0};
    job->scratch_count++;
    return (struct jr_span){block->data, block->offset};
}

void jr_net_release_scratch(struct jr_net_job *job, bool has_succeeded)
{
    /* They last as long as the rank, which this tells a leak checker. */
    static struct jr_buffer given_up;
    for (size_t i = 0; i < job->scratch_count; i++) {
        if (has_succeeded || !job->has_exposed_scratch) {
            jr_heap_release(&job->scratch[i]);
        } else {
            jr_buffer_append(&given_up, &job->scratch[i], sizeof *job->scratch);
        }
    }
    job->scratch_count = 0;
    job->has_exposed_scratch = false;
}

bool jr_net_within_group(struct jr_net_job *job, enum jr_collective collective, int root,
                         size_t pieces, struct jr_span out, struct jr_span in)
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

bool jr_net_group_barrier(struct jr_net_job *job)
{
    return jr_net_within_group(job, JR_BARRIER, 0, 0, (struct jr_span){0}, (struct jr_span){0});
}

bool jr_net_share_scratch(struct jr_net_job *job, struct jr_span *span, size_t bytes)
{
    struct jr_call call = {JR_BROADCAST, .dtype = JR_INT64, .count = 1};
    job->has_exposed_scratch |= job->net->local->size > 1;
    if (!jr_comm_run_raw(job->net->local, &call, &span->offset, &span->offset, job->err))
        return false;
    if (!job->is_leader)
        span->data = jr_arena_reach(&jr_own_arena, span->offset, bytes, job->err);
    return span->data != NULL;
}
