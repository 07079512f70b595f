/* Collectives over shared memory. One step publishes every member's call, with its data or the
 * place of its data; each member then takes what it needs. Where that was a tensor itself, a second
 * step keeps its owner from changing it too early. */
#include <string.h>

#include "comm/shm/shm.h"
#include "rank/self.h"
#include "rank/wait.h"
#include "tensor/cpu/isa.h"
#include "tensor/dtype.h"

#define SPINS 64

struct step {
    struct jr_wait wait;
    const struct jr_comm *comm;
    const struct jr_call *call;
    struct jr_shm_message *messages;
    uint64_t number;
    int arrived; /* members below this have posted */
};

static bool has_posted(const struct step *step, int member)
{
    return atomic_load_explicit(&step->messages[member].number, memory_order_acquire) ==
           step->number;
}

static bool all_posted(struct jr_wait *wait)
{
    struct step *step = (struct step *)wait;
    while (step->arrived < step->comm->size && has_posted(step, step->arrived))
        step->arrived++;
    return step->arrived == step->comm->size;
}

static int next_absent(const struct jr_wait *wait, int from)
{
    const struct step *step = (const struct step *)wait;
    int lowest = JR_NO_RANK;
    for (int member = step->arrived; member < step->comm->size && lowest != from; member++) {
        int rank = step->comm->world_ranks[member];
        if (rank >= from && (lowest == JR_NO_RANK || rank < lowest) && !has_posted(step, member))
            lowest = rank;
    }
    return lowest;
}

static struct jr_shm_message *messages_of(const struct jr_comm *comm, uint64_t number)
{
    size_t row = 2 * (size_t)jr_self.round + number % 2;
    return &((struct jr_shm_comm *)comm->state)->area->messages[row * (size_t)comm->size];
}

static struct step begin_step(const struct jr_comm *comm, const struct jr_call *call)
{
    struct jr_shm_comm *shm = comm->state;
    uint64_t number = ++shm->steps[jr_self.round];
    return (struct step){
        {next_absent, .is_over = all_posted}, comm, call, messages_of(comm, number), number, 0};
}

static bool finish_step(struct jr_comm *comm, struct step *step, struct jr_error *err)
{
    atomic_store_explicit(&step->messages[comm->rank].number, step->number, memory_order_release);
    /* A look before the fence overlaps our store's journey with the peers'. */
    for (int spin = jr_self.has_own_core ? SPINS : 0; spin > 0 && !all_posted(&step->wait); spin--)
        jr_relax();
    /* After this fence the last member to post sees every post, and every sleeper. */
    atomic_thread_fence(memory_order_seq_cst);
    if (!all_posted(&step->wait)) {
        comm->is_broken[jr_self.round] = !jr_wait(&step->wait, err);
        return !comm->is_broken[jr_self.round];
    }
    for (int member = 0; member < comm->size && jr_self.control->sleepers > 0; member++) {
        jr_control_wake(jr_self.control, comm->world_ranks[member]);
    }
    return true;
}

/* All members see the same calls, so all fail together and stay in step. */
static bool check_agreement(const struct step *step, struct jr_error *err)
{
    int size = step->comm->size;
    bool agree = true;
    for (int member = 0; member < size; member++)
        agree &= memcmp(&step->messages[member].call, step->call, sizeof *step->call) == 0;
    if (agree)
        return true;
    static struct jr_call calls[JR_MAX_LOCAL_RANKS];
    for (int member = 0; member < size; member++)
        calls[member] = step->messages[member].call;
    return jr_calls_disagree(calls, step->comm->world_ranks, size, err);
}

bool jr_shm_agree(struct jr_comm *comm, const struct jr_call *call, struct jr_error *err)
{
    struct step step = begin_step(comm, call);
    step.messages[comm->rank].call = *call;
    return finish_step(comm, &step, err) && check_agreement(&step, err);
}

static bool gives_input(const struct jr_call *call, int member)
{
    return (call->collective != JR_BROADCAST && call->collective != JR_SCATTER) ||
           member == call->root;
}

/* Points `pieces` at the part of each member's input that concerns this one. */
static bool locate_pieces(const struct step *step, size_t input_bytes, size_t skip, void **pieces,
                          struct jr_error *err)
{
    for (int member = 0; member < step->comm->size; member++) {
        if (!gives_input(step->call, member))
            continue;
        struct jr_shm_message *message = &step->messages[member];
        char *input =
            jr_shm_is_inline(input_bytes)
                ? message->data
                : jr_shm_borrow(&message->loan, input_bytes, step->comm->world_ranks[member], err);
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

static bool take_input(const struct step *step, void *out, size_t input_bytes, struct jr_error *err)
{
    const struct jr_comm *comm = step->comm;
    void **pieces = ((struct jr_shm_comm *)comm->state)->pieces;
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
    size_t given_bytes = gives_input(call, comm->rank) ? input_bytes : 0;
    struct step step = begin_step(comm, call);
    struct jr_shm_message *mine = &step.messages[comm->rank];
    if (given_bytes > 0)
        jr_shm_put_inline(mine, in.data, given_bytes);
    mine->call = *call;
    if (!finish_step(comm, &step, err) || !check_agreement(&step, err))
        return false;
    jr_shm_reclaim(&messages_of(comm, step.number + 1)[comm->rank], given_bytes);
    return input_bytes == 0 || take_input(&step, out.data, input_bytes, err);
}

static bool use_loans(struct jr_comm *comm, struct step *step, void *out, size_t input_bytes,
                      struct jr_error *err)
{
    if (!finish_step(comm, step, err) || !check_agreement(step, err))
        return false;
    jr_shm_begin_borrowing(comm);
    jr_shm_reclaim(&messages_of(comm, step->number + 1)[comm->rank], 0);
    bool has_taken = take_input(step, out, input_bytes, err);
    jr_shm_end_borrowing();
    if (!has_taken) {
        comm->is_broken[jr_self.round] = true;
        return false;
    }
    struct step last = begin_step(comm, step->call);
    return finish_step(comm, &last, err);
}

bool jr_shm_collective(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                       struct jr_span in, struct jr_error *err)
{
    size_t input_bytes = jr_call_host_bytes(call);
    if (jr_collectives[call->collective].in_has_all)
        input_bytes *= (size_t)comm->size;
    if (jr_shm_is_inline(input_bytes))
        return run_inline(comm, call, out, in, input_bytes, err);

    struct step step = begin_step(comm, call);
    struct jr_shm_message *mine = &step.messages[comm->rank];
    mine->call = *call;
    jr_shm_lend(&mine->loan, in);
    if (use_loans(comm, &step, out.data, input_bytes, err))
        return true;
    if (comm->is_broken[jr_self.round])
        jr_shm_recall(comm, &mine->loan, err);
    return false;
}
