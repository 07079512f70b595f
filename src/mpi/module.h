/* Between jobrun and jobrun-mpi-*.so, which is built against the site's mpi.h. */
#pragma once

#include <stdbool.h>

#define JR_MPI_SYMBOL "jr_mpi_module_1"

/* A function that fails returns a text, and otherwise NULL. */
struct jr_mpi_module {
    const char *(*start)(int *rank, int *size);
    /* Posts the transfer if `*request` is NULL, and sets that to NULL again once it is complete. */
    const char *(*advance)(void **request, bool is_send, void *data, int bytes, int peer, int tag);
    void (*finish)(void);
};
