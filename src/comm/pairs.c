/* send, recv and sendrecv: the checks, and all that is the same on every back end. */
#include "comm/comm.h"
#include "comm/nccl.h"
#include "comm/rounds.h"
#include "rank/self.h"

struct pair {
    const struct jr_tensor *out, *in;
    int source, destination;
};

void jr_comm_note_wait(const struct jr_comm *comm, const struct jr_call *call)
{
    if (!comm->is_inner)
        jr_self.cell->last_call = *call;
}

bool jr_comm_dispatch_pair(struct jr_comm *comm, const struct jr_side *send,
                           const struct jr_side *recv, struct jr_error *err)
{
    const struct jr_call *call = recv != NULL ? &recv->call : &send->call;
    if (!jr_comm_catch_up(true, err))
        return false;
    jr_comm_note_wait(comm, call);
    jr_self.cell->calls += !comm->is_inner;
    if (comm->is_broken[jr_self.round] && !jr_round_spares(call)) {
        jr_error_set(err, JR_BROKEN_COMM);
    } else if (comm->backend->run_pair(comm, send, recv, err)) {
        return true;
    }
    jr_self_note_failed_call();
    return false;
}

/* Returns `side`, or NULL without a tensor. */
static const struct jr_side *describe(struct jr_side *side, enum jr_collective collective,
                                      const struct jr_tensor *tensor, int peer)
{
    if (tensor == NULL)
        return NULL;
    *side = (struct jr_side){{.collective = (uint8_t)collective,
                              .purpose = tensor->device->is_host ? JR_FOR_TENSOR : JR_FOR_DEVICE,
                              .dtype = (uint8_t)tensor->dtype,
                              .root = peer,
                              .count = (uint64_t)tensor->count},
                             jr_span_of(tensor)};
    return side;
}

static bool run_directly(struct jr_comm *comm, struct pair pair, struct jr_error *err)
{
    struct jr_side sides[2];
    const struct jr_side *send = describe(&sides[0], JR_SEND, pair.in, pair.destination);
    const struct jr_side *recv = describe(&sides[1], JR_RECV, pair.out, pair.source);
    if ((send != NULL ? send : recv)->call.purpose != JR_FOR_DEVICE)
        return jr_comm_dispatch_pair(comm, send, recv, err);
    if (comm->nccl_has_failed && jr_self.cell->closing) {
        jr_self_note_failed_call();
        return jr_fail(err, "NCCL can't be used after a call on it was abandoned");
    }
    if (!jr_comm_dispatch_pair(comm, send, recv, err))
        return false;
    if (jr_nccl_run_pair(comm, send, recv, err))
        return true;
    comm->is_broken[JR_FIRST_ROUND] = comm->nccl_has_failed = true;
    return false;
}

/* The input as a copy on `device`, and the output too if it is elsewhere. */
static bool run_on_copies(struct jr_comm *comm, struct pair pair, const struct jr_device *device,
                          struct jr_error *err)
{
    struct jr_tensor in = {0}, out = {0};
    struct pair copies = pair;
    bool moves_out = pair.out != NULL && pair.out->device != device;
    copies.in = pair.in != NULL ? &in : NULL;
    copies.out = moves_out ? &out : pair.out;
    bool done =
        (pair.in == NULL || (jr_tensor_prepare(&in, device, pair.in->dtype, &pair.in->shape, err) &&
                             jr_tensor_copy(&in, pair.in, err))) &&
        (!moves_out || jr_tensor_prepare(&out, device, pair.out->dtype, &pair.out->shape, err)) &&
        run_directly(comm, copies, err) && (!moves_out || jr_tensor_copy(pair.out, &out, err));
    jr_tensor_release(&in);
    jr_tensor_release(&out);
    return done;
}

static bool send_to_self(struct pair pair, struct jr_error *err)
{
    if (pair.out->count != pair.in->count)
        return jr_fail(err, "this rank sends itself %lld elements, and receives %lld",
                       pair.in->count, pair.out->count);
    return jr_tensors_alike(pair.out, pair.in, err) && jr_tensor_copy(pair.out, pair.in, err);
}

bool jr_comm_sendrecv(struct jr_comm *comm, const struct jr_tensor *out, jr_int source,
                      const struct jr_tensor *in, jr_int destination, struct jr_error *err)
{
    bool has_both = out != NULL && in != NULL;
    if (out == NULL && in == NULL)
        return jr_fail(err, "the input must be a tensor, but is nil");
    if (!jr_comm_check_rank(comm, source, has_both ? "source" : "peer", err) ||
        !jr_comm_check_rank(comm, destination, has_both ? "destination" : "peer", err))
        return false;
    struct pair pair = {out, in, (int)source, (int)destination};
    if (has_both && source == comm->rank && destination == comm->rank)
        return send_to_self(pair, err);
    if ((out != NULL && source == comm->rank) || (in != NULL && destination == comm->rank))
        return jr_fail(err, "rank %d can't be its own peer%s", comm->rank,
                       has_both ? " on one side only" : "");
    if (has_both && out->device != in->device)
        return jr_fail(err, "the output is on %s, and the input on %s", out->device->name,
                       in->device->name);
    const struct jr_device *device = (in != NULL ? in : out)->device;
    /* Without NCCL, GPU tensors travel as copies on the host. */
    if (!device->is_host && comm->nccl == NULL)
        return run_on_copies(comm, pair, jr_cpu_device(), err);
    if (has_both && jr_tensors_overlap(out, in))
        return run_on_copies(comm, pair, device, err);
    return run_directly(comm, pair, err);
}
