/* Operations on tensors: each checks its arguments, prepares `out` (see jr_tensor_prepare) and
 * calls the device's kernel. Dimensions count from 0. */
#pragma once

#include "tensor/tensor.h"

/* ops_basic.c */

bool jr_tensor_unary(enum jr_unary_op op, struct jr_tensor *out, const struct jr_tensor *in,
                     struct jr_error *err);

/* `b` repeats to fill `a`'s shape; where it is NULL, `scalar` stands in. */
bool jr_tensor_binary(enum jr_binary_op op, struct jr_tensor *out, const struct jr_tensor *a,
                      const struct jr_tensor *b, struct jr_number scalar, struct jr_error *err);

/* Takes dimension `dim` away. Sums of integers, and argmax, are int64. */
bool jr_tensor_reduce(enum jr_reduce_op op, struct jr_tensor *out, const struct jr_tensor *in,
                      int dim, struct jr_error *err);

/* Over all elements. An argmax is in `integer`. */
bool jr_tensor_reduce_all(enum jr_reduce_op op, const struct jr_tensor *in,
                          struct jr_number *result, struct jr_error *err);

bool jr_tensor_gather_rows(struct jr_tensor *out, const struct jr_tensor *in,
                           const struct jr_tensor *indices, struct jr_error *err);

bool jr_tensor_randomise(const struct jr_tensor *tensor, jr_uint seed, bool is_normal,
                         double offset, double scale, struct jr_error *err);

/* 0 to count - 1 in the seed's order, as int64 on the CPU. */
bool jr_tensor_permutation(struct jr_tensor *out, jr_int count, jr_uint seed, struct jr_error *err);

/* Checks that operations share. */
bool jr_check_floating(const struct jr_tensor *tensor, struct jr_error *err);
bool jr_check_apart(const struct jr_tensor *out, const struct jr_tensor *in, struct jr_error *err);
bool jr_check_indices(const struct jr_tensor *indices, const char *what, const struct jr_tensor *in,
                      struct jr_error *err);

/* ops_training.c: for float32 and float64 */

struct jr_matmul_options {
    bool transpose_a, transpose_b, accumulate;
};

/* Either may be a batch of matrices. An `out` that is one matrix gets the batch's sum. */
bool jr_tensor_matmul(struct jr_tensor *out, const struct jr_tensor *a, const struct jr_tensor *b,
                      struct jr_matmul_options options, struct jr_error *err);

/* Each is {height, width}. */
struct jr_patch_options {
    jr_int kernel[2], stride[2], padding[2];
};

/* [N, C, H, W] to [N, C * kernel area, positions], and back, adding where patches overlap. */
bool jr_tensor_unfold(struct jr_tensor *out, const struct jr_tensor *images,
                      const struct jr_patch_options *options, struct jr_error *err);
bool jr_tensor_fold(struct jr_tensor *out, const struct jr_tensor *columns, const jr_int size[2],
                    const struct jr_patch_options *options, struct jr_error *err);

/* The mean loss over the rows, 0 for none, and its gradient. */
bool jr_tensor_cross_entropy(double *loss, struct jr_tensor *gradient,
                             const struct jr_tensor *logits, const struct jr_tensor *labels,
                             struct jr_error *err);

struct jr_adamw_options {
    double lr, beta1, beta2, epsilon, weight_decay;
    jr_int step; /* from 1 */
};

/* `tensors`: the parameter, its gradient, and the running mean and mean square. */
bool jr_tensor_adamw(const struct jr_tensor *const tensors[4],
                     const struct jr_adamw_options *options, struct jr_error *err);
