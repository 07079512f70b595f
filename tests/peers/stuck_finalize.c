/* Preloaded, it makes certain what MPICH 4.0 over UCX's TCP does now and then. */
#include <unistd.h>

int MPI_Finalize(void);

int MPI_Finalize(void)
{
    for (;;)
        pause();
}
