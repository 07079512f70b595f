/* Column-major products, by the definition in cuBLAS's manual. */
#include "double.h"
#include "tensor/element.h"

static struct cublasContext {
    CUstream stream;
} the_handle;

struct matrices {
    const void *data;
    bool is_transposed;
    int leading;
    long long stride;
};

struct product {
    enum jr_dtype dtype;
    int m, n, k, batch;
    double alpha, beta;
    struct matrices a, b, c;
};

static jr_int place(const struct matrices *matrices, int index, jr_int row, jr_int column)
{
    return index * matrices->stride + (matrices->is_transposed ? column + row * matrices->leading
                                                               : row + column * matrices->leading);
}

static bool run_product(void *arguments)
{
    const struct product *p = arguments;
    for (int index = 0; index < p->batch; index++) {
        for (jr_int cell = 0; cell < (jr_int)p->m * p->n; cell++) {
            jr_int row = cell % p->m, column = cell / p->m, at = place(&p->c, index, row, column);
            double sum = 0;
            for (jr_int i = 0; i < p->k; i++)
                sum += jr_load_real(p->a.data, place(&p->a, index, row, i), p->dtype) *
                       jr_load_real(p->b.data, place(&p->b, index, i, column), p->dtype);
            jr_store_real((void *)p->c.data, at, p->dtype,
                          p->alpha * sum +
                              (p->beta != 0 ? p->beta * jr_load_real(p->c.data, at, p->dtype) : 0));
        }
    }
    return true;
}

static void locate(const struct product *p, struct matrices *matrices, int rows, int columns)
{
    REQUIRE(matrices->leading >= (matrices->is_transposed ? columns : rows));
    size_t count = (size_t)place(matrices, p->batch - 1, rows - 1, columns - 1) + 1;
    matrices->data = double_memory(matrices->data, count * (p->dtype == JR_FLOAT32 ? 4 : 8));
}

static cublasStatus_t enqueue(cublasHandle_t handle, struct product p)
{
    REQUIRE(p.batch == 1 || p.c.stride >= (long long)p.m * p.n);
    locate(&p, &p.a, p.m, p.k);
    locate(&p, &p.b, p.k, p.n);
    locate(&p, &p.c, p.m, p.n);
    double_enqueue(handle->stream, run_product, &p, sizeof p);
    return CUBLAS_STATUS_SUCCESS;
}

#define GEMM(name, type, dtype)                                                                    \
    cublasStatus_t name(cublasHandle_t handle, cublasOperation_t a_order,                          \
                        cublasOperation_t b_order, int m, int n, int k, const type *alpha,         \
                        const type *a, int lda, long long a_stride, const type *b, int ldb,        \
                        long long b_stride, const type *beta, type *c, int ldc, /* NOLINT */       \
                        long long c_stride, int batch)                                             \
    {                                                                                              \
        return enqueue(handle, (struct product){dtype,                                             \
                                                m,                                                 \
                                                n,                                                 \
                                                k,                                                 \
                                                batch,                                             \
                                                *alpha,                                            \
                                                *beta,                                             \
                                                {a, a_order == CUBLAS_OP_T, lda, a_stride},        \
                                                {b, b_order == CUBLAS_OP_T, ldb, b_stride},        \
                                                {c, false, ldc, c_stride}});                       \
    }
GEMM(cublasSgemmStridedBatched, float, JR_FLOAT32)
GEMM(cublasDgemmStridedBatched, double, JR_FLOAT64)

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle)
{
    REQUIRE(double_device() >= 0);
    double_start_thread();
    *handle = &the_handle;
    return double_take_memory(8) ? CUBLAS_STATUS_SUCCESS : 3;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream)
{
    handle->stream = stream;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return "failure";
}
