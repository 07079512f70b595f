/* Each message between two ranks is a file in DOUBLE_DIR. A collective is a message from every rank
 * to every other, with the call in front. A send holds the stream until it is received, and the
 * first with a peer holds the host until that one connects. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "double.h"
#include "tensor/element.h"

#define MOST_RANKS 16

enum kind { ALLREDUCE, REDUCE, REDUCE_SCATTER, BROADCAST, ALLGATHER, SEND, RECV, MEETING };

/* What each member gives at a meeting. */
struct member {
    int color, key, pid, host, bus;
};

struct ncclComm {
    char name[96];
    int rank, size, splits;
    long sent[2][MOST_RANKS], received[2][MOST_RANKS];
    int unfinished_polls;
    ncclResult_t error;
    struct member members[MOST_RANKS];
    bool is_connected[2][MOST_RANKS];
    unsigned kinds_used;
    int memory_parts;
    _Atomic bool is_aborted;
};

struct call {
    long kind, count, type, op, root;
};

struct operation {
    struct call call;
    ncclComm_t comm;
    char *in, *out;
    bool has_sent, is_done;
    long number; /* of the message that it has sent */
};

struct group {
    int count;
    struct operation operations[2 * MOST_RANKS];
};

static int group_depth;
static struct group grouped;
static CUstream grouped_stream, last_stream;
static bool has_grouped_abort;

static enum jr_dtype dtype_of(long type)
{
    static const enum jr_dtype dtypes[] = {
        [ncclInt8] = JR_INT8,       [ncclUint8] = JR_UINT8,      [ncclInt32] = JR_INT32,
        [ncclInt64] = JR_INT64,     [ncclFloat16] = JR_FLOAT16,  [ncclFloat32] = JR_FLOAT32,
        [ncclFloat64] = JR_FLOAT64, [ncclBfloat16] = JR_BFLOAT16};
    return dtypes[type];
}

static size_t bytes_of(const struct call *call)
{
    return (size_t)call->count * (size_t)(const int[]){1, 1, 4, 4, 8, 8, 2, 4, 8, 2}[call->type];
}

static const char *path_of(ncclComm_t comm, bool is_pair, int from, int to, long number)
{
    static _Thread_local char path[4096];
    snprintf(path, sizeof path, "%s/%s-%d-%d-%d-%ld", getenv("DOUBLE_DIR"), comm->name, is_pair,
             from, to, number);
    return path;
}

