/* The element types, and reading and writing one element of any of them.
 *
 * This header, kernel_args.h and arithmetic.h are also GPU source, so they use no system headers
 * there and are valid C++. On the CPU, callers pass a constant dtype and the switches fold away. */
#ifndef JR_ELEMENT_H
#define JR_ELEMENT_H

#ifdef __CUDACC__
#define JR_INLINE static __device__ __forceinline__
#else
#include <math.h>
#include <stdbool.h>
#define JR_INLINE static inline __attribute__((always_inline))
#endif

typedef long long jr_int;
typedef unsigned long long jr_uint;

#define JR_INT_MAX 0x7fffffffffffffffLL

enum jr_dtype {
    JR_FLOAT32,
    JR_FLOAT64,
    JR_FLOAT16,
    JR_BFLOAT16,
    JR_INT8,
    JR_UINT8,
    JR_INT32,
    JR_INT64,
    JR_DTYPES
};

JR_INLINE bool jr_is_floating(enum jr_dtype dtype)
{
    return dtype <= JR_BFLOAT16;
}

union jr_float_bits {
    float value;
    unsigned bits;
};

JR_INLINE unsigned jr_bits_of(float value)
{
    union jr_float_bits both;
    both.value = value;
    return both.bits;
}

JR_INLINE float jr_float_of(unsigned bits)
{
    union jr_float_bits both;
    both.bits = bits;
    return both.value;
}

JR_INLINE float jr_from_bfloat16(unsigned short half)
{
    return jr_float_of((unsigned)half << 16);
}

/* Both narrowings round to nearest, ties to even. */
JR_INLINE unsigned short jr_to_bfloat16(float value)
{
    unsigned bits = jr_bits_of(value);
    unsigned rounded = (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
    return (unsigned short)((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : rounded);
}

JR_INLINE float jr_from_float16(unsigned short half)
{
    unsigned magnitude = half & 0x7fffU;
    unsigned normal = (magnitude << 13) + (magnitude >= 0x7c00U ? 224U << 23 : 112U << 23);
    unsigned subnormal = jr_bits_of((float)(int)magnitude * (1.0F / 16777216));
    return jr_float_of((magnitude < 0x400U ? subnormal : normal) | ((half & 0x8000U) << 16));
}

JR_INLINE unsigned short jr_to_float16(float value)
{
    unsigned bits = jr_bits_of(value);
    unsigned magnitude = bits & 0x7fffffffU;
    unsigned normal = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    /* Floats near 0.5 are spaced like float16's subnormals, so the addition does the rounding. */
    unsigned subnormal = jr_bits_of(jr_float_of(magnitude) + 0.5F) - (126U << 23);
    unsigned finite = magnitude < (113U << 23) ? subnormal : normal;
    unsigned too_large = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    return (unsigned short)((magnitude >= (143U << 23) ? too_large : finite) |
                            ((bits >> 16) & 0x8000U));
}

/* For float32 and the 16-bit types, which are computed as float. */
JR_INLINE float jr_load_float(const void *data, jr_int i, enum jr_dtype dtype)
{
    switch (dtype) {
    case JR_FLOAT16:
        return jr_from_float16(((const unsigned short *)data)[i]);
    case JR_BFLOAT16:
        return jr_from_bfloat16(((const unsigned short *)data)[i]);
    default:
        return ((const float *)data)[i];
    }
}

JR_INLINE void jr_store_float(void *data, jr_int i, enum jr_dtype dtype, float value)
{
    switch (dtype) {
    case JR_FLOAT16:
        ((unsigned short *)data)[i] = jr_to_float16(value);
        break;
    case JR_BFLOAT16:
        ((unsigned short *)data)[i] = jr_to_bfloat16(value);
        break;
    default:
        ((float *)data)[i] = value;
    }
}

/* For the integer types. */
JR_INLINE jr_int jr_load_integer(const void *data, jr_int i, enum jr_dtype dtype)
{
    switch (dtype) {
    case JR_INT8:
        return ((const signed char *)data)[i];
    case JR_UINT8:
        return ((const unsigned char *)data)[i];
    case JR_INT32:
        return ((const int *)data)[i];
    default:
        return ((const jr_int *)data)[i];
    }
}

/* For any type. Integers wrap. */
JR_INLINE void jr_store_integer(void *data, jr_int i, enum jr_dtype dtype, jr_int value)
{
    switch (dtype) {
    case JR_INT8:
    case JR_UINT8:
        ((unsigned char *)data)[i] = (unsigned char)value;
        break;
    case JR_INT32:
        ((unsigned *)data)[i] = (unsigned)value;
        break;
    case JR_INT64:
        ((jr_int *)data)[i] = value;
        break;
    case JR_FLOAT64:
        ((double *)data)[i] = (double)value;
        break;
    default:
        jr_store_float(data, i, dtype, (float)value);
    }
}

JR_INLINE jr_int jr_integer_max(enum jr_dtype dtype)
{
    return dtype == JR_INT8    ? 127
           : dtype == JR_UINT8 ? 255
           : dtype == JR_INT32 ? 0x7fffffff
                               : JR_INT_MAX;
}

JR_INLINE jr_int jr_integer_min(enum jr_dtype dtype)
{
    return dtype == JR_UINT8 ? 0 : -jr_integer_max(dtype) - 1;
}

/* For the floating types. */
JR_INLINE double jr_load_real(const void *data, jr_int i, enum jr_dtype dtype)
{
    return dtype == JR_FLOAT64 ? ((const double *)data)[i] : (double)jr_load_float(data, i, dtype);
}

/* For any type. An integer type gets the whole part, held within its range; NaN gives 0. */
JR_INLINE void jr_store_real(void *data, jr_int i, enum jr_dtype dtype, double value)
{
    if (dtype == JR_FLOAT64) {
        ((double *)data)[i] = value;
    } else if (jr_is_floating(dtype)) {
        jr_store_float(data, i, dtype, (float)value);
    } else {
        jr_int most = jr_integer_max(dtype);
        jr_int least = jr_integer_min(dtype);
        jr_int whole = value >= (double)most    ? most
                       : value <= (double)least ? least
                       : isnan(value)           ? 0
                                                : (jr_int)value;
        jr_store_integer(data, i, dtype, whole);
    }
}

#endif
