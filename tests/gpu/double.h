/* A strict stand-in for the NVIDIA driver, NCCL, cuBLAS and NVRTC, for tests only. It says nothing
 * about real hardware. Device addresses fault on the host, work waits until the stream is queried
 * twice or the host sleeps, and misuse aborts. The queue is bounded, and the libraries take memory
 * and start threads. These steer it: DOUBLE_GPUS, DOUBLE_MIB, DOUBLE_KERNEL_MS, DOUBLE_DRIVER (as
 * 12080), DOUBLE_ARCHITECTURE (as 70), DOUBLE_FAULT and DOUBLE_FAULT_RANK.
 */
#pragma once

#include <stdbool.h>

#include "cuda/abi.h"

#define PROTOTYPE(result, name, ...) result name(__VA_ARGS__);
JR_DRIVER_FUNCTIONS(PROTOTYPE)
JR_NCCL_FUNCTIONS(PROTOTYPE)
JR_CUBLAS_FUNCTIONS(PROTOTYPE)
JR_NVRTC_FUNCTIONS(PROTOTYPE)
JR_NVML_FUNCTIONS(PROTOTYPE)

#define REQUIRE(condition) ((condition) ? (void)0 : double_abort(__func__, #condition))
_Noreturn void double_abort(const char *function, const char *condition);

/* Whether this rank is to suffer that fault. */
bool double_has_fault(const char *name);

long double_setting(const char *name, long fallback);

/* Where the real library starts a thread, which would take any signal that isn't blocked. */
void double_start_thread(void);

/* A library's own share of the device, in 128ths; negative to give it back. False if it is full. */
bool double_take_memory(int parts);

/* The same for two MIG slices. */
int double_bus(CUdevice which);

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
