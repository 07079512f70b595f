/* Collectives over shared memory. One step publishes every member's call, with its data or the
 * place of its data; each member then takes what it needs. Where that was a tensor itself, a second
 * step keeps its owner from changing it too early. */
#include <string.h>

#include "comm/shm/steps.h"
#include "tensor/cpu/isa.h"
#include "tensor/dtype.h"

/* Points `pieces` at the part of each member's input that concerns this one. */
static bool locate_pieces(const struct jr_shm_step *step, size_t input_bytes, size_t skip,
                          void **pieces, struct jr_error *err)
{
    for (int member = 0; member < step->comm->size; member++) {
        if (!jr_shm_gives_input(step->call, member))
            continue;
        char *input = jr_shm_is_inline(input_bytes)
                          ? jr_shm_data_of(step, member, input_bytes)
                          : jr_shm_borrow(&jr_shm_post_of(step, member)->loan, input_bytes,
                                          step->comm->world_ranks[member], err);
        if (input == NULL)
            return false;
        pieces[member] = input + skip;
    }
    return true;
}

/* Each member reduces one slice for everyone. Slices are whole cache lines. */
static void reduce_own_slice(const struct jr_comm *comm, const struct jr_call *call,
                             struct jr_combine *combine)
{
    size_t per_line = JR_CACHE_LINE / jr_dtype_size(call->dtype);
    size_t slice =
        jr_round_up((call->count + (size_t)comm->size - 1) / (size_t)comm->size, per_line);
    bool for_all = call->collective == JR_ALLREDUCE;
    combine->first = jr_min(slice * (size_t)comm->rank, call->count);
    combine->count = jr_min(slice, call->count - combine->first);
    combine->outputs = for_all ? combine->inputs : &combine->inputs[call->root];
    combine->output_count = for_all ? comm->size : 1;
    jr_cpu_isa()->combine(combine);
}

static void take_pieces(const struct jr_comm *comm, const struct jr_call *call, void *out,
                        void *const *pieces, bool is_inline)
{
    const struct jr_collective_kind *kind = &jr_collectives[call->collective];
    size_t piece_bytes = call->count * jr_dtype_size(call->dtype);
    bool is_root = comm->rank == call->root;
    if (kind->has_op) {
        struct jr_combine combine = {&out, pieces,      1,           comm->size,
                                     0,    call->count, call->dtype, call->op};
        if (!is_inline && !kind->in_has_all) {
            reduce_own_slice(comm, call, &combine);
        } else if (is_root || !kind->has_root) {
            jr_cpu_isa()->combine(&combine);
        }
    } else if (kind->out_has_all) {
        for (int member = 0; (is_root || !kind->has_root) && member < comm->size; member++) {
            memcpy((char *)out + (size_t)member * piece_bytes, pieces[member], piece_bytes);
        }
    } else if (!is_root || kind->in_has_all) {
        memcpy(out, pieces[call->root], piece_bytes);
    }
}

static bool take_input(const struct jr_shm_step *step, void *out, size_t input_bytes,
                       struct jr_error *err)
{
    const struct jr_comm *comm = step->comm;
    void **pieces = jr_shm_of(comm)->pieces;
    size_t skip = 0;
    if (jr_collectives[step->call->collective].in_has_all)
        skip = jr_call_host_bytes(step->call) * (size_t)comm->rank;
    if (!locate_pieces(step, input_bytes, skip, pieces, err))
        return false;
    take_pieces(comm, step->call, out, pieces, jr_shm_is_inline(input_bytes));
    return true;
}

static bool run_inline(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                       struct jr_span in, size_t input_bytes, struct jr_error *err)
{
    size_t given_bytes = jr_shm_gives_input(call, comm->rank) ? input_bytes : 0;
    struct jr_shm_step step = jr_shm_begin_step(comm, call);
    if (given_bytes > 0)
        memcpy(jr_shm_data_of(&step, comm->rank, given_bytes), in.data, given_bytes);
    if (!jr_shm_pass(&step, err))
        return false;
    jr_shm_reclaim_next(&step, given_bytes);
    return input_bytes == 0 || take_input(&step, out.data, input_bytes, err);
}

static bool use_loans(struct jr_shm_step *step, void *out, size_t input_bytes, struct jr_error *err)
{
    struct jr_comm *comm = step->comm;
    if (!jr_shm_meet(step, err))
        return false;
    jr_shm_begin_borrowing(comm);
    jr_shm_reclaim_next(step, 0);
    bool has_taken = take_input(step, out, input_bytes, err);
    jr_shm_end_borrowing();
    if (!has_taken) {
        comm->is_broken[jr_self.round] = true;
        return false;
    }
    return jr_shm_agree(comm, step->call, err);
}

bool jr_shm_collective(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                       struct jr_span in, struct jr_error *err)
{
    size_t input_bytes = jr_call_host_bytes(call);
    if (jr_collectives[call->collective].in_has_all)
        input_bytes *= (size_t)comm->size;
    if (jr_shm_is_inline(input_bytes))
        return run_inline(comm, call, out, in, input_bytes, err);

    struct jr_shm_step step = jr_shm_begin_step(comm, call);
    struct jr_shm_loan *loan = &jr_shm_post_of(&step, comm->rank)->loan;
    jr_shm_lend(loan, in);
    if (use_loans(&step, out.data, input_bytes, err))
        return true;
    if (comm->is_broken[jr_self.round])
        jr_shm_recall(comm, loan, err);
    return false;
}
