/* The arithmetic of each kernel, for one element or row. Devices add only the loops. */
#ifndef JR_ARITHMETIC_H
#define JR_ARITHMETIC_H

#include "tensor/kernel_args.h"

/* NaN wins a minimum or a maximum, so that it isn't hidden. */
#define JR_DEFINE_APPLY(name, type)                                                                \
    JR_INLINE type name(enum jr_binary_op op, type a, type b)                                      \
    {                                                                                              \
        switch (op) {                                                                              \
        case JR_ADD:                                                                               \
            return a + b;                                                                          \
        case JR_SUB:                                                                               \
            return a - b;                                                                          \
        case JR_MUL:                                                                               \
            return a * b;                                                                          \
        case JR_DIV:                                                                               \
            return a / b;                                                                          \
        case JR_MINIMUM:                                                                           \
            return ((a < b) | (a != a)) ? a : b;                                                   \
        case JR_MAXIMUM:                                                                           \
            return ((a > b) | (a != a)) ? a : b;                                                   \
        case JR_EQUAL:                                                                             \
            return a == b ? 1 : 0;                                                                 \
        default:                                                                                   \
            return b > 0 ? a : 0;                                                                  \
        }                                                                                          \
    }
JR_DEFINE_APPLY(jr_apply_float, float)
JR_DEFINE_APPLY(jr_apply_double, double)

/* Wraps on overflow. Division is refused before it gets here. */
JR_INLINE jr_int jr_apply_integer(enum jr_binary_op op, jr_int a, jr_int b)
{
    switch (op) {
    case JR_ADD:
        return (jr_int)((jr_uint)a + (jr_uint)b);
    case JR_SUB:
        return (jr_int)((jr_uint)a - (jr_uint)b);
    case JR_MUL:
        return (jr_int)((jr_uint)a * (jr_uint)b);
    case JR_MINIMUM:
        return a < b ? a : b;
    case JR_MAXIMUM:
        return a > b ? a : b;
    case JR_EQUAL:
        return a == b;
    default:
        return b > 0 ? a : 0;
    }
}

JR_INLINE void jr_fill_at(const struct jr_fill *args, jr_int i)
{
    if (jr_is_floating(args->dtype)) {
        jr_store_real(args->out, i, args->dtype, args->value.real);
    } else {
        jr_store_integer(args->out, i, args->dtype, args->value.integer);
    }
}

JR_INLINE void jr_convert_at(const struct jr_convert *args, jr_int i)
{
    if (jr_is_floating(args->in_dtype)) {
        jr_store_real(args->out, i, args->out_dtype, jr_load_real(args->in, i, args->in_dtype));
    } else {
        jr_store_integer(args->out, i, args->out_dtype,
                         jr_load_integer(args->in, i, args->in_dtype));
    }
}

JR_INLINE void jr_unary_at(const struct jr_unary *args, jr_int i)
{
    double x = jr_load_real(args->in, i, args->dtype);
    switch (args->op) {
    case JR_EXP:
        x = exp(x);
        break;
    case JR_LOG:
        x = log(x);
        break;
    case JR_SQRT:
        x = sqrt(x);
        break;
    case JR_TANH:
        x = tanh(x);
        break;
    default:
        x = fabs(x);
    }
    jr_store_real(args->out, i, args->dtype, x);
}

/* Element `j` of b; or the scalar, where `j` is negative. */
JR_INLINE struct jr_number jr_operand_at(const struct jr_binary *args, jr_int j)
{
    struct jr_number b = args->scalar;
    if (j >= 0 && jr_is_floating(args->dtype)) {
        b.real = jr_load_real(args->b, j, args->dtype);
    } else if (j >= 0) {
        b.integer = jr_load_integer(args->b, j, args->dtype);
    }
    return b;
}

JR_INLINE void jr_binary_at(const struct jr_binary *args, jr_int i, double real, jr_int integer)
{
    enum jr_dtype dtype = args->dtype;
    if (dtype == JR_FLOAT64) {
        jr_store_real(args->out, i, dtype,
                      jr_apply_double(args->op, jr_load_real(args->a, i, dtype), real));
    } else if (jr_is_floating(dtype)) {
        jr_store_float(args->out, i, dtype,
                       jr_apply_float(args->op, jr_load_float(args->a, i, dtype), (float)real));
    } else {
        jr_store_integer(args->out, i, dtype,
                         jr_apply_integer(args->op, jr_load_integer(args->a, i, dtype), integer));
    }
}

/* Interleaved partial sums: the order is fixed, and vector units can follow it. */
#define JR_SUM_LANES 32

JR_INLINE double jr_sum_reals(const void *data, jr_int first, jr_int step, jr_int length,
                              enum jr_dtype dtype)
{
    double sum = 0;
    jr_int at = 0;
    if (length >= JR_SUM_LANES) {
        double lanes[JR_SUM_LANES] = {0};
        for (; at + JR_SUM_LANES <= length; at += JR_SUM_LANES) {
            for (int lane = 0; lane < JR_SUM_LANES; lane++)
                lanes[lane] += jr_load_real(data, first + (at + lane) * step, dtype);
        }
        for (int lane = 0; lane < 8; lane++)
            lanes[lane] = (lanes[lane] + lanes[lane + 16]) + (lanes[lane + 8] + lanes[lane + 24]);
        sum = ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) +
              ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
    }
    for (; at < length; at++)
        sum += jr_load_real(data, first + at * step, dtype);
    return sum;
}

