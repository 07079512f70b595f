/* Says whether it is lent an ncclComm_t. */
#include <jobrun.h>
#include <stdio.h>

static const char *train(const struct jobrun *job)
{
    puts(job->nccl(job->world) != NULL ? "lent" : job->error());
    return NULL;
}

const struct jobrun_network jobrun_network = {JOBRUN_ABI, NULL, train};
