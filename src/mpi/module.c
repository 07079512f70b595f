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
    int is_complete = 0;
    if (code == MPI_SUCCESS)
        code = MPI_Test(*request, &is_complete, MPI_STATUS_IGNORE);
    if (is_complete || code != MPI_SUCCESS) {
        free(*request);
        *request = NULL;
    }
    return explain(code);
}

static void finish(void)
{
    MPI_Finalize();
}

const struct jr_mpi_module jr_mpi_module_1 = {start, advance, finish};
