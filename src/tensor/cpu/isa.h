/* The CPU's loops are compiled once for each instruction set, and one set is chosen at run time.
 * All give the same bits: none reorders or fuses arithmetic. */
#pragma once

#include "tensor/combine_op.h"
#include "tensor/device.h"

/* Reduces `count` elements across two or more inputs, in order, and writes them to every output. An
 * output may be one of the inputs. */
struct jr_combine {
    void *const *outputs;
    void *const *inputs;
    int output_count, input_count;
    size_t first, count;
    enum jr_dtype dtype;
    enum jr_combine_op op;
};

struct jr_isa {
    const char *name;
    const struct jr_kernels *kernels;
    void (*combine)(const struct jr_combine *args);
};

/* The best that the processor has; JOBRUN_SIMD may name a lower one. */
const struct jr_isa *jr_cpu_isa(void);

#define JR_DECLARE_ISA(name)                                                                       \
    extern const struct jr_kernels jr_kernels_##name;                                              \
    void jr_combine_##name(const struct jr_combine *args)
JR_DECLARE_ISA(baseline);
JR_DECLARE_ISA(avx2);
JR_DECLARE_ISA(avx512);

/* For the files that are compiled with JR_ISA set to one of those names. */
#define JR_JOIN_NOW(a, b) a##b
#define JR_JOIN(a, b) JR_JOIN_NOW(a, b)
#define JR_FOR_ISA(prefix) JR_JOIN(prefix, JR_ISA)

/* No iteration depends on another. */
#define JR_VECTORISE _Pragma("omp simd")

/* Runs `statement` in a branch of its own for each value of `field`, where the compiler knows it.
 */
#define JR_BRANCH(field, value, statement)                                                         \
    case value:                                                                                    \
        (field) = value;                                                                           \
        statement;                                                                                 \
        break
#define JR_SPECIALISE_DTYPE(field, statement)                                                      \
    switch (field) {                                                                               \
        JR_BRANCH(field, JR_FLOAT32, statement);                                                   \
        JR_BRANCH(field, JR_FLOAT64, statement);                                                   \
        JR_BRANCH(field, JR_FLOAT16, statement);                                                   \
        JR_BRANCH(field, JR_BFLOAT16, statement);                                                  \
        JR_BRANCH(field, JR_INT8, statement);                                                      \
        JR_BRANCH(field, JR_UINT8, statement);                                                     \
        JR_BRANCH(field, JR_INT32, statement);                                                     \
        JR_BRANCH(field, JR_INT64, statement);                                                     \
    default:                                                                                       \
        break;                                                                                     \
    }
