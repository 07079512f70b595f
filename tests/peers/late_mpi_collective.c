/* For LD_PRELOAD. MPI's rank 1 begins an MPI_Iallreduce only once there is a file named "failed".
 */
#include <mpi.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): each MPI has its own */
int MPI_Iallreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    while (rank == 1 && access("failed", F_OK) != 0)
        usleep(1000);
    return PMPI_Iallreduce(in, out, count, type, op, comm, request);
}
