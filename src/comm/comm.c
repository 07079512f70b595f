#include "comm/comm.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "comm/nccl.h"
#include "comm/net/exchange.h"
#include "comm/rounds.h"
#include "os/clock.h"
#include "rank/self.h"

struct jr_comm *jr_comm_ahead_on;

struct jr_comm *jr_comm_create(int size, struct jr_error *err)
{
    struct jr_comm *comm = calloc(1, sizeof *comm + (size_t)size * sizeof(int));
    if (comm == NULL) {
        jr_error_set(err, "out of memory");
        return NULL;
    }
    comm->size = size;
    comm->world_ranks = (int *)(comm + 1);
    return comm;
}

void jr_comm_release(struct jr_comm *comm)
{
    if (comm != NULL && comm->nccl != NULL)
        jr_nccl_drop(comm);
    if (comm != NULL && comm->backend != NULL)
        comm->backend->release(comm);
    free(comm);
}

static const struct jr_request barrier = {.collective = JR_BARRIER};

struct jr_comm *jr_comm_join_world(struct jr_error *err)
{
    struct jr_comm *world = jr_comm_create(jr_self.control->world_size, err);
    if (world == NULL)
        return NULL;
    world->rank = jr_self.rank;
    for (int member = 0; member < world->size; member++)
        world->world_ranks[member] = member;
    if (world->size > 1 &&
        !((jr_transport != NULL ? jr_net_join_world(world, err) : jr_shm_join_domain(world, err)) &&
          jr_comm_run(world, &barrier, err))) {
        jr_comm_release(world);
        return NULL;
    }
    return world;
}

static void announce_end(void)
{
    jr_control_mark_ended(jr_self.control, jr_self.rank);
    jr_control_wake_all(jr_self.control);
    jr_self_tell_supervisor();
}

/* For as long as they like: a rank may go on alone. False if the job is being ended. */
static bool await_other_ends(void)
{
    struct jr_error reason;
    double began = jr_clock();
    for (int rank = 0; rank < jr_self.control->world_size;) {
        if (jr_control_peer(jr_self.control, rank)->ended) {
            rank++;
        } else if (jr_self_must_leave(&reason)) {
            return false;
        } else {
            jr_nap(fmin((jr_clock() - began) / 16 + 1e-4, 0.05));
        }
    }
    return true;
}

/* Nodes compare their GPU calls in batches, and the last is due. A rank may go on alone before it.
 */
static bool compare_last_calls(struct jr_comm *world, struct jr_error *err)
{
    double timeout = jr_self.timeout;
    jr_self.timeout = INFINITY;
    bool agree = !jr_net_has_uncompared_calls(world) || jr_comm_run(world, &barrier, err);
    jr_self.timeout = timeout;
    return agree;
}

bool jr_comm_leave_world(struct jr_comm *world, double grace, struct jr_error *err)
{
    jr_self.round = JR_FIRST_ROUND;
    if (jr_accelerator != NULL && !(jr_accelerator->wait(err) && compare_last_calls(world, err)))
        return false;
    /* NCCL's leave-taking and MPI's wait for other ranks, which must be able to tell that this one
     * is gone. */
    if (jr_transport != NULL || jr_nccl_is_started())
        announce_end();
    if (jr_nccl_is_started()) {
        jr_mpi_linger();
        if (await_other_ends() && !jr_nccl_finish(err))
            return false;
    }
    if (jr_transport != NULL)
        jr_mpi_finish_within(grace);
    return true;
}

void jr_comm_leave_early(const struct jr_comm *world)
{
    /* Peers may need this GPU's part of a collective. If it fails, they say so. */
    jr_self.partners = (struct jr_ranks){world->world_ranks, world->size};
    struct jr_error ignored;
    if (jr_accelerator != NULL && !jr_self_must_leave(&ignored))
        jr_accelerator->wait(&ignored);
    jr_self.partners = (struct jr_ranks){0};
    if (jr_transport != NULL) {
        announce_end();
        jr_mpi_linger();
        /* Ranks that ended before the stop wait in MPI's leave-taking. */
        if (jr_control_is_orderly(jr_self.control)) {
            jr_self.cell->closing = false;
            jr_mpi_finish();
        }
    }
}

bool jr_comm_run_in_round(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                          struct jr_span in, struct jr_error *err)
{
    if (comm->is_broken[jr_self.round]) {
        jr_error_set(err, JR_BROKEN_COMM);
    } else if (comm->backend->run(comm, call, out, in, err)) {
        return true;
    }
    jr_self_note_failed_call();
    return false;
}

bool jr_comm_dispatch(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                      struct jr_span in, struct jr_error *err)
{
    if (comm != jr_comm_ahead_on && !jr_comm_catch_up(true, err))
        return false;
    if (!comm->is_inner) {
        jr_self.cell->last_call = *call;
        jr_self.cell->calls++;
        if (jr_self.cell->closing)
            return jr_round_run(comm, call, out, in, err);
    }
    return jr_comm_run_in_round(comm, call, out, in, err);
}

