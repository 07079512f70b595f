/* A strict stand-in for the NVIDIA driver, NCCL, cuBLAS and NVRTC, for tests only. It says nothing
 * about real hardware. Device addresses fault on the host, work waits until the stream is queried
 * twice or the host sleeps, and misuse aborts. DOUBLE_GPUS, DOUBLE_MIB, DOUBLE_FAULT and
 * DOUBLE_FAULT_RANK steer it.
 */
#pragma once

#include <stdbool.h>

#include "cuda/abi.h"

#define PROTOTYPE(result, name, ...) result name(__VA_ARGS__);
JR_DRIVER_FUNCTIONS(PROTOTYPE)
JR_NCCL_FUNCTIONS(PROTOTYPE)
JR_CUBLAS_FUNCTIONS(PROTOTYPE)
JR_NVRTC_FUNCTIONS(PROTOTYPE)

#define REQUIRE(condition) ((condition) ? (void)0 : double_abort(__func__, #condition))
_Noreturn void double_abort(const char *function, const char *condition);

/* Whether this rank is to suffer that fault. */
bool double_has_fault(const char *name);

/* The device of the current context, which must exist. */
int double_device(void);

/* The host's view of a range that must lie within one allocation. */
void *double_memory(const void *address, size_t bytes);

/* `work` is called with a copy of `arguments` until it returns true. */
void double_enqueue(CUstream stream, bool (*work)(void *arguments), const void *arguments,
                    size_t size);

/* kernels.c */
struct CUfunc_st {
    const char *name;
    void (*run)(void *arguments, void *workspace);
    size_t size;
    int pointers; /* at the start of its arguments */
};
extern struct CUfunc_st double_kernels[];
extern long long double_thread, double_threads;
