#include "comm/nccl.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "comm/comm.h"
#include "cuda/gpu.h"
#include "os/clock.h"
#include "os/signals.h"
#include "rank/self.h"
#include "tensor/dtype.h"

static const ncclDataType_t types[JR_DTYPES] = {ncclFloat32, ncclFloat64, ncclFloat16, ncclBfloat16,
                                                ncclInt8,    ncclUint8,   ncclInt32,   ncclInt64};
static const ncclRedOp_t operations[] = {[JR_SUM] = ncclSum,
                                         [JR_PROD] = ncclProd,
                                         [JR_MIN] = ncclMin,
                                         [JR_MAX] = ncclMax,
                                         [JR_AVG] = ncclAvg};

/* A split is known to its parent's members by a bit of a word. Without one, it stays to the end. */
#define NO_SLOT (-1)

/* NCCL destroys a communicator only together with its other members, so they agree on that at the
 * parent's next split. Parents come before their children. */
struct communicator {
    ncclComm_t handle;
    ncclComm_t parent;
    int slot;
    bool is_dropped;
};

static struct jr_buffer communicators;
static bool are_aborted;

static size_t count_communicators(void)
{
    return communicators.length / sizeof(struct communicator);
}

static struct communicator *communicator_at(size_t index)
{
    return (struct communicator *)communicators.data + index;
}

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
    for (size_t i = 0; i < count_communicators(); i++) {
        ncclComm_t handle = communicator_at(i)->handle;
        ncclResult_t state = ncclSuccess;
        if (!check(jr_nccl.ncclCommGetAsyncError(handle, &state), "ncclCommGetAsyncError", err))
            return false;
        if (state != ncclInProgress && !check(state, "a collective", err))
            return false;
    }
    return true;
}

/* As one group: each abort waits for the device, which another communicator may hold up. */
static void abort_all(void)
{
    jr_watchdog_enter("ncclCommAbort");
    sigset_t before = jr_signals_hold();
    jr_nccl.ncclGroupStart();
    for (size_t i = count_communicators(); i-- > 0;)
        jr_nccl.ncclCommAbort(communicator_at(i)->handle);
    jr_nccl.ncclGroupEnd();
    jr_signals_release(&before);
    jr_watchdog_leave();
    communicators.length = 0;
    are_aborted = true;
}

bool jr_nccl_check_is_usable(struct jr_error *err)
{
    if (are_aborted)
        jr_self_note_failed_call();
    return !are_aborted || jr_fail(err, "NCCL can't be used after a call on it was abandoned");
}

static bool remember(struct jr_comm *comm, struct communicator made, struct jr_error *err)
{
    static const struct jr_gpu_collectives collectives = {is_healthy, abort_all};
    static uint64_t made_so_far;
    jr_gpu.collectives = &collectives;
    comm->nccl = made.handle;
    comm->nccl_number = ++made_so_far;
    return jr_buffer_append(&communicators, &made, sizeof made) || jr_fail(err, "out of memory");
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
    return complete(result, made, "ncclCommInitRank", err) &&
           remember(comm, (struct communicator){made, .slot = NO_SLOT}, err);
}

void jr_nccl_drop(const struct jr_comm *comm)
{
    for (size_t i = 0; i < count_communicators(); i++)
        communicator_at(i)->is_dropped |= communicator_at(i)->handle == comm->nccl;
}

static bool is_child(size_t index, ncclComm_t parent)
{
    return communicator_at(index)->parent == parent;
}

/* By this rank, itself or through one of its splits. */
static bool is_in_use(size_t index)
{
    bool is = !communicator_at(index)->is_dropped;
    for (size_t i = index + 1; i < count_communicators() && !is; i++)
        is = is_child(i, communicator_at(index)->handle) && is_in_use(i);
    return is;
}

/* With its splits. */
static bool destroy(size_t index, struct jr_error *err)
{
    ncclComm_t handle = communicator_at(index)->handle;
    for (size_t i = count_communicators() - 1; i > index; i--) {
        if (is_child(i, handle) && !destroy(i, err))
            return false;
    }
    communicators.length -= sizeof(struct communicator);
    memmove(communicator_at(index), communicator_at(index + 1),
            communicators.length - index * sizeof(struct communicator));
    jr_watchdog_enter("ncclCommDestroy");
    ncclResult_t result = jr_nccl.ncclCommDestroy(handle);
    jr_watchdog_leave();
    return result == ncclInProgress || check(result, "ncclCommDestroy", err);
}

/* Collective, and every member's stream is idle. Gives the slot for the next split. */
static bool destroy_unused_splits(struct jr_comm *parent, int *free_slot, struct jr_error *err)
{
    uint64_t in_use = 0;
    if (count_communicators() > 1)
        jr_gpu_collect_garbage();
    for (size_t i = 0; i < count_communicators(); i++) {
        if (is_child(i, parent->nccl) && communicator_at(i)->slot != NO_SLOT && is_in_use(i))
            in_use |= 1ULL << communicator_at(i)->slot;
    }
    uint64_t *all = calloc((size_t)parent->size, sizeof *all);
    struct jr_call call = {JR_ALLGATHER, JR_FOR_SPLIT, JR_INT64, .count = 1};
    bool done = all != NULL ? jr_comm_run_raw(parent, &call, all, &in_use, err)
                            : jr_fail(err, "out of memory");
    for (int member = 0; done && member < parent->size; member++)
        in_use |= all[member];
    free(all);
    for (size_t i = count_communicators(); done && i-- > 0;) {
        int slot = communicator_at(i)->slot;
        if (is_child(i, parent->nccl) && slot != NO_SLOT && (in_use >> slot & 1) == 0)
            done = destroy(i, err);
    }
    *free_slot = in_use == UINT64_MAX ? NO_SLOT : __builtin_ctzll(~in_use);
    return done;
}

