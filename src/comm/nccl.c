#include "comm/nccl.h"

#include <string.h>

#include "base/buffer.h"
#include "cuda/gpu.h"
#include "os/clock.h"
#include "os/signals.h"
#include "tensor/dtype.h"

static const ncclDataType_t types[JR_DTYPES] = {ncclFloat32, ncclFloat64, ncclFloat16, ncclBfloat16,
                                                ncclInt8,    ncclUint8,   ncclInt32,   ncclInt64};
static const ncclRedOp_t operations[] = {[JR_SUM] = ncclSum,
                                         [JR_PROD] = ncclProd,
                                         [JR_MIN] = ncclMin,
                                         [JR_MAX] = ncclMax,
                                         [JR_AVG] = ncclAvg};

/* Every ncclComm_t. Destroying one may wait for peers, so none goes before the rank ends. */
static struct jr_buffer communicators;

static bool check(ncclResult_t result, const char *what, struct jr_error *err)
{
    if (result == ncclSuccess)
        return true;
    const char *detail = jr_nccl.ncclGetLastError(NULL);
    return jr_fail(err, "NCCL failed in %s: %s%s%s", what, jr_nccl.ncclGetErrorString(result),
                   detail != NULL && *detail != '\0' ? ": " : "", detail != NULL ? detail : "");
}

/* With NCCL_COMM_BLOCKING=0 a call returns before it is over. */
static bool complete(ncclResult_t result, ncclComm_t communicator, const char *what,
                     struct jr_error *err)
{
    while (result == ncclInProgress) {
        ncclResult_t asked = jr_nccl.ncclCommGetAsyncError(communicator, &result);
        result = asked != ncclSuccess ? asked : result;
        if (result == ncclInProgress)
            jr_nap(20e-6);
    }
    jr_watchdog_leave();
    return check(result, what, err);
}

static bool is_healthy(struct jr_error *err)
{
    const ncclComm_t *all = (const ncclComm_t *)communicators.data;
    for (size_t i = 0; i < communicators.length / sizeof(ncclComm_t); i++) {
        ncclResult_t state = ncclSuccess;
        if (!check(jr_nccl.ncclCommGetAsyncError(all[i], &state), "ncclCommGetAsyncError", err))
            return false;
        if (state != ncclInProgress && !check(state, "a collective", err))
            return false;
    }
    return true;
}

static bool remember(struct jr_comm *comm, ncclComm_t communicator, struct jr_error *err)
{
    comm->nccl = communicator;
    jr_gpu.collectives_are_healthy = is_healthy;
    return jr_buffer_append(&communicators, &communicator, sizeof(ncclComm_t)) ||
           jr_fail(err, "out of memory");
}

bool jr_nccl_make_id(char id[JR_NCCL_ID_BYTES], struct jr_error *err)
{
    ncclUniqueId made = {{0}};
    sigset_t before = jr_signals_hold();
    ncclResult_t result = jr_nccl.ncclGetUniqueId(&made);
    jr_signals_release(&before);
    memcpy(id, made.internal, JR_NCCL_ID_BYTES);
    return check(result, "ncclGetUniqueId", err);
}

bool jr_nccl_join(struct jr_comm *comm, const char id[JR_NCCL_ID_BYTES], struct jr_error *err)
{
    ncclUniqueId given;
    ncclComm_t made = NULL;
    memcpy(given.internal, id, JR_NCCL_ID_BYTES);
    jr_watchdog_enter("ncclCommInitRank");
    sigset_t before = jr_signals_hold();
    ncclResult_t result = jr_nccl.ncclCommInitRank(&made, comm->size, given, comm->rank);
    jr_signals_release(&before);
    return complete(result, made, "ncclCommInitRank", err) && remember(comm, made, err);
}

