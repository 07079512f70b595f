/* What each kernel is given. Everything is checked beforehand, and pointers are the device's. An
 * output is either one of the inputs or apart from all of them. */
#ifndef JR_KERNEL_ARGS_H
#define JR_KERNEL_ARGS_H

#include "tensor/element.h"

/* Floating types read `real`, and integer types `integer`. */
struct jr_number {
    double real;
    jr_int integer;
};

/* A tensor seen around one dimension, or one run of them. */
struct jr_axis {
    jr_int outer, length, inner;
};

struct jr_fill {
    void *out;
    jr_int count;
    struct jr_number value;
    enum jr_dtype dtype;
};

struct jr_convert {
    void *out;
    const void *in;
    jr_int count;
    enum jr_dtype out_dtype, in_dtype;
};

enum jr_unary_op { JR_EXP, JR_LOG, JR_SQRT, JR_TANH, JR_ABS, JR_UNARY_OPS };

struct jr_unary {
    void *out;
    const void *in;
    jr_int count;
    enum jr_dtype dtype;
    enum jr_unary_op op;
};

enum jr_binary_op {
    JR_ADD,
    JR_SUB,
    JR_MUL,
    JR_DIV,
    JR_MINIMUM,
    JR_MAXIMUM,
    JR_EQUAL,
    JR_WHERE_POSITIVE,
    JR_BINARY_OPS
};

/* `b` has axis.length elements and repeats along the rest; where it is NULL, `scalar` stands in. */
struct jr_binary {
    void *out;
    const void *a, *b;
    struct jr_number scalar;
    struct jr_axis axis;
    enum jr_dtype dtype;
    enum jr_binary_op op;
};

enum jr_reduce_op { JR_REDUCE_SUM, JR_REDUCE_MIN, JR_REDUCE_MAX, JR_REDUCE_ARGMAX };

/* `out` has outer * inner elements: int64 for argmax and for integer types, else float64. */
struct jr_reduce {
    void *out;
    const void *in;
    struct jr_axis axis;
    enum jr_dtype dtype;
    enum jr_reduce_op op;
};

/* Along one direction of an image. */
struct jr_window {
    jr_int size, kernel, stride, padding, positions;
};

/* Images are [planes, height, width]; columns are [planes, kernel area, positions]. */
struct jr_patches {
    void *images, *columns;
    jr_int planes;
    struct jr_window down, across;
    enum jr_dtype dtype;
};

struct jr_gather_rows {
    void *out;
    const void *in;
    const jr_int *indices;
    jr_int count, rows, row_bytes;
};

struct jr_cross_entropy {
    double *losses;
    void *gradient;
    const void *logits;
    const jr_int *labels;
    jr_int rows, classes;
    double scale;
    enum jr_dtype dtype;
};

/* The scalar factors of one step, worked out in double as PyTorch does. */
struct jr_adamw {
    void *parameter, *mean, *mean_square;
    const void *gradient;
    jr_int count;
    double decay, mean_rate, beta2, square_rate, step_size, correction, epsilon;
    enum jr_dtype dtype;
};

/* offset + scale * x, where x is standard normal, or uniform from 0 to 1. */
struct jr_random {
    void *out;
    jr_int count;
    jr_uint seed;
    double offset, scale;
    enum jr_dtype dtype;
    bool is_normal;
};

/* Row-major out[i] = a[i] b[i] for each i of the batch, with out [m, n] and k between. Steps count
 * elements, and 0 shares one matrix: a shared `out` gets the sum. No size is 0. */
struct jr_matmul {
    void *out;
    const void *a, *b;
    jr_int batch, out_step, a_step, b_step;
    int m, n, k;
    enum jr_dtype dtype;
    bool transpose_a, transpose_b, accumulate;
};

#endif
