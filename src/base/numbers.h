/* Small arithmetic on sizes. */
#pragma once

#include <stddef.h>

#define JR_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define JR_KIB ((size_t)1024)
#define JR_MIB (1024 * JR_KIB)
#define JR_CACHE_LINE 64

static inline size_t jr_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t jr_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t jr_round_up(size_t value, size_t step)
{
    return (value + step - 1) / step * step;
}
