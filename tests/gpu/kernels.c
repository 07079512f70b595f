/* The GPU's own kernels, compiled for the CPU. */
#include "double.h"

long long double_thread, double_threads;

#define JR_KERNEL static void
#define JR_THREAD double_thread
#define JR_THREADS double_threads
#include "cuda/kernels.cu"

/* clang-format off */
#define KERNELS(X) \
    X(fill, fill, 1) X(convert, convert, 2) X(unary, unary, 2) X(binary, binary, 3) X(reduce, reduce, 2) \
    X(reduce_parts, reduce, 2) X(join_parts, reduce, 2) X(unfold, patches, 2) X(fold, patches, 2) \
    X(gather_rows, gather_rows, 3) X(cross_entropy, cross_entropy, 4) X(adamw, adamw, 4) X(random, random, 1)
#define CALLER(name, type, pointers) \
    static void run_##name(void *arguments, void *work) { jr_##name##_kernel(*(struct jr_##type *)arguments, work); }
#define ENTRY(name, type, pointers) {"jr_" #name "_kernel", run_##name, sizeof(struct jr_##type), pointers},

KERNELS(CALLER)
struct CUfunc_st double_kernels[] = {KERNELS(ENTRY){0}};