bool jr_comm_run_raw(struct jr_comm *comm, const struct jr_call *call, void *out, const void *in,
                     struct jr_error *err)
{
    if (comm->size > 1)
        return jr_comm_dispatch(comm, call, (struct jr_span){out, 0},
                                (struct jr_span){(void *)in, 0}, err);
    memmove(out, in, call->count * jr_dtype_size(call->dtype));
    return true;
}

bool jr_comm_check_rank(const struct jr_comm *comm, jr_int rank, const char *role,
                        struct jr_error *err)
{
    return (rank >= 0 && rank < comm->size) ||
           jr_fail(err, "the %s is %lld, but the ranks are 0 to %d", role, rank, comm->size - 1);
}

struct jr_span jr_span_of(const struct jr_tensor *tensor)
{
    if (tensor == NULL)
        return (struct jr_span){0};
    const struct jr_block *block = &tensor->storage->block;
    return (struct jr_span){
        tensor->data, block->offset == 0
                          ? 0
                          : block->offset + (uint64_t)((char *)tensor->data - (char *)block->data)};
}

/* Without NCCL, GPU tensors travel as copies on the host. */
static bool run_through_host(struct jr_comm *comm, const struct jr_call *call,
                             const struct jr_tensor *out, const struct jr_tensor *in,
                             struct jr_error *err)
{
    struct jr_tensor host_in = {0};
    struct jr_tensor host_out = {0};
    struct jr_tensor *result = out == in ? &host_in : &host_out;
    bool done =
        (in == NULL || (jr_tensor_prepare(&host_in, jr_cpu_device(), in->dtype, &in->shape, err) &&
                        jr_tensor_copy(&host_in, in, err))) &&
        (out == NULL || jr_tensor_prepare(result, jr_cpu_device(), out->dtype, &out->shape, err)) &&
        jr_comm_dispatch(comm, call, jr_span_of(out != NULL ? result : NULL),
                         jr_span_of(in != NULL ? &host_in : NULL), err) &&
        (out == NULL || jr_tensor_copy(out, result, err));
    jr_tensor_release(&host_in);
    jr_tensor_release(&host_out);
    return done;
}

static bool run_on_tensors(struct jr_comm *comm, const struct jr_call *call,
                           const struct jr_tensor *out, const struct jr_tensor *in,
                           struct jr_error *err)
{
    struct jr_span to = jr_span_of(out);
    struct jr_span from = jr_span_of(in);
    if ((in != NULL ? in : out)->device->is_host)
        return jr_comm_dispatch(comm, call, to, from, err);
    /* Ranks that were cut short may have given NCCL different collectives, so it gets no more. */
    if (comm->nccl != NULL && !jr_round_is_second(comm, call)) {
        /* The hosts compare their calls while the GPUs are still at work on earlier ones. */
        struct jr_call on_device = *call;
        on_device.purpose = JR_FOR_DEVICE;
        if (jr_comm_dispatch(comm, &on_device, to, from, err)) {
            if (jr_nccl_run(comm, &on_device, to.data, from.data, err))
                return true;
            /* The peers' NCCL would pair this call with our next one. */
            comm->is_broken[JR_FIRST_ROUND] = comm->nccl_has_failed = true;
            return false;
        }
        if (!jr_round_is_second(comm, call))
            return false;
    }
    return run_through_host(comm, call, out, in, err);
}

/* Sets the call's count and dtype. */
static bool check_sizes(const struct jr_comm *comm, const struct jr_tensor *out,
                        const struct jr_tensor *in, struct jr_call *call, struct jr_error *err)
{
    const struct jr_collective_kind *kind = &jr_collectives[call->collective];
    jr_int in_pieces = kind->in_has_all ? comm->size : 1;
    jr_int out_pieces = kind->out_has_all ? comm->size : 1;
    if (in != NULL && in->count % in_pieces != 0) {
        return jr_fail(err, "the input's %lld elements can't be shared evenly among %d ranks",
                       in->count, comm->size);
    }
    jr_int piece = in != NULL ? in->count / in_pieces : out->count;
    if (in != NULL && out != NULL && !jr_tensors_alike(out, in, err))
        return false;
    if (in != NULL && out != NULL && out->count != piece * out_pieces) {
        return jr_fail(
            err, "with %d ranks and an input of %lld elements, the output needs %lld, but has %lld",
            comm->size, in->count, piece * out_pieces, out->count);
    }
    call->count = (uint64_t)piece;
    call->dtype = (uint8_t)(in != NULL ? in : out)->dtype;
    return true;
}

