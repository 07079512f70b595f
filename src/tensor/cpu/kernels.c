/* The CPU's loops over tensor/arithmetic.h, compiled once for each instruction set. Each works on a
 * copy of its arguments, which the compiler can keep in registers and specialise. */
#include <string.h>

#include "tensor/arithmetic.h"
#include "tensor/cpu/blas.h"
#include "tensor/cpu/isa.h"
#include "tensor/cpu/patches.h"

JR_INLINE void fill_all(const struct jr_fill *args)
{
    for (jr_int i = 0; i < args->count; i++)
        jr_fill_at(args, i);
}

static bool fill(const struct jr_fill *given, struct jr_error *err)
{
    (void)err;
    struct jr_fill args = *given;
    JR_SPECIALISE_DTYPE(args.dtype, fill_all(&args))
    return true;
}

JR_INLINE void convert_all(struct jr_convert args)
{
    JR_VECTORISE
    for (jr_int i = 0; i < args.count; i++)
        jr_convert_at(&args, i);
}

JR_INLINE void convert_to_any(struct jr_convert args)
{
    JR_SPECIALISE_DTYPE(args.out_dtype, convert_all(args))
}

static bool convert(const struct jr_convert *given, struct jr_error *err)
{
    (void)err;
    struct jr_convert args = *given;
    JR_SPECIALISE_DTYPE(args.in_dtype, convert_to_any(args))
    return true;
}

static bool unary(const struct jr_unary *args, struct jr_error *err)
{
    (void)err;
    for (jr_int i = 0; i < args->count; i++)
        jr_unary_at(args, i);
    return true;
}

JR_INLINE void binary_pairwise(const struct jr_binary *args, jr_int first)
{
    bool floating = jr_is_floating(args->dtype);
    JR_VECTORISE
    for (jr_int j = 0; j < args->axis.length; j++) {
        jr_binary_at(args, first + j, floating ? jr_load_real(args->b, j, args->dtype) : 0,
                     floating ? 0 : jr_load_integer(args->b, j, args->dtype));
    }
}

JR_INLINE void binary_all(struct jr_binary args)
{
    struct jr_axis axis = args.axis;
    for (jr_int outer = 0; outer < axis.outer; outer++) {
        if (args.b != NULL && axis.inner == 1) {
            binary_pairwise(&args, outer * axis.length);
            continue;
        }
        for (jr_int j = 0; j < axis.length; j++) {
            struct jr_number b = jr_operand_at(&args, args.b != NULL ? j : -1);
            jr_int first = (outer * axis.length + j) * axis.inner;
            JR_VECTORISE
            for (jr_int i = first; i < first + axis.inner; i++)
                jr_binary_at(&args, i, b.real, b.integer);
        }
    }
}

JR_INLINE void binary_with_any_op(struct jr_binary args)
{
    switch (args.op) {
        JR_BRANCH(args.op, JR_ADD, binary_all(args));
        JR_BRANCH(args.op, JR_SUB, binary_all(args));
        JR_BRANCH(args.op, JR_MUL, binary_all(args));
        JR_BRANCH(args.op, JR_DIV, binary_all(args));
        JR_BRANCH(args.op, JR_MINIMUM, binary_all(args));
        JR_BRANCH(args.op, JR_MAXIMUM, binary_all(args));
        JR_BRANCH(args.op, JR_EQUAL, binary_all(args));
        JR_BRANCH(args.op, JR_WHERE_POSITIVE, binary_all(args));
    default:
        break;
    }
}

static bool binary(const struct jr_binary *given, struct jr_error *err)
{
    (void)err;
    struct jr_binary args = *given;
    JR_SPECIALISE_DTYPE(args.dtype, binary_with_any_op(args))
    return true;
}

JR_INLINE void reduce_all(struct jr_reduce args)
{
    for (jr_int outer = 0; outer < args.axis.outer; outer++) {
        /* The same call, but here the compiler knows that the elements are adjacent. */
        if (args.axis.inner == 1) {
            jr_reduce_at(&args, outer, 0);
            continue;
        }
        for (jr_int inner = 0; inner < args.axis.inner; inner++)
            jr_reduce_at(&args, outer, inner);
    }
}

static bool reduce(const struct jr_reduce *given, struct jr_error *err)
{
    (void)err;
    struct jr_reduce args = *given;
    JR_SPECIALISE_DTYPE(args.dtype, reduce_all(args))
    return true;
}

static bool gather_rows(const struct jr_gather_rows *args, struct jr_error *err)
{
    for (jr_int i = 0; i < args->count; i++) {
        jr_int row = args->indices[i];
        if (row < 0 || row >= args->rows)
            return jr_fail(err, JR_BAD_ROW, row, args->rows - 1);
        memcpy((char *)args->out + i * args->row_bytes,
               (const char *)args->in + row * args->row_bytes, (size_t)args->row_bytes);
    }
    return true;
}

static bool cross_entropy(const struct jr_cross_entropy *args, struct jr_error *err)
{
    for (jr_int row = 0; row < args->rows; row++) {
        jr_int label = args->labels[row];
        if (label < 0 || label >= args->classes)
            return jr_fail(err, JR_BAD_LABEL, label, args->classes - 1);
        jr_cross_entropy_at(args, row);
    }
    return true;
}

static bool adamw(const struct jr_adamw *given, struct jr_error *err)
{
    (void)err;
    struct jr_adamw args = *given;
    if (args.dtype == JR_FLOAT64) {
        for (jr_int i = 0; i < args.count; i++)
            jr_adamw_double_at(&args, i);
        return true;
    }
    JR_VECTORISE
    for (jr_int i = 0; i < args.count; i++)
        jr_adamw_float_at(&args, i);
    return true;
}

static bool fill_random(const struct jr_random *args, struct jr_error *err)
{
    (void)err;
    for (jr_int i = 0; i < args->count; i++)
        jr_random_at(args, i);
    return true;
}

const struct jr_kernels JR_FOR_ISA(jr_kernels_) = {
    .fill = fill,
    .convert = convert,
    .unary = unary,
    .binary = binary,
    .reduce = reduce,
    .unfold = jr_cpu_unfold,
    .fold = jr_cpu_fold,
    .gather_rows = gather_rows,
    .cross_entropy = cross_entropy,
    .adamw = adamw,
    .random = fill_random,
    .matmul = jr_cpu_matmul,
};
