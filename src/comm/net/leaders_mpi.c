/* The leaders' collectives, through MPI's nonblocking ones, which a site has tuned for its network.
 * MPI may crash on calls that differ, so the leaders agree first. */
#include <limits.h>
#include <math.h>
#include <sched.h>

#include "comm/net/job.h"
#include "mpi/module.h"
#include "os/clock.h"
#include "rank/self.h"
#include "rank/wait.h"

/* All leaders are there, and MPI moves data only while it is asked. */
#define EAGER_SECONDS 1.0
/* Among fewer, a ring is as short a path as any, and it needs no copies. */
#define LEAST_GROUPS 4

/* MPI lacks the 16-bit floats, lets NaN lose, and in some versions saturates sums of bytes. */
static bool keeps_arithmetic(const struct jr_call *call)
{
    if (call->dtype == JR_FLOAT32 || call->dtype == JR_FLOAT64)
        return call->op != JR_MIN && call->op != JR_MAX;
    return call->dtype == JR_INT32 || call->dtype == JR_INT64;
}

bool jr_mpi_leaders_suit(const struct jr_net_job *job)
{
    const struct jr_collective_kind *kind = &jr_collectives[job->call->collective];
    /* MPI's queue of collectives is out of step once one was abandoned. */
    if (!job->net->has_mpi_leaders || jr_self.round != JR_FIRST_ROUND)
        return false;
    if (job->net->groups < LEAST_GROUPS)
        return false;
    size_t bytes =
        job->piece_bytes * (kind->in_has_all || kind->out_has_all ? (size_t)job->comm->size : 1);
    size_t most_sent = bytes * (job->call->collective == JR_ALLTOALL ? job->net->largest_group : 1);
    return bytes * (size_t)job->net->groups > JR_NET_SMALL_BYTES && most_sent <= INT_MAX &&
           (!kind->has_op || keeps_arithmetic(job->call));
}

struct progress {
    struct jr_wait wait;
    struct jr_net_job *job;
    struct jr_mpi_collective call;
    void *request;
    bool is_over, has_failed;
};

static bool is_over(struct jr_wait *wait)
{
    struct progress *progress = (struct progress *)wait;
    if (!progress->is_over) {
        progress->has_failed =
            !jr_mpi_advance_collective(&progress->request, &progress->call, progress->job->err);
        progress->is_over = progress->has_failed || progress->request == NULL;
    }
    return progress->is_over;
}

/* MPI doesn't say whom it waits for. One that has ended may have done its part. */
static int next_absent(const struct jr_wait *wait, int from)
{
    const struct jr_net_job *job = ((const struct progress *)wait)->job;
    for (int group = 0; group < job->net->groups; group++) {
        int rank = jr_net_leader_of(job, group);
        if (rank >= from && rank != jr_self.rank && !jr_control_peer(jr_self.control, rank)->ended)
            return rank;
    }
    return JR_NO_RANK;
}

static void keep_asking(struct jr_wait *wait, double seconds)
{
    if (jr_clock() > jr_self.cell->waiting_since + EAGER_SECONDS) {
        jr_nap(fmin(seconds, 1e-4));
        return;
    }
    for (double end = jr_clock() + seconds; !is_over(wait) && jr_clock() < end;)
        sched_yield();
}

static bool run(struct jr_net_job *job, struct jr_mpi_collective call)
{
    static const enum jr_mpi_type types[JR_DTYPES] = {[JR_FLOAT32] = JR_MPI_FLOAT32,
                                                      [JR_FLOAT64] = JR_MPI_FLOAT64,
                                                      [JR_INT32] = JR_MPI_INT32,
                                                      [JR_INT64] = JR_MPI_INT64};
    call.type = types[job->call->dtype];
    call.op = job->call->op;
    if (!jr_leaders_agree(job))
        return false;
    job->has_exposed_scratch = true;
    struct progress progress = {{next_absent, is_over, .sleep = keep_asking}, job, .call = call};
    if (jr_wait(&progress.wait, job->err))
        return !progress.has_failed;
    jr_mpi_abandon_collective(progress.request);
    return false;
}

static bool reduce(struct jr_net_job *job, struct jr_span *data, int root)
{
    /* Open MPI takes its slowest algorithm for a reduction in place. */
    const void *own = data->data;
    *data = jr_net_scratch(job, job->piece_bytes);
    return data->data != NULL &&
           run(job,
               (struct jr_mpi_collective){root < 0 ? JR_MPI_ALLREDUCE : JR_MPI_REDUCE, data->data,
                                          own, (int)job->call->count, .root = root});
}

/* `rows` of a number for each group. */
static int *table(struct jr_net_job *job, size_t rows)
{
    return jr_net_scratch(job, rows * (size_t)job->net->groups * sizeof(int)).data;
}

static bool reduce_scatter(struct jr_net_job *job, struct jr_span *data)
{
    int *counts = table(job, 1);
    const void *all = data->data;
    *data = jr_net_scratch(job, job->piece_bytes * jr_net_group_size(job, job->net->group));
    for (int group = 0; counts != NULL && group < job->net->groups; group++)
        counts[group] = (int)(job->call->count * jr_net_group_size(job, group));
    return counts != NULL && data->data != NULL &&
           run(job, (struct jr_mpi_collective){JR_MPI_REDUCE_SCATTER, data->data, all,
                                               .received.counts = counts});
}

static bool allgather(struct jr_net_job *job, char *pieces)
{
    int *counts = table(job, 2);
    if (counts == NULL)
        return false;
    int *offsets = counts + job->net->groups;
    for (int group = 0; group < job->net->groups; group++) {
        counts[group] = (int)(job->piece_bytes * jr_net_group_size(job, group));
        offsets[group] = (int)job->piece_bytes * job->net->starts[group];
    }
    return run(job,
               (struct jr_mpi_collective){JR_MPI_ALLGATHER, pieces, .received = {counts, offsets}});
}

static bool broadcast(struct jr_net_job *job, char *data, int root)
{
    return run(job, (struct jr_mpi_collective){JR_MPI_BROADCAST, data,
                                               .count = (int)job->piece_bytes, .root = root});
}

static bool deliver(struct jr_net_job *job, char *received, char *sent,
                    const struct jr_share *shares)
{
    size_t groups = (size_t)job->net->groups;
    int *rows = table(job, 4);
    if (rows == NULL)
        return false;
    for (size_t group = 0; group < groups; group++) {
        rows[group] = (int)shares[group].received_bytes;
        rows[groups + group] = (int)shares[group].received_from;
        rows[2 * groups + group] = (int)shares[group].sent_bytes;
        rows[3 * groups + group] = (int)shares[group].sent_from;
    }
    enum jr_collective kind = job->call->collective;
    return run(job, (struct jr_mpi_collective){kind == JR_GATHER    ? JR_MPI_GATHER
                                               : kind == JR_SCATTER ? JR_MPI_SCATTER
                                                                    : JR_MPI_ALLTOALL,
                                               received, sent,
                                               .root = job->net->group_of[job->call->root],
                                               .received = {rows, rows + groups},
                                               .sent = {rows + 2 * groups, rows + 3 * groups}});
}

const struct jr_leaders jr_mpi_leaders = {true,      reduce,    reduce_scatter,
                                          allgather, broadcast, deliver};