static bool run_from_copy(struct jr_comm *comm, const struct jr_call *call,
                          const struct jr_tensor *out, const struct jr_tensor *in,
                          struct jr_error *err)
{
    struct jr_tensor copy = {0};
    bool done = jr_tensor_prepare(&copy, in->device, in->dtype, &in->shape, err) &&
                jr_tensor_copy(&copy, in, err) && run_on_tensors(comm, call, out, &copy, err);
    jr_tensor_release(&copy);
    return done;
}

bool jr_comm_run(struct jr_comm *comm, const struct jr_request *request, struct jr_error *err)
{
    enum jr_collective collective = request->collective;
    const struct jr_collective_kind *kind = &jr_collectives[collective];
    struct jr_call call = {.collective = (uint8_t)collective,
                           .op = (uint8_t)request->op,
                           .root = (int32_t)request->root};
    if (collective == JR_BARRIER)
        return (jr_accelerator == NULL || jr_accelerator->wait(err)) &&
               (comm->size == 1 ||
                jr_comm_dispatch(comm, &call, jr_span_of(NULL), jr_span_of(NULL), err));

    if (collective == JR_SEND)
        return jr_comm_sendrecv(comm, NULL, 0, request->in, request->root, err);
    if (collective == JR_RECV)
        return jr_comm_sendrecv(comm, request->out, request->root, NULL, 0, err);
    if (!jr_comm_check_rank(comm, request->root, "root", err))
        return false;
    bool is_root = request->root == comm->rank;
    bool needs_out = collective != JR_GATHER || is_root;
    bool needs_in = collective != JR_SCATTER || is_root;
    const struct jr_tensor *out = needs_out ? request->out : NULL;
    const struct jr_tensor *in = needs_in ? request->in : NULL;
    if ((needs_out && out == NULL) || (needs_in && in == NULL))
        return jr_fail(err, "the %s must be a tensor, but is nil",
                       needs_in && in == NULL ? "input" : "output");

    if (!kind->in_has_all && !kind->out_has_all) {
        call.count = (uint64_t)request->in->count;
        call.dtype = (uint8_t)request->in->dtype;
        return comm->size == 1 || run_on_tensors(comm, &call, in, in, err);
    }
    if (!check_sizes(comm, out, in, &call, err))
        return false;
    if (comm->size == 1)
        return jr_tensor_copy(out, in, err);
    if (out != NULL && in != NULL && jr_tensors_overlap(out, in))
        return run_from_copy(comm, &call, out, in, err);
    return run_on_tensors(comm, &call, out, in, err);
}

bool jr_comm_catch_up(bool waits, struct jr_error *err)
{
    struct jr_comm *comm = jr_comm_ahead_on;
    if (comm == NULL)
        return true;
    waits &= !comm->is_broken[jr_self.round];
    if (!waits)
        jr_comm_ahead_on = NULL;
    return comm->backend->catch_up(comm, waits, err);
}

struct choice {
    jr_int color, key, rank;
};

static int compare_choices(const void *left, const void *right)
{
    const struct choice *a = left;
    const struct choice *b = right;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : (int)(a->rank - b->rank);
}

/* Leaves the members of `color` at the front of `choices`, in order. */
static int select_members(struct choice *choices, int count, jr_int color)
{
    int size = 0;
    for (int i = 0; color >= 0 && i < count; i++) {
        if (choices[i].color == color)
            choices[size++] = choices[i];
    }
    qsort(choices, (size_t)size, sizeof *choices, compare_choices);
    return size;
}

bool jr_comm_split(struct jr_comm *comm, jr_int color, jr_int key, struct jr_comm **child,
                   struct jr_error *err)
{
    *child = NULL;
    struct choice *choices = calloc((size_t)comm->size, sizeof *choices);
    if (choices == NULL)
        return jr_fail(err, "out of memory");
    struct jr_call call = {
        .collective = JR_ALLGATHER, .purpose = JR_FOR_SPLIT, .dtype = JR_INT64, .count = 3};
    bool done =
        jr_comm_run_raw(comm, &call, choices, &(struct choice){color, key, comm->rank}, err);
    int size = done ? select_members(choices, comm->size, color) : 0;
    struct jr_comm *made = size > 0 ? jr_comm_create(size, err) : NULL;
    done = done && (size == 0 || made != NULL);
    for (int member = 0; made != NULL && member < size; member++) {
        made->world_ranks[member] = comm->world_ranks[choices[member].rank];
        made->rank = choices[member].rank == comm->rank ? member : made->rank;
    }
    struct jr_comm *shared = size > 1 ? made : NULL;
    int leader = (int)choices[0].rank;
    if (done && comm->size > 1)
        done = comm->backend->split(comm, shared, leader, err);
    if (done && comm->size > 1 && comm->nccl != NULL && jr_self.round == JR_FIRST_ROUND)
        done = jr_nccl_split(comm, shared, leader, err);
    free(choices);
    if (done) {
        *child = made;
    } else {
        jr_comm_release(made);
    }
    return done;
}
