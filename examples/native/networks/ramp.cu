/* Fills a tensor with a kernel of its own, and sums it over the ranks. From the folder above:
 *   nvcc -shared -Xcompiler -fPIC -I../../include networks/ramp.cu -o networks/ramp.so
 *   jobrun line.yaml network=ramp */
#include <cstdio>
#include <jobrun.h>

__global__ void fill_ramp(float *data, int64_t count)
{
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        data[i] = (float)i;
}

static const char *sum_ramps(const jobrun *job, jobrun_tensor *ramp, jobrun_tensor *result,
                             int64_t count)
{
    fill_ramp<<<(unsigned)((count + 255) / 256), 256, 0, job->stream>>>((float *)job->data(ramp),
                                                                        count);
    cudaError_t launched = cudaGetLastError();
    if (launched != cudaSuccess)
        return cudaGetErrorString(launched);
    if (!job->allreduce(job->world, ramp, JOBRUN_SUM) || !job->copy(result, ramp))
        return job->error();
    printf("the last sum is %.0f\n", ((float *)job->data(result))[count - 1]);
    return nullptr;
}

static const char *train(const jobrun *job)
{
    int64_t count;
    if (job->cuda_device < 0)
        return "this network needs a GPU";
    if (!job->integer("count", &count))
        return job->error();
    jobrun_tensor *ramp = job->zeros(1, &count, "float32", job->device);
    jobrun_tensor *result = ramp != nullptr ? job->zeros(1, &count, "float32", "cpu") : nullptr;
    const char *problem = result != nullptr ? sum_ramps(job, ramp, result, count) : job->error();
    job->release(ramp);
    job->release(result);
    return problem;
}

const struct jobrun_network jobrun_network = {
    JOBRUN_ABI, "count: {type: integer, default: 1000, min: 1}", train};
