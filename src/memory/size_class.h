/* Rounding of allocation sizes, so that freed blocks fit later requests. */
#pragma once

#include <stddef.h>

enum { JR_SIZE_CLASSES = 4 * 64 };

/* Four classes to each doubling, from 256 bytes; each is a multiple of 64. */
static inline size_t jr_size_class(size_t bytes, size_t *rounded)
{
    size_t last = bytes < 256 ? 255 : bytes - 1;
    size_t shift = (size_t)(63 - __builtin_clzl(last)) - 2;
    size_t quarters = (last >> shift) + 1;
    *rounded = quarters << shift;
    return 4 * shift + quarters - 5;
}
