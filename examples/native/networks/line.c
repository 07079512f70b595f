/* Fits a line to points that are shared out among the ranks. From the folder above:
 *   cc -shared -fPIC -I../../include networks/line.c -o networks/line.so
 *   jobrun -n 2 line.yaml */
#include <jobrun.h>
#include <stdio.h>

#define POINTS 1000

static const char *train(const struct jobrun *job)
{
    double lr;
    int64_t steps;
    if (!job->number("lr", &lr) || !job->integer("steps", &steps))
        return job->error();
    struct jobrun_tensor *sums = job->zeros(1, (int64_t[]){3}, "float64", "cpu");
    if (sums == NULL)
        return job->error();

    double slope = 0, offset = 0, *sum = job->data(sums);
    bool ok = true, stop = false;
    for (int64_t step = 1; ok && !stop && step <= steps; step++) {
        sum[0] = sum[1] = sum[2] = 0;
        for (int i = job->rank; i < POINTS; i += job->world_size) {
            double x = 2.0 * i / POINTS - 1, miss = slope * x + offset - (3 * x + 1);
            sum[0] += miss * x, sum[1] += miss, sum[2] += miss * miss;
        }
        ok = job->allreduce(job->world, sums, JOBRUN_SUM) &&
             job->log_metric(step, "loss", sum[2] / POINTS) && job->should_stop(&stop);
        slope -= lr * sum[0] / POINTS;
        offset -= lr * sum[1] / POINTS;
    }
    printf("y = %.3f x + %.3f\n", slope, offset);
    job->release(sums);
    return ok ? NULL : job->error();
}

const struct jobrun_network jobrun_network = {
    JOBRUN_ABI,
    "lr: {type: number, default: 0.5, min: 0, help: the step size}\n"
    "steps: {type: integer, default: 100, min: 0}\n",
    train,
};