/* Whether element `i` beats element `best`. The earlier one wins a tie. */
JR_INLINE bool jr_beats(const struct jr_reduce *args, jr_int i, jr_int best)
{
    bool smallest = args->op == JR_REDUCE_MIN;
    if (!jr_is_floating(args->dtype)) {
        jr_int x = jr_load_integer(args->in, i, args->dtype);
        jr_int y = jr_load_integer(args->in, best, args->dtype);
        return smallest ? x < y : x > y;
    }
    double x = jr_load_real(args->in, i, args->dtype);
    double y = jr_load_real(args->in, best, args->dtype);
    return !isnan(y) && (isnan(x) || (smallest ? x < y : x > y));
}

/* Result `i` is the element at `index`, which is at `position` on the axis. */
JR_INLINE void jr_store_best(const struct jr_reduce *args, jr_int i, jr_int position, jr_int index)
{
    if (args->op == JR_REDUCE_ARGMAX) {
        ((jr_int *)args->out)[i] = position;
    } else if (jr_is_floating(args->dtype)) {
        ((double *)args->out)[i] = jr_load_real(args->in, index, args->dtype);
    } else {
        ((jr_int *)args->out)[i] = jr_load_integer(args->in, index, args->dtype);
    }
}

JR_INLINE void jr_reduce_at(const struct jr_reduce *args, jr_int outer, jr_int inner)
{
    jr_int step = args->axis.inner;
    jr_int length = args->axis.length;
    jr_int first = outer * length * step + inner;
    jr_int i = outer * step + inner;
    bool floating = jr_is_floating(args->dtype);
    if (args->op == JR_REDUCE_SUM && floating) {
        ((double *)args->out)[i] = jr_sum_reals(args->in, first, step, length, args->dtype);
    } else if (args->op == JR_REDUCE_SUM) {
        jr_int sum = 0;
        for (jr_int at = 0; at < length; at++)
            sum = jr_apply_integer(JR_ADD, sum,
                                   jr_load_integer(args->in, first + at * step, args->dtype));
        ((jr_int *)args->out)[i] = sum;
    } else {
        jr_int best = 0;
        for (jr_int at = 1; at < length; at++)
            best = jr_beats(args, first + at * step, first + best * step) ? at : best;
        jr_store_best(args, i, best, first + best * step);
    }
}

/* The pixel that tap `k` of the kernel covers at `position`, or -1 in the padding. */
JR_INLINE jr_int jr_window_pixel(const struct jr_window *window, jr_int k, jr_int position)
{
    jr_int pixel = position * window->stride - window->padding + k;
    return pixel >= 0 && pixel < window->size ? pixel : -1;
}

JR_INLINE void jr_cross_entropy_at(const struct jr_cross_entropy *args, jr_int row)
{
    jr_int first = row * args->classes;
    jr_int end = first + args->classes;
    jr_int right = first + args->labels[row];
    double top = jr_load_real(args->logits, first, args->dtype);
    for (jr_int i = first; i < end; i++)
        top = jr_apply_double(JR_MAXIMUM, top, jr_load_real(args->logits, i, args->dtype));
    double total = 0;
    for (jr_int i = first; i < end; i++)
        total += exp(jr_load_real(args->logits, i, args->dtype) - top);
    args->losses[row] = log(total) - (jr_load_real(args->logits, right, args->dtype) - top);
    for (jr_int i = first; i < end; i++) {
        double chance = exp(jr_load_real(args->logits, i, args->dtype) - top) / total;
        jr_store_real(args->gradient, i, args->dtype,
                      (chance - (i == right ? 1 : 0)) * args->scale);
    }
}

#define JR_DEFINE_ADAMW(name, type, root)                                                          \
    JR_INLINE void name(const struct jr_adamw *args, jr_int i)                                     \
    {                                                                                              \
        type gradient = ((const type *)args->gradient)[i];                                         \
        type mean = ((type *)args->mean)[i];                                                       \
        mean += (type)args->mean_rate * (gradient - mean);                                         \
        type square = (type)args->beta2 * ((type *)args->mean_square)[i] +                         \
                      (type)args->square_rate * gradient * gradient;                               \
        type change = (type)args->step_size * mean /                                               \
                      (root(square) / (type)args->correction + (type)args->epsilon);               \
        ((type *)args->mean)[i] = mean;                                                            \
        ((type *)args->mean_square)[i] = square;                                                   \
        ((type *)args->parameter)[i] = ((type *)args->parameter)[i] * (type)args->decay - change;  \
    }
JR_DEFINE_ADAMW(jr_adamw_float_at, float, sqrtf)
JR_DEFINE_ADAMW(jr_adamw_double_at, double, sqrt)

/* The finaliser of SplitMix64. */
JR_INLINE jr_uint jr_mix(jr_uint x)
{
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
}

/* Number `i` of a seed's sequence, without the ones before it: every device draws the same. */
JR_INLINE jr_uint jr_random_bits(jr_uint seed, jr_uint i)
{
    return jr_mix(jr_mix(seed) + (i + 1) * 0x9e3779b97f4a7c15ULL);
}

JR_INLINE double jr_random_unit(jr_uint seed, jr_uint i)
{
    return (double)(jr_random_bits(seed, i) >> 11) / 9007199254740992.0;
}

JR_INLINE void jr_random_at(const struct jr_random *args, jr_int i)
{
    double x = jr_random_unit(args->seed, 2 * (jr_uint)i);
    if (args->is_normal) {
        /* Box and Muller's transform. */
        x = sqrt(-2 * log(1 - x)) *
            cos(6.283185307179586 * jr_random_unit(args->seed, 2 * (jr_uint)i + 1));
    }
    jr_store_real(args->out, i, args->dtype, args->offset + args->scale * x);
}

#endif
