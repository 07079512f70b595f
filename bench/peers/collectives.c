/* MPI's side of bench/collectives.py. Each argument is NAME:BYTES, and gets a line of seconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LANES 32
#define ROUNDS 3
#define SECONDS_PER_ROUND 0.01

enum kind {
    ALLREDUCE,
    BROADCAST,
    ALLGATHER,
    REDUCE_SCATTER,
    ALLTOALL,
    REDUCE,
    GATHER,
    SCATTER,
    SENDRECV,
    SEND,
    BARRIER
};
static const char *const names[] = {
    "allreduce:", "broadcast:", "allgather:", "reduce_scatter:", "alltoall:", "reduce:",
    "gather:",    "scatter:",   "sendrecv:",  "send:",           "barrier:"};
static int rank, ranks;

static void fill(float *data, int count, float value)
{
    for (int i = 0; i < count; i++)
        data[i] = value;
}

/* In doubles, as a tensor's sum is. */
static double mean(const float *data, int count)
{
    double sum = 0;
    int i = 0;
    if (count >= LANES) {
        double sums[LANES] = {0};
        for (; i + LANES <= count; i += LANES) {
            for (int lane = 0; lane < LANES; lane++)
                sums[lane] += data[i + lane];
        }
        for (int half = LANES / 2; half > 0; half /= 2) {
            for (int lane = 0; lane < half; lane++)
                sums[lane] += sums[lane + half];
        }
        sum = sums[0];
    }
    for (; i < count; i++)
        sum += data[i];
    return sum / count;
}

/* Returns the output's mean, per rank that added to it. */
static inline double step(enum kind kind, float *in, float *out, int count, float value)
{
    MPI_Comm world = MPI_COMM_WORLD;
    int piece = count / ranks;
    if (kind != BARRIER && ((kind != BROADCAST && kind != SCATTER) || rank == 0))
        fill(in, kind == ALLGATHER || kind == GATHER ? piece : count, value);
    switch (kind) {
    case ALLREDUCE:
        MPI_Allreduce(MPI_IN_PLACE, in, count, MPI_FLOAT, MPI_SUM, world);
        return mean(in, count) / ranks;
    case BROADCAST:
        MPI_Bcast(in, count, MPI_FLOAT, 0, world);
        return mean(in, count);
    case ALLGATHER:
        MPI_Allgather(in, piece, MPI_FLOAT, out, piece, MPI_FLOAT, world);
        return mean(out, count);
    case REDUCE_SCATTER:
        MPI_Reduce_scatter_block(in, out, piece, MPI_FLOAT, MPI_SUM, world);
        return mean(out, piece) / ranks;
    case ALLTOALL:
        MPI_Alltoall(in, piece, MPI_FLOAT, out, piece, MPI_FLOAT, world);
        return mean(out, count);
    case REDUCE:
        MPI_Reduce(rank == 0 ? MPI_IN_PLACE : in, in, count, MPI_FLOAT, MPI_SUM, 0, world);
        return rank == 0 ? mean(in, count) / ranks : value;
    case GATHER:
        MPI_Gather(in, piece, MPI_FLOAT, out, piece, MPI_FLOAT, 0, world);
        return rank == 0 ? mean(out, count) : value;
    case SCATTER:
        MPI_Scatter(in, piece, MPI_FLOAT, out, piece, MPI_FLOAT, 0, world);
        return mean(out, piece);
    case SENDRECV:
        MPI_Sendrecv(in, count, MPI_FLOAT, (rank + 1) % ranks, 0, out, count, MPI_FLOAT,
                     (rank + ranks - 1) % ranks, 0, world, MPI_STATUS_IGNORE);
        return mean(out, count);
    case SEND:
        if (rank % 2 == 0)
            MPI_Send(in, count, MPI_FLOAT, rank ^ 1, 0, world);
        MPI_Recv(out, count, MPI_FLOAT, rank ^ 1, 0, world, MPI_STATUS_IGNORE);
        if (rank % 2 == 1)
            MPI_Send(in, count, MPI_FLOAT, rank ^ 1, 0, world);
        return mean(out, count);
    default:
        MPI_Barrier(world);
        return value;
    }
}

static double measure(enum kind kind, float *in, float *out, int count)
{
    double best = 1e9;
    step(kind, in, out, count, 0);
    for (long repeats = 1, rounds = 0; rounds < ROUNDS;) {
        MPI_Barrier(MPI_COMM_WORLD);
        double spent = -MPI_Wtime();
        for (long i = 1; i <= repeats; i++) {
            if (step(kind, in, out, count, (float)(i & 7)) != (double)(i & 7))
                MPI_Abort(MPI_COMM_WORLD, 1);
        }
        spent += MPI_Wtime();
        MPI_Allreduce(MPI_IN_PLACE, &spent, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        if (rounds == 0 && spent < SECONDS_PER_ROUND) {
            repeats *= 2;
        } else {
            rounds++;
            best = spent / (double)repeats < best ? spent / (double)repeats : best;
        }
    }
    return best;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc == 1)
        step(ALLREDUCE, (float[1]){0}, NULL, 1, 1);
    for (int i = 1; i < argc; i++) {
        enum kind kind = ALLREDUCE;
        while (kind < BARRIER && strstr(argv[i], names[kind]) != argv[i])
            kind++;
        size_t bytes = strtoul(strchr(argv[i], ':') + 1, NULL, 10);
        float *in = aligned_alloc(64, bytes + 64);
        float *out = aligned_alloc(64, bytes + 64);
        double seconds = measure(kind, in, out, (int)(bytes / sizeof(float)));
        if (rank == 0)
            printf("%s %g\n", argv[i], seconds);
        free(in);
        free(out);
    }
    return MPI_Finalize();
}