bool jr_nccl_split(const struct jr_comm *parent, struct jr_comm *child, int leader,
                   struct jr_error *err)
{
    /* Static, since a nonblocking NCCL fills it in later. */
    static ncclComm_t made;
    made = NULL;
    if (!jr_gpu_wait(err))
        return false;
    jr_watchdog_enter("ncclCommSplit");
    ncclResult_t result =
        jr_nccl.ncclCommSplit(parent->nccl, child != NULL ? leader : NCCL_SPLIT_NOCOLOR,
                              child != NULL ? child->rank : 0, &made, NULL);
    /* A nonblocking split may report success, and go on in the parent and then in the child. */
    if (!complete(result == ncclSuccess ? ncclInProgress : result, parent->nccl, "ncclCommSplit",
                  err))
        return false;
    if (child == NULL)
        return true;
    jr_watchdog_enter("ncclCommSplit");
    return complete(ncclInProgress, made, "ncclCommSplit", err) && remember(child, made, err);
}

/* gather, scatter and alltoall, as sends and receives. The group is always closed. */
static ncclResult_t deliver(const struct jr_comm *comm, const struct jr_call *call, char *out,
                            const char *in)
{
    const struct jr_collective_kind *kind = &jr_collectives[call->collective];
    ncclDataType_t type = types[call->dtype];
    ncclResult_t result = jr_nccl.ncclGroupStart();
    for (int member = 0; member < comm->size && result == ncclSuccess; member++) {
        size_t offset = (size_t)member * call->count * jr_dtype_size(call->dtype);
        if (in != NULL && (kind->in_has_all || member == call->root))
            result = jr_nccl.ncclSend(in + (kind->in_has_all ? offset : 0), call->count, type,
                                      member, comm->nccl, jr_gpu.stream);
        if (result == ncclSuccess && out != NULL && (kind->out_has_all || member == call->root))
            result = jr_nccl.ncclRecv(out + (kind->out_has_all ? offset : 0), call->count, type,
                                      member, comm->nccl, jr_gpu.stream);
    }
    ncclResult_t closed = jr_nccl.ncclGroupEnd();
    return result != ncclSuccess ? result : closed;
}

static ncclResult_t enqueue(const struct jr_comm *comm, const struct jr_call *call, void *out,
                            const void *in)
{
    ncclDataType_t type = types[call->dtype];
    ncclRedOp_t op = operations[call->op];
    size_t count = call->count;
    switch (call->collective) {
    case JR_ALLREDUCE:
        return jr_nccl.ncclAllReduce(in, out, count, type, op, comm->nccl, jr_gpu.stream);
    case JR_BROADCAST:
        return jr_nccl.ncclBroadcast(in, out, count, type, call->root, comm->nccl, jr_gpu.stream);
    case JR_REDUCE:
        return jr_nccl.ncclReduce(in, out, count, type, op, call->root, comm->nccl, jr_gpu.stream);
    case JR_ALLGATHER:
        return jr_nccl.ncclAllGather(in, out, count, type, comm->nccl, jr_gpu.stream);
    case JR_REDUCE_SCATTER:
        return jr_nccl.ncclReduceScatter(in, out, count, type, op, comm->nccl, jr_gpu.stream);
    case JR_SEND:
        return jr_nccl.ncclSend(in, count, type, call->root, comm->nccl, jr_gpu.stream);
    case JR_RECV:
        return jr_nccl.ncclRecv(out, count, type, call->root, comm->nccl, jr_gpu.stream);
    default:
        return deliver(comm, call, out, in);
    }
}

bool jr_nccl_run(const struct jr_comm *comm, const struct jr_call *call, void *out, const void *in,
                 struct jr_error *err)
{
    if (call->count == 0)
        return true;
    const char *name = jr_collectives[call->collective].name;
    jr_gpu.has_work = jr_gpu.awaits_peers = true;
    jr_watchdog_enter(name);
    return complete(enqueue(comm, call, out, in), comm->nccl, name, err);
}

bool jr_nccl_finish(struct jr_error *err)
{
    jr_gpu.collectives_are_healthy = NULL;
    while (communicators.length > 0) {
        communicators.length -= sizeof(ncclComm_t);
        jr_watchdog_enter("ncclCommDestroy");
        ncclResult_t result =
            jr_nccl.ncclCommDestroy(*(ncclComm_t *)(communicators.data + communicators.length));
        jr_watchdog_leave();
        if (result != ncclInProgress && !check(result, "ncclCommDestroy", err))
            return false;
    }
    return true;
}
