/* Counts in a shared tensor and in each rank's own, and goes on from its checkpoints. */
#include <jobrun.h>
#include <stdio.h>

static const char *count(const struct jobrun *job, struct jobrun_tensor *total,
                         struct jobrun_tensor *mine)
{
    const struct jobrun_entry shared[] = {{"model.total", total}, {0}};
    const struct jobrun_entry own[] = {{"mine", mine}, {0}};
    int64_t step, steps;
    bool has_own;
    const char *start = job->text("start");
    if (!job->integer("steps", &steps) || !job->load_latest(&step, shared, own, &has_own) ||
        (step < 0 && start != NULL && !job->read_checkpoint(start, shared)))
        return job->error();
    printf("resumed %d at %d, own %d:", job->resumed, (int)step, has_own);
    for (const char *const *word = job->args; *word != NULL; word++)
        printf(" <%s>", *word);
    float *sum = job->data(total), *part = job->data(mine);
    for (step = step < 0 ? 1 : step + 1; step <= steps; step++) {
        sum[1] += 1;
        *part += (float)job->rank;
        if (!job->save_step(step, shared, own))
            return job->error();
    }
    printf(" %g %g\n", sum[1], *part);
    return job->rank != 0 || job->write_checkpoint("out/final.safetensors", shared) ? NULL
                                                                                    : job->error();
}

static const char *train(const struct jobrun *job)
{
    struct jobrun_tensor *total = job->zeros(1, (int64_t[]){2}, "float32", "cpu");
    struct jobrun_tensor *mine = job->zeros(1, (int64_t[]){1}, "float32", "cpu");
    const char *problem = count(job, total, mine);
    job->release(total);
    job->release(mine);
    return problem;
}

const struct jobrun_network jobrun_network = {
    JOBRUN_ABI, "steps: {type: integer, default: 3}\nstart: {type: file, optional: true}", train};
