/* Between jobrun and jobrun-mpi-*.so, which is built against the site's mpi.h. */
#pragma once

#include <stdbool.h>

#include "tensor/combine_op.h"

#define JR_MPI_SYMBOL "jr_mpi_module_1"
#define JR_MPI_COLLECTIVES_SYMBOL "jr_mpi_collectives_1"

/* A function that fails returns a text, and otherwise NULL. */
struct jr_mpi_module {
    const char *(*start)(int *rank, int *size);
    /* Posts the transfer if `*request` is NULL, and sets that to NULL again once it is complete. */
    const char *(*advance)(void **request, bool is_send, void *data, int bytes, int peer, int tag);
    void (*finish)(void);
};

enum jr_mpi_kind {
    JR_MPI_ALLREDUCE,
    JR_MPI_REDUCE,
    JR_MPI_REDUCE_SCATTER,
    JR_MPI_BROADCAST,
    JR_MPI_ALLGATHER,
    JR_MPI_GATHER,
    JR_MPI_SCATTER,
    JR_MPI_ALLTOALL
};

enum jr_mpi_type { JR_MPI_FLOAT32, JR_MPI_FLOAT64, JR_MPI_INT32, JR_MPI_INT64 };

/* Reductions count elements, and the others bytes. */
struct jr_mpi_collective {
    enum jr_mpi_kind kind;
    void *out;
    const void *in; /* NULL for a call in place */
    int count, root;
    enum jr_mpi_type type;
    enum jr_combine_op op; /* an average is only added */
    struct {
        const int *counts, *offsets; /* for each member */
    } received, sent;
};

/* Optional, since a site may have built its module without it. */
struct jr_mpi_collectives {
    /* Collective. The members are those that pass true, in the order of their ranks. */
    const char *(*join)(bool is_member);
    /* As the module's. */
    const char *(*advance)(void **request, const struct jr_mpi_collective *call);
};