static void post(ncclComm_t comm, int to, const struct call *call, const void *data, size_t bytes)
{
    char draft[4096];
    bool is_pair = call->kind == SEND;
    snprintf(draft, sizeof draft, "%s/draft-%d-%p", getenv("DOUBLE_DIR"), getpid(), (void *)draft);
    FILE *file = fopen(draft, "wb");
    REQUIRE(file != NULL && fwrite(call, sizeof *call, 1, file) == 1 &&
            fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
    REQUIRE(rename(draft, path_of(comm, is_pair, comm->rank, to, comm->sent[is_pair][to]++)) == 0);
}

static bool has_mail(ncclComm_t comm, bool is_pair, int from)
{
    return access(path_of(comm, is_pair, from, comm->rank, comm->received[is_pair][from]), F_OK) ==
           0;
}

/* Where NCCL could hang or give a wrong result, this only hangs. */
static bool take(ncclComm_t comm, int from, const struct call *expected, void *data, size_t bytes)
{
    bool is_pair = expected->kind == SEND;
    const char *path = path_of(comm, is_pair, from, comm->rank, comm->received[is_pair][from]++);
    struct call call;
    FILE *file = fopen(path, "rb");
    bool matches =
        fread(&call, sizeof call, 1, file) == 1 && memcmp(&call, expected, sizeof call) == 0;
    REQUIRE(!matches || fread(data, 1, bytes, file) == bytes);
    fclose(file);
    unlink(path);
    return matches;
}

static void combine(const struct operation *operation, const char *all)
{
    const struct call *call = &operation->call;
    enum jr_dtype dtype = dtype_of(call->type);
    int size = operation->comm->size;
    for (long i = 0; i < call->count; i++) {
        double real = 0;
        jr_uint whole = 0;
        for (int rank = 0; rank < size; rank++) {
            const char *piece = all + (size_t)rank * bytes_of(call);
            double x = jr_is_floating(dtype)
                           ? jr_load_real(piece, i, dtype) / (call->op == ncclAvg ? size : 1)
                           : 0;
            jr_int n = jr_is_floating(dtype) ? 0 : jr_load_integer(piece, i, dtype);
            if (rank == 0 || (call->op == ncclMin && (x < real || n < (jr_int)whole)) ||
                (call->op == ncclMax && (x > real || n > (jr_int)whole))) {
                real = x, whole = (jr_uint)n;
            } else if (call->op == ncclProd) {
                real *= x, whole *= (jr_uint)n;
            } else if (call->op == ncclSum || call->op == ncclAvg) {
                real += x, whole += (jr_uint)n;
            }
            /* Each partial result travels in the type itself. */
            if (jr_is_floating(dtype)) {
                double rounded;
                jr_store_real(&rounded, 0, dtype, real);
                real = jr_load_real(&rounded, 0, dtype);
            }
        }
        if (jr_is_floating(dtype)) {
            jr_store_real(operation->out, i, dtype, real);
            continue;
        }
        jr_store_integer(operation->out, i, dtype, (jr_int)whole);
        if (call->op == ncclAvg)
            jr_store_integer(operation->out, i, dtype,
                             jr_load_integer(operation->out, i, dtype) / size);
    }
}

static bool run_collective(void *arguments)
{
    struct operation *operation = arguments;
    const struct call *call = &operation->call;
    ncclComm_t comm = operation->comm;
    size_t bytes = bytes_of(call);
    if (comm->is_aborted)
        return true;
    if (call->kind != MEETING && double_has_fault("async"))
        comm->error = 6;
    if (call->kind != MEETING && (double_has_fault("async") || double_has_fault("hang")))
        return false;
    for (int to = 0; !operation->has_sent && to < comm->size; to++)
        post(comm, to, call,
             operation->in + (call->kind == REDUCE_SCATTER ? (size_t)to * bytes : 0), bytes);
    operation->has_sent = true;
    for (int from = 0; from < comm->size; from++) {
        if (!has_mail(comm, false, from))
            return false;
    }
    char *all = malloc((size_t)comm->size * bytes);
    bool matches = true;
    for (int from = 0; from < comm->size; from++)
        matches &= take(comm, from, call, all + (size_t)from * bytes, bytes);
    if (matches && call->kind == BROADCAST) {
        memcpy(operation->out, all + (size_t)call->root * bytes, bytes);
    } else if (matches && call->kind >= ALLGATHER) {
        memcpy(operation->out, all, (size_t)comm->size * bytes);
    } else if (matches && (call->kind != REDUCE || call->root == comm->rank)) {
        combine(operation, all);
    }
    free(all);
    return matches;
}

static bool run_pair(struct operation *operation)
{
    struct call call = {SEND, operation->call.count, operation->call.type, 0, 0};
    ncclComm_t comm = operation->comm;
    int peer = (int)operation->call.root;
    if (comm->is_aborted)
        return true;
    if (operation->call.kind == RECV)
        return has_mail(comm, true, peer) &&
               take(comm, peer, &call, operation->out, bytes_of(&call));
    if (!operation->has_sent) {
        operation->number = comm->sent[true][peer];
        post(comm, peer, &call, operation->in, bytes_of(&call));
    }
    operation->has_sent = true;
    return access(path_of(comm, true, comm->rank, peer, operation->number), F_OK) != 0;
}

static bool run_group(void *arguments)
{
    struct group *group = arguments;
    bool are_done = true;
    for (struct operation *one = group->operations; one < group->operations + group->count; one++) {
        one->is_done = one->is_done || run_pair(one);
        are_done &= one->is_done;
    }
    return are_done;
}

enum sign { WILL_SEND = -1, WILL_RECEIVE = -2, HAS_LEFT = -3 };

static void give_sign(ncclComm_t comm, int to, enum sign sign)
{
    fclose(fopen(path_of(comm, true, comm->rank, to, sign), "we"));
}

static bool has_sign(ncclComm_t comm, int from, enum sign sign)
{
    return access(path_of(comm, true, from, comm->rank, sign), F_OK) == 0;
}

static void connect_group(const struct group *group)
{
    for (int pass = 0; pass < 2; pass++) {
        for (const struct operation *one = group->operations;
             one < group->operations + group->count; one++) {
            bool sends = one->call.kind == SEND;
            int peer = (int)one->call.root;
            if (one->comm->is_connected[sends][peer])
                continue;
            double_start_thread();
            give_sign(one->comm, peer, sends ? WILL_SEND : WILL_RECEIVE);
            while (pass == 1 && !has_sign(one->comm, peer, sends ? WILL_RECEIVE : WILL_SEND))
                usleep(200);
            one->comm->is_connected[sends][peer] = pass == 1;
        }
    }
}

static bool take_memory(ncclComm_t comm, int parts)
{
    bool is_taken = double_take_memory(parts);
    comm->memory_parts += is_taken ? parts : 0;
    return is_taken;
}

static ncclResult_t returned(ncclComm_t comm)
{
    comm->unfinished_polls = double_has_fault("nonblocking") ? 2 : 0;
    return comm->unfinished_polls > 0 ? ncclInProgress : ncclSuccess;
}

static ncclResult_t enqueue(struct call call, const void *in, void *out, ncclComm_t comm,
                            CUstream stream)
{
    REQUIRE(comm->unfinished_polls == 0 && comm->size > 0 && !comm->is_aborted && call.count > 0 &&
            call.root >= 0 && call.root < comm->size);
    while (double_has_fault("blocked"))
        pause();
    /* Its buffers come at the first use of each algorithm. */
    if ((comm->kinds_used >> call.kind & 1) == 0 && !take_memory(comm, 1))
        return 1;
    comm->kinds_used |= 1U << call.kind;
    last_stream = stream;
    size_t bytes = bytes_of(&call);
    struct operation operation = {
        call, comm,
        in != NULL
            ? double_memory(in, bytes * (call.kind == REDUCE_SCATTER ? (size_t)comm->size : 1))
            : NULL,
        out != NULL ? double_memory(out, bytes * (call.kind == ALLGATHER ? (size_t)comm->size : 1))
                    : NULL};
    REQUIRE(group_depth > 0 ? call.kind >= SEND : call.kind < SEND || call.root != comm->rank);
    if (call.kind < SEND) {
        double_enqueue(stream, run_collective, &operation, sizeof operation);
        return returned(comm);
    }
    grouped.operations[grouped.count++] = operation;
    grouped_stream = stream;
    if (group_depth > 0)
        return ncclSuccess;
    ncclGroupStart();
    return ncclGroupEnd();
}

ncclResult_t ncclGroupStart(void)
{
    REQUIRE(group_depth++ == 0);
    return ncclSuccess;
}

/* An abort frees memory, which waits for the device, whichever communicator holds that up. */
static void finish_abort(void)
{
    while (last_stream != NULL && cuStreamQuery(last_stream) == CUDA_ERROR_NOT_READY)
        usleep(200);
}

ncclResult_t ncclGroupEnd(void)
{
    REQUIRE(--group_depth == 0);
    if (has_grouped_abort) {
        has_grouped_abort = false;
        double_start_thread();
        finish_abort();
    }
    if (grouped.count == 0)
        return ncclSuccess;
    connect_group(&grouped);
    double_enqueue(grouped_stream, run_group, &grouped, sizeof grouped);
    grouped.count = 0;
    return returned(grouped.operations[0].comm);
}

ncclResult_t ncclAllReduce(const void *in, void *out, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, CUstream stream)
{
    return enqueue((struct call){ALLREDUCE, (long)count, type, op, 0}, in, out, comm, stream);
}

ncclResult_t ncclReduce(const void *in, void *out, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, CUstream stream)
{
    return enqueue((struct call){REDUCE, (long)count, type, op, root}, in, out, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *in, void *out, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, CUstream stream)
{
    return enqueue((struct call){REDUCE_SCATTER, (long)count, type, op, 0}, in, out, comm, stream);
}

ncclResult_t ncclBroadcast(const void *in, void *out, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, CUstream stream)
{
    return enqueue((struct call){BROADCAST, (long)count, type, 0, root}, in, out, comm, stream);
}

ncclResult_t ncclAllGather(const void *in, void *out, size_t count, ncclDataType_t type,
                           ncclComm_t comm, CUstream stream)
{
    return enqueue((struct call){ALLGATHER, (long)count, type, 0, 0}, in, out, comm, stream);
}

ncclResult_t ncclSend(const void *in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      CUstream stream)
{
    return enqueue((struct call){SEND, (long)count, type, 0, peer}, in, NULL, comm, stream);
}

ncclResult_t ncclRecv(void *out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      CUstream stream)
{
    return enqueue((struct call){RECV, (long)count, type, 0, peer}, NULL, out, comm, stream);
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = double_has_fault("old") ? 21403 : double_has_fault("other version") ? 22105 : 22809;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == 6 ? "remote process exited or there was a network error"
                       : "unhandled system error";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    return "the double's own text";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    *id = (ncclUniqueId){{0}};
    snprintf(id->internal + 100, 28, "%d", getpid());
    return ncclSuccess;
}

/* Blocks until all have come. */
static void meet(ncclComm_t comm, int color, int key, struct member *all)
{
    struct member own = {color, key, getpid(), 0, double_bus(double_device())};
    for (const char *letter = getenv("NCCL_HOSTID"); letter != NULL && *letter != '\0'; letter++)
        own.host = own.host * 31 % 1000003 + *letter;
    struct operation operation = {
        {MEETING, sizeof own, ncclInt8, 0, 0}, comm, (char *)&own, (char *)all};
    double_start_thread();
    while (!run_collective(&operation))
        usleep(200);
}

ncclResult_t ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank)
{
    REQUIRE(size <= MOST_RANKS && kill((pid_t)strtol(id.internal + 100, NULL, 10), 0) == 0);
    while (double_has_fault("stuck init"))
        pause();
    if (double_has_fault("failed init"))
        return 2;
    ncclComm_t comm = *made = calloc(1, sizeof **made);
    *comm = (struct ncclComm){.rank = rank, .size = size};
    snprintf(comm->name, sizeof comm->name, "%.20s", id.internal + 100);
    meet(comm, 0, 0, comm->members);
    const struct member *own = &comm->members[rank];
    for (const struct member *other = comm->members; other < comm->members + size; other++) {
        if (other != own && other->host == own->host && other->bus == own->bus)
            return 5;
    }
    return take_memory(comm, 4) ? returned(comm) : 1;
}

ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *made,
                           ncclConfig_t *config)
{
    struct member all[MOST_RANKS] = {0};
    meet(parent, color, key, all);
    parent->splits++;
    *made = NULL;
    if (color == NCCL_SPLIT_NOCOLOR)
        return returned(parent);
    ncclComm_t comm = *made = calloc(1, sizeof **made);
    snprintf(comm->name, sizeof comm->name, "%.60s.%d.%d", parent->name, parent->splits, color);
    comm->rank = key;
    for (int other = 0; other < parent->size; other++) {
        if (all[other].color == color)
            comm->members[all[other].key] = all[other], comm->size++;
    }
    return take_memory(comm, 4) ? returned(parent) : 1;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    REQUIRE(comm->size > 0 && !comm->is_aborted);
    *state =
        comm->unfinished_polls > 0 && --comm->unfinished_polls > 0 ? ncclInProgress : comm->error;
    return double_has_fault("unanswered") ? (ncclResult_t)3 : ncclSuccess;
}

/* It waits for the other ranks of its host. */
ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    REQUIRE(comm->size > 0 && !comm->is_aborted && group_depth == 0);
    for (int other = 0; other < comm->size; other++)
        give_sign(comm, other, HAS_LEFT);
    for (int other = 0; other < comm->size; other++) {
        while (comm->members[other].host == comm->members[comm->rank].host &&
               !has_sign(comm, other, HAS_LEFT) && kill(comm->members[other].pid, 0) == 0)
            usleep(200);
    }
    double_take_memory(-comm->memory_parts);
    free(comm);
    return ncclSuccess;
}

/* Its work in the stream ends, with nothing done. */
ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    /* The stream may still name it, which this tells a leak checker. */
    static ncclComm_t volatile kept[1024];
    static int count;
    REQUIRE(gettid() == getpid() && !comm->is_aborted && count < 1024);
    comm->is_aborted = true;
    kept[count++] = comm;
    (void)kept;
    has_grouped_abort = group_depth > 0;
    if (!has_grouped_abort)
        finish_abort();
    return ncclSuccess;
}
