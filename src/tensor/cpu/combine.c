/* The arithmetic of the reducing collectives, compiled once for each instruction set. Averages
 * follow NCCL: floats are scaled and then added; integers are added, wrapping, and divided toward
 * zero. */
#include <string.h>

#include "base/numbers.h"
#include "tensor/arithmetic.h"
#include "tensor/cpu/add_lines.h"
#include "tensor/cpu/isa.h"
#include "tensor/dtype.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

/* Elements at a time: the running result stays in the first-level cache. */
#define BLOCK 1024

union block {
    _Alignas(JR_CACHE_LINE) float floats[BLOCK];
    double doubles[BLOCK];
    unsigned short halves[BLOCK];
};

static void widen(float *to, const unsigned short *from, jr_int count, enum jr_dtype dtype)
{
    jr_int i = 0;
    if (dtype == JR_BFLOAT16) {
        for (; i < count; i++)
            to[i] = jr_from_bfloat16(from[i]);
    }
#ifdef __F16C__
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from + i))));
#endif
    for (; i < count; i++)
        to[i] = jr_from_float16(from[i]);
}

static void narrow(unsigned short *to, const float *from, jr_int count, enum jr_dtype dtype)
{
    jr_int i = 0;
    if (dtype == JR_BFLOAT16) {
        for (; i < count; i++)
            to[i] = jr_to_bfloat16(from[i]);
    }
#ifdef __F16C__
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((__m128i *)(to + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
#endif
    for (; i < count; i++)
        to[i] = jr_to_float16(from[i]);
}

/* out = a * a_scale + b * b_scale for an average of floats, else a `op` b. */
struct step {
    void *out;
    const void *a, *b;
    jr_int count;
    double a_scale, b_scale;
    enum jr_dtype dtype;
    enum jr_combine_op op;
};

JR_INLINE void step_at(const struct step *step, jr_int i)
{
    enum jr_dtype dtype = step->dtype;
    enum jr_binary_op op = jr_combine_step(step->op);
    bool scales = step->op == JR_AVG;
    if (dtype == JR_FLOAT64) {
        double a = ((const double *)step->a)[i];
        double b = ((const double *)step->b)[i];
        ((double *)step->out)[i] =
            scales ? a * step->a_scale + b * step->b_scale : jr_apply_double(op, a, b);
    } else if (jr_is_floating(dtype)) {
        float a = ((const float *)step->a)[i];
        float b = ((const float *)step->b)[i];
        ((float *)step->out)[i] =
            scales ? a * (float)step->a_scale + b * (float)step->b_scale : jr_apply_float(op, a, b);
    } else {
        jr_int a = jr_load_integer(step->a, i, dtype);
        jr_store_integer(step->out, i, dtype,
                         jr_apply_integer(op, a, jr_load_integer(step->b, i, dtype)));
    }
}

JR_INLINE void step_all(struct step step)
{
    JR_VECTORISE
    for (jr_int i = 0; i < step.count; i++)
        step_at(&step, i);
}

JR_INLINE void step_with_any_op(struct step step)
{
    switch (step.op) {
        JR_BRANCH(step.op, JR_SUM, step_all(step));
        JR_BRANCH(step.op, JR_PROD, step_all(step));
        JR_BRANCH(step.op, JR_MIN, step_all(step));
        JR_BRANCH(step.op, JR_MAX, step_all(step));
        JR_BRANCH(step.op, JR_AVG, step_all(step));
    }
}

static void take_step(const struct step *given)
{
    struct step step = *given;
    JR_SPECIALISE_DTYPE(step.dtype, step_with_any_op(step))
}

/* The 16-bit types are computed as float32 and rounded once, at the end. */
static void combine_block(const struct jr_combine *args, size_t offset, jr_int count)
{
    union block result;
    union block operand;
    enum jr_dtype dtype = args->dtype;
    bool is_half = dtype == JR_FLOAT16 || dtype == JR_BFLOAT16;
    double share = 1.0 / args->input_count;
    struct step step = {&result, (const char *)args->inputs[0] + offset, NULL,    count, share,
                        share,   is_half ? JR_FLOAT32 : dtype,           args->op};
    if (is_half) {
        widen(result.floats, step.a, count, dtype);
        step.a = &result;
    }
    int input = 1;
    do {
        step.b = (const char *)args->inputs[input] + offset;
        if (is_half) {
            widen(operand.floats, step.b, count, dtype);
            step.b = &operand;
        }
        take_step(&step);
        step.a = &result;
        step.a_scale = 1;
    } while (++input < args->input_count);
    if (is_half)
        narrow(operand.halves, result.floats, count, dtype);
    for (jr_int i = 0; args->op == JR_AVG && !jr_is_floating(dtype) && i < count; i++) {
        jr_store_integer(&result, i, dtype, jr_load_integer(&result, i, dtype) / args->input_count);
    }
    for (int output = 0; output < args->output_count; output++) {
        memcpy((char *)args->outputs[output] + offset, is_half ? &operand : &result,
               (size_t)count * jr_dtype_size(dtype));
    }
}

void JR_FOR_ISA(jr_combine_)(const struct jr_combine *args)
{
    for (size_t done = add_whole_lines(args); done < args->count; done += BLOCK) {
        combine_block(args, (args->first + done) * jr_dtype_size(args->dtype),
                      (jr_int)jr_min(BLOCK, args->count - done));
    }
}
