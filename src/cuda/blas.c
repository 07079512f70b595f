/* Matrix products through cuBLAS. It is column-major, so it is asked for the transposed product. */
#include "cuda/gpu.h"
#include "os/signals.h"

static cublasHandle_t handle;

static bool check(cublasStatus_t status, struct jr_error *err)
{
    return status == CUBLAS_STATUS_SUCCESS ||
           jr_fail(err, "cuBLAS failed: %s", jr_cublas.cublasGetStatusString(status));
}

static bool start(struct jr_error *err)
{
    cublasHandle_t made;
    if (!jr_cuda_need(JR_CUBLAS, err))
        return false;
    sigset_t before = jr_signals_hold();
    cublasStatus_t status = jr_cublas.cublasCreate_v2(&made);
    jr_signals_release(&before);
    if (!check(status, err) || !check(jr_cublas.cublasSetStream_v2(made, jr_gpu.stream), err))
        return false;
    handle = made;
    return true;
}

static cublasStatus_t multiply(const struct jr_matmul *args, jr_int first, int count, bool adds)
{
    cublasOperation_t a_order = args->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasOperation_t b_order = args->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    int a_row = args->transpose_a ? args->m : args->k;
    int b_row = args->transpose_b ? args->k : args->n;
#define MULTIPLY(function, type)                                                                   \
    jr_cublas.function(handle, b_order, a_order, args->n, args->m, args->k, &(type){1},            \
                       (const type *)args->b + first * args->b_step, b_row, args->b_step,          \
                       (const type *)args->a + first * args->a_step, a_row, args->a_step,          \
                       &(type){adds}, (type *)args->out + first * args->out_step, args->n,         \
                       (long long)args->m * args->n, count)
    return args->dtype == JR_FLOAT32 ? MULTIPLY(cublasSgemmStridedBatched, float)
                                     : MULTIPLY(cublasDgemmStridedBatched, double);
}

bool jr_gpu_matmul(const struct jr_matmul *args, struct jr_error *err)
{
    /* A new shape may bring in new code, and loading that may wait for the device. */
    uint64_t shape = ~((uint64_t)args->m << 42 ^ (uint64_t)args->n << 21 ^ (uint64_t)args->k);
    if ((jr_gpu_is_new(shape) || handle == NULL) &&
        !((!jr_gpu.awaits_peers || jr_gpu_wait(err)) && jr_gpu_make_room(err)))
        return false;
    if (handle == NULL && !start(err))
        return false;
    /* Products that add up in one matrix go one by one. */
    jr_int at_once = args->out_step == 0 ? 1 : 65535;
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    for (jr_int first = 0; first < args->batch && status == CUBLAS_STATUS_SUCCESS;
         first += at_once) {
        jr_int left = args->batch - first;
        if (!jr_gpu_begin_work("cuBLAS", err))
            return false;
        status = multiply(args, first, (int)(left < at_once ? left : at_once),
                          args->accumulate || (first > 0 && args->out_step == 0));
        jr_watchdog_leave();
    }
    return check(status, err);
}
