/* A native network that times ncclAllReduce from plain C, as timing.lua does from Lua. */
#include <dlfcn.h>
#include <jobrun.h>
#include <stdio.h>
#include <time.h>

#include "cuda/abi.h"

#define ROUNDS 9
#define CALLS 20

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static const char *train(const struct jobrun *job)
{
    ncclResult_t (*allreduce)(const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t,
                              CUstream) =
        dlsym(dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD), "ncclAllReduce");
    ncclComm_t comm = job->nccl(job->world);
    int64_t most;
    if (allreduce == NULL || comm == NULL || !job->integer("max_bytes", &most))
        return "this needs NCCL, and max_bytes";
    for (int64_t count = 4; count * 4 <= most; count *= 16) {
        struct jobrun_tensor *tensor = job->zeros(1, &count, "float32", job->device);
        if (tensor == NULL)
            return job->error();
        void *data = job->data(tensor);
        for (int round = 0; round < ROUNDS; round++) {
            bool done = job->barrier(job->world);
            double began = now();
            for (int call = 0; call < CALLS; call++)
                done &= allreduce(data, data, (size_t)count, ncclFloat32, ncclSum, comm,
                                  job->stream) == ncclSuccess;
            double queued = now();
            if (!done || !job->barrier(job->world))
                return "an allreduce failed";
            printf("C %lld %g %g\n", (long long)count * 4, (queued - began) / CALLS,
                   (now() - began) / CALLS);
        }
        job->release(tensor);
    }
    return NULL;
}

const struct jobrun_network jobrun_network = {JOBRUN_ABI, NULL, train};
