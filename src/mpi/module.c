#include "mpi/module.h"

#include <mpi.h>
#include <stdlib.h>

static const char *explain(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    if (code == MPI_SUCCESS)
        return NULL;
    return MPI_Error_string(code, text, &length) == MPI_SUCCESS ? text : "an unknown error";
}

static const char *start(int *rank, int *size)
{
    int provided;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS)
        return "MPI_Init failed";
    int code = MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (code == MPI_SUCCESS)
        code = MPI_Comm_rank(MPI_COMM_WORLD, rank);
    if (code == MPI_SUCCESS)
        code = MPI_Comm_size(MPI_COMM_WORLD, size);
    return explain(code);
}

static const char *test(void **request, int code)
{
    int is_complete = 0;
    if (code == MPI_SUCCESS)
        code = MPI_Test(*request, &is_complete, MPI_STATUS_IGNORE);
    if (is_complete || code != MPI_SUCCESS) {
        free(*request);
        *request = NULL;
    }
    return explain(code);
}

static const char *advance(void **request, bool is_send, void *data, int bytes, int peer, int tag)
{
    int code = MPI_SUCCESS;
    if (*request == NULL) {
        *request = malloc(sizeof(MPI_Request));
        if (*request == NULL)
            return "out of memory";
        code = is_send ? MPI_Isend(data, bytes, MPI_BYTE, peer, tag, MPI_COMM_WORLD, *request)
                       : MPI_Irecv(data, bytes, MPI_BYTE, peer, tag, MPI_COMM_WORLD, *request);
    }
    return test(request, code);
}

static void finish(void)
{
    MPI_Finalize();
}

const struct jr_mpi_module jr_mpi_module_1 = {start, advance, finish};

static MPI_Comm members;

static const char *join(bool is_member)
{
    return explain(MPI_Comm_split(MPI_COMM_WORLD, is_member ? 0 : MPI_UNDEFINED, 0, &members));
}

static int begin_reduction(const struct jr_mpi_collective *call, MPI_Request *request)
{
    /* Only unsigned integers are sure to wrap. */
    bool compares = call->op == JR_MIN || call->op == JR_MAX;
    MPI_Datatype type =
        (MPI_Datatype[]){MPI_FLOAT, MPI_DOUBLE, compares ? MPI_INT32_T : MPI_UINT32_T,
                         compares ? MPI_INT64_T : MPI_UINT64_T}[call->type];
    MPI_Op op = (MPI_Op[]){[JR_SUM] = MPI_SUM,
                           [JR_PROD] = MPI_PROD,
                           [JR_MIN] = MPI_MIN,
                           [JR_MAX] = MPI_MAX,
                           [JR_AVG] = MPI_SUM}[call->op];
    if (call->kind == JR_MPI_ALLREDUCE)
        return MPI_Iallreduce(call->in, call->out, call->count, type, op, members, request);
    if (call->kind == JR_MPI_REDUCE_SCATTER)
        return MPI_Ireduce_scatter(call->in, call->out, call->received.counts, type, op, members,
                                   request);
    return MPI_Ireduce(call->in, call->out, call->count, type, op, call->root, members, request);
}

static int begin_collective(const struct jr_mpi_collective *call, MPI_Request *request)
{
    const int *received = call->received.counts, *received_at = call->received.offsets;
    const int *sent = call->sent.counts, *sent_at = call->sent.offsets;
    switch (call->kind) {
    case JR_MPI_BROADCAST:
        return MPI_Ibcast(call->out, call->count, MPI_BYTE, call->root, members, request);
    case JR_MPI_ALLGATHER:
        return MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, call->out, received, received_at,
                               MPI_BYTE, members, request);
    case JR_MPI_GATHER:
        return MPI_Igatherv(call->in, sent[call->root], MPI_BYTE, call->out, received, received_at,
                            MPI_BYTE, call->root, members, request);
    case JR_MPI_SCATTER:
        return MPI_Iscatterv(call->in, sent, sent_at, MPI_BYTE, call->out, received[call->root],
                             MPI_BYTE, call->root, members, request);
    case JR_MPI_ALLTOALL:
        return MPI_Ialltoallv(call->in, sent, sent_at, MPI_BYTE, call->out, received, received_at,
                              MPI_BYTE, members, request);
    default:
        return begin_reduction(call, request);
    }
}

static const char *advance_collective(void **request, const struct jr_mpi_collective *call)
{
    if (*request != NULL)
        return test(request, MPI_SUCCESS);
    *request = malloc(sizeof(MPI_Request));
    return *request != NULL ? test(request, begin_collective(call, *request)) : "out of memory";
}

const struct jr_mpi_collectives jr_mpi_collectives_1 = {join, advance_collective};
