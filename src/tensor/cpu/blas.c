#include "tensor/cpu/blas.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "os/signals.h"

enum { ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 };

static void (*sgemm)(int, int, int, int, int, int, float, const float *, int, const float *, int,
                     float, float *, int);
static void (*dgemm)(int, int, int, int, int, int, double, const double *, int, const double *, int,
                     double, double *, int);
static int threads = 1;

void jr_blas_set_threads(int count)
{
    threads = count > 1 ? count : 1;
}

/* OpenBLAS starts its threads as it loads: it must know their number by then, and they must not
 * take the rank's signals. */
static void *open_library(const char *name)
{
    bool is_ours = getenv("OPENBLAS_NUM_THREADS") == NULL && getenv("OMP_NUM_THREADS") == NULL;
    if (is_ours) {
        char count[16];
        snprintf(count, sizeof count, "%d", threads);
        setenv("OMP_NUM_THREADS", count, 1);
    }
    sigset_t before = jr_signals_hold();
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    jr_signals_release(&before);
    if (is_ours)
        unsetenv("OMP_NUM_THREADS");
    return library;
}

static bool load(struct jr_error *err)
{
    const char *name = getenv("JOBRUN_BLAS");
    void *library = open_library(name != NULL && *name != '\0' ? name : "libopenblas.so.0");
    if (library == NULL || (*(void **)&dgemm = dlsym(library, "cblas_dgemm")) == NULL ||
        (*(void **)&sgemm = dlsym(library, "cblas_sgemm")) == NULL) {
        return jr_fail(err,
                       "cannot load OpenBLAS (%s); install it (Debian: libopenblas0), or give its "
                       "path in JOBRUN_BLAS",
                       dlerror());
    }
    return true;
}

bool jr_cpu_matmul(const struct jr_matmul *args, struct jr_error *err)
{
    if (sgemm == NULL && !load(err))
        return false;
    int a_order = args->transpose_a ? TRANSPOSED : AS_IS;
    int b_order = args->transpose_b ? TRANSPOSED : AS_IS;
    int a_row = args->transpose_a ? args->m : args->k;
    int b_row = args->transpose_b ? args->k : args->n;
    for (jr_int i = 0; i < args->batch; i++) {
        float kept = args->accumulate || (i > 0 && args->out_step == 0) ? 1 : 0;
        jr_int a = i * args->a_step;
        jr_int b = i * args->b_step;
        jr_int out = i * args->out_step;
        if (args->dtype == JR_FLOAT32) {
            sgemm(ROW_MAJOR, a_order, b_order, args->m, args->n, args->k, 1,
                  (const float *)args->a + a, a_row, (const float *)args->b + b, b_row, kept,
                  (float *)args->out + out, args->n);
        } else {
            dgemm(ROW_MAJOR, a_order, b_order, args->m, args->n, args->k, 1,
                  (const double *)args->a + a, a_row, (const double *)args->b + b, b_row, kept,
                  (double *)args->out + out, args->n);
        }
    }
    return true;
}
