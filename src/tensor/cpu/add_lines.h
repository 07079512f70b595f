/* The common case of combine.c, sums and averages of floats, in one pass: each cache line is read
 * from every input, added in registers, and written to every output. The bits are the same. */
#pragma once

#include <string.h>

#include "base/numbers.h"
#include "tensor/cpu/isa.h"
#include "tensor/dtype.h"

#ifdef __F16C__
#include <immintrin.h>
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef unsigned words __attribute__((vector_size(VECTOR_BYTES)));

/* A vector of memory as float32; only a 16-bit type fills the second half. */
struct lanes {
    floats first, second;
};

JR_INLINE struct lanes load_lanes(const char *from, enum jr_dtype dtype)
{
    words bits;
    memcpy(&bits, from, sizeof bits);
    if (dtype == JR_BFLOAT16)
        return (struct lanes){(floats)(bits << 16), (floats)(bits & 0xffff0000U)};
#ifdef __F16C__
    if (dtype == JR_FLOAT16) {
        return (struct lanes){_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)),
                              _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from + 1))};
    }
#endif
    return (struct lanes){(floats)bits, {0}};
}

/* In each word's upper half. A NaN here has an empty lower half, so rounding leaves it one. */
JR_INLINE words round_to_bfloat16(floats values)
{
    words bits = (words)values;
    return bits + 0x7fffU + (bits >> 16 & 1U);
}

JR_INLINE words pack_lanes(struct lanes lanes, enum jr_dtype dtype)
{
    if (dtype == JR_BFLOAT16)
        return round_to_bfloat16(lanes.first) >> 16 |
               (round_to_bfloat16(lanes.second) & 0xffff0000U);
#ifdef __F16C__
    if (dtype == JR_FLOAT16) {
        return (words)_mm256_set_m128i(_mm256_cvtps_ph(lanes.second, _MM_FROUND_TO_NEAREST_INT),
                                       _mm256_cvtps_ph(lanes.first, _MM_FROUND_TO_NEAREST_INT));
    }
#endif
    return (words)lanes.first;
}

JR_INLINE struct lanes load_share(const char *from, enum jr_dtype dtype, bool averages, float share)
{
    struct lanes lanes = load_lanes(from, dtype);
    return averages ? (struct lanes){lanes.first * share, lanes.second * share} : lanes;
}

JR_INLINE size_t add_lines(struct jr_combine args, enum jr_dtype dtype, bool averages)
{
    enum { VECTORS = JR_CACHE_LINE / VECTOR_BYTES };
    size_t size = jr_dtype_size(dtype);
    size_t bytes = args.count * size / JR_CACHE_LINE * JR_CACHE_LINE;
    float share = (float)(1.0 / args.input_count);
    for (size_t at = args.first * size; at < args.first * size + bytes; at += JR_CACHE_LINE) {
        struct lanes sums[VECTORS];
        for (size_t v = 0; v < VECTORS; v++)
            sums[v] =
                load_share((char *)args.inputs[0] + at + v * VECTOR_BYTES, dtype, averages, share);
        for (int input = 1; input < args.input_count; input++) {
            for (size_t v = 0; v < VECTORS; v++) {
                struct lanes more = load_share((char *)args.inputs[input] + at + v * VECTOR_BYTES,
                                               dtype, averages, share);
                sums[v] = (struct lanes){sums[v].first + more.first, sums[v].second + more.second};
            }
        }
        words line[VECTORS];
        for (size_t v = 0; v < VECTORS; v++)
            line[v] = pack_lanes(sums[v], dtype);
        for (int output = 0; output < args.output_count; output++) {
            char *to = (char *)args.outputs[output] + at;
            for (size_t v = 0; v < VECTORS; v++)
                memcpy(to + v * VECTOR_BYTES, &line[v], VECTOR_BYTES);
        }
    }
    return bytes / size;
}

JR_INLINE size_t add_lines_of(const struct jr_combine *args, enum jr_dtype dtype)
{
    if (args->op == JR_AVG)
        return add_lines(*args, dtype, true);
    if (args->input_count != 2 || args->output_count != 2)
        return add_lines(*args, dtype, false);
    /* With two ranks the loops over them would cost as much as the sums. */
    void *inputs[] = {args->inputs[0], args->inputs[1]};
    void *outputs[] = {args->outputs[0], args->outputs[1]};
    return add_lines(
        (struct jr_combine){outputs, inputs, 2, 2, args->first, args->count, dtype, JR_SUM}, dtype,
        false);
}

/* Returns how many elements it has dealt with. */
static inline size_t add_whole_lines(const struct jr_combine *args)
{
    if (args->op != JR_SUM && args->op != JR_AVG)
        return 0;
#ifdef __F16C__
    if (args->dtype == JR_FLOAT16)
        return add_lines_of(args, JR_FLOAT16);
#endif
    return args->dtype == JR_FLOAT32    ? add_lines_of(args, JR_FLOAT32)
           : args->dtype == JR_BFLOAT16 ? add_lines_of(args, JR_BFLOAT16)
                                        : 0;
}