bool jr_nccl_split(struct jr_comm *parent, struct jr_comm *child, int leader, struct jr_error *err)
{
    /* Static, since a nonblocking NCCL fills it in later. */
    static ncclComm_t made;
    made = NULL;
    int slot;
    if (!jr_gpu_wait(err) || !jr_nccl_check_is_usable(err) ||
        !destroy_unused_splits(parent, &slot, err) || !jr_gpu_make_room(err))
        return false;
    jr_watchdog_enter("ncclCommSplit");
    sigset_t before = jr_signals_hold();
    ncclResult_t result =
        jr_nccl.ncclCommSplit(parent->nccl, child != NULL ? leader : NCCL_SPLIT_NOCOLOR,
                              child != NULL ? child->rank : 0, &made, NULL);
    jr_signals_release(&before);
    /* A nonblocking split may report success, and go on in the parent and then in the child. */
    if (!complete(result == ncclSuccess ? ncclInProgress : result, parent->nccl, "ncclCommSplit",
                  err))
        return false;
    if (child == NULL)
        return true;
    jr_watchdog_enter("ncclCommSplit");
    return complete(ncclInProgress, made, "ncclCommSplit", err) &&
           remember(child, (struct communicator){made, parent->nccl, slot, false}, err);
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
    default:
        return deliver(comm, call, out, in);
    }
}

static ncclResult_t enqueue_pair(const struct jr_comm *comm, const struct jr_side *send,
                                 const struct jr_side *recv)
{
    ncclResult_t result = jr_nccl.ncclGroupStart();
    if (result == ncclSuccess && send != NULL && send->call.count > 0)
        result = jr_nccl.ncclSend(send->span.data, send->call.count, types[send->call.dtype],
                                  send->call.root, comm->nccl, jr_gpu.stream);
    if (result == ncclSuccess && recv != NULL && recv->call.count > 0)
        result = jr_nccl.ncclRecv(recv->span.data, recv->call.count, types[recv->call.dtype],
                                  recv->call.root, comm->nccl, jr_gpu.stream);
    ncclResult_t closed = jr_nccl.ncclGroupEnd();
    return result != ncclSuccess ? result : closed;
}

/* NCCL connects, allocates and starts threads at the first use of an algorithm or a peer. Which it
 * takes depends on the size. */
static bool is_first_of_its_kind(const struct jr_comm *comm, const struct jr_call *call)
{
    uint64_t kind = (uint64_t)call->root << 24 | (uint64_t)__builtin_clzll(call->count | 1) << 16 |
                    (uint64_t)call->dtype << 8 | call->collective;
    return call->count > 0 && jr_gpu_is_new(comm->nccl_number << 48 ^ kind);
}

struct nccl_call {
    const char *name;
    bool is_first;
    sigset_t signals;
};

static bool begin_call(struct nccl_call *call, struct jr_error *err)
{
    if (!jr_nccl_check_is_usable(err) || (call->is_first && !jr_gpu_make_room(err)) ||
        !jr_gpu_begin_work(call->name, err))
        return false;
    jr_gpu.awaits_peers = true;
    if (call->is_first)
        call->signals = jr_signals_hold();
    return true;
}

static bool end_call(const struct jr_comm *comm, const struct nccl_call *call, ncclResult_t result,
                     struct jr_error *err)
{
    if (call->is_first)
        jr_signals_release(&call->signals);
    return complete(result, comm->nccl, call->name, err);
}

bool jr_nccl_run(const struct jr_comm *comm, const struct jr_call *call, void *out, const void *in,
                 struct jr_error *err)
{
    if (call->count == 0)
        return true;
    struct nccl_call current;
    current.name = jr_collectives[call->collective].name;
    current.is_first = is_first_of_its_kind(comm, call);
    return begin_call(&current, err) && end_call(comm, &current, enqueue(comm, call, out, in), err);
}

bool jr_nccl_run_pair(const struct jr_comm *comm, const struct jr_side *send,
                      const struct jr_side *recv, struct jr_error *err)
{
    struct nccl_call current = {.name = recv == NULL ? "send" : send == NULL ? "recv" : "sendrecv"};
    current.is_first = send != NULL && is_first_of_its_kind(comm, &send->call);
    current.is_first |= recv != NULL && is_first_of_its_kind(comm, &recv->call);
    return begin_call(&current, err) &&
           end_call(comm, &current, enqueue_pair(comm, send, recv), err);
}

bool jr_nccl_is_started(void)
{
    return count_communicators() > 0;
}

bool jr_nccl_finish(struct jr_error *err)
{
    jr_gpu.collectives = NULL;
    while (count_communicators() > 0) {
        if (!destroy(count_communicators() - 1, err))
            return false;
    }
    return true;
}
