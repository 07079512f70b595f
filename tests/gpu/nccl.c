/* Each message between two ranks is a file in DOUBLE_DIR. A collective is a message from every rank
 * to every other, with the call in front. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "double.h"
#include "tensor/element.h"

#define MOST_RANKS 16

enum kind { ALLREDUCE, REDUCE, REDUCE_SCATTER, BROADCAST, ALLGATHER, SEND, RECV, MEETING };

struct ncclComm {
    char name[96];
    int rank, size, splits;
    long sent[2][MOST_RANKS], received[2][MOST_RANKS];
    int unfinished_polls;
    ncclResult_t error;
};

struct call {
    long kind, count, type, op, root;
};

struct operation {
    struct call call;
    ncclComm_t comm;
    char *in, *out;
    bool has_sent;
};

static int group_depth;
static struct operation grouped[2 * MOST_RANKS];
static int grouped_count;
static CUstream grouped_stream;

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

static bool run_pair(void *arguments)
{
    struct operation *operation = arguments;
    struct call call = {SEND, operation->call.count, operation->call.type, 0, 0};
    int peer = (int)operation->call.root;
    if (operation->call.kind == RECV)
        return has_mail(operation->comm, true, peer) &&
               take(operation->comm, peer, &call, operation->out, bytes_of(&call));
    post(operation->comm, peer, &call, operation->in, bytes_of(&call));
    return true;
}

static ncclResult_t returned(ncclComm_t comm)
{
    comm->unfinished_polls = double_has_fault("nonblocking") ? 2 : 0;
    return comm->unfinished_polls > 0 ? ncclInProgress : ncclSuccess;
}

static ncclResult_t enqueue(struct call call, const void *in, void *out, ncclComm_t comm,
                            CUstream stream)
{
    REQUIRE(comm->unfinished_polls == 0 && comm->size > 0 && call.count > 0 && call.root >= 0 &&
            call.root < comm->size);
    while (double_has_fault("blocked"))
        pause();
    size_t bytes = bytes_of(&call);
    struct operation operation = {
        call, comm,
        in != NULL
            ? double_memory(in, bytes * (call.kind == REDUCE_SCATTER ? (size_t)comm->size : 1))
            : NULL,
        out != NULL ? double_memory(out, bytes * (call.kind == ALLGATHER ? (size_t)comm->size : 1))
                    : NULL,
        false};
    if (group_depth > 0) {
        REQUIRE(call.kind >= SEND);
        grouped[grouped_count++] = operation;
        grouped_stream = stream;
        return ncclSuccess;
    }
    REQUIRE(call.kind < SEND || call.root != comm->rank);
    double_enqueue(stream, call.kind >= SEND ? run_pair : run_collective, &operation,
                   sizeof operation);
    return returned(comm);
}

ncclResult_t ncclGroupStart(void)
{
    REQUIRE(group_depth++ == 0);
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    REQUIRE(--group_depth == 0 && grouped_count > 0);
    for (long kind = SEND; kind <= RECV; kind++) {
        for (int i = 0; i < grouped_count; i++) {
            if (grouped[i].call.kind == kind)
                double_enqueue(grouped_stream, run_pair, &grouped[i], sizeof grouped[i]);
        }
    }
    grouped_count = 0;
    return returned(grouped[0].comm);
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

/* Blocks until all have given their two numbers. */
static void meet(ncclComm_t comm, int first, int second, int all[][2])
{
    struct operation operation = {
        {MEETING, 2, ncclInt32, 0, 0}, comm, (char *)(int[]){first, second}, (char *)all, false};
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
    int all[MOST_RANKS][2];
    meet(comm, double_device(), 0, all);
    return returned(comm);
}

ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *made,
                           ncclConfig_t *config)
{
    int all[MOST_RANKS][2];
    meet(parent, color, key, all);
    parent->splits++;
    *made = color == NCCL_SPLIT_NOCOLOR ? NULL : calloc(1, sizeof **made);
    for (int other = 0; *made != NULL && other < parent->size; other++) {
        (*made)->size += all[other][0] == color;
        (*made)->rank += all[other][0] == color && all[other][1] < key;
        snprintf((*made)->name, sizeof parent->name, "%.60s.%d.%d", parent->name, parent->splits,
                 color);
    }
    return returned(parent);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    REQUIRE(comm->size > 0);
    *state =
        comm->unfinished_polls > 0 && --comm->unfinished_polls > 0 ? ncclInProgress : comm->error;
    return double_has_fault("unanswered") ? (ncclResult_t)3 : ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    REQUIRE(comm->size > 0 && group_depth == 0);
    free(comm);
    return ncclSuccess;
}
