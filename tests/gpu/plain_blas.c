/* Row-major products by their definition, for a machine without OpenBLAS. The GPU's are compared
 * with these. */
#define TRANSPOSED 112

#define GEMM(name, type)                                                                           \
    void name(int order, int a_order, int b_order, int m, int n, int k, type alpha, const type *a, \
              int lda, const type *b, int ldb, type beta, type *c, int ldc) /* NOLINT */           \
    {                                                                                              \
        (void)order;                                                                               \
        for (long row = 0; row < m; row++) {                                                       \
            for (long column = 0; column < n; column++) {                                          \
                double sum = 0;                                                                    \
                for (long i = 0; i < k; i++) {                                                     \
                    sum += (double)a[a_order == TRANSPOSED ? i * lda + row : row * lda + i] *      \
                           b[b_order == TRANSPOSED ? column * ldb + i : i * ldb + column];         \
                }                                                                                  \
                c[row * ldc + column] =                                                            \
                    (type)(alpha * sum + (beta != 0 ? beta * c[row * ldc + column] : 0));          \
            }                                                                                      \
        }                                                                                          \
    }

GEMM(cblas_sgemm, float)
GEMM(cblas_dgemm, double)
