/* Names and sizes of the element types. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "tensor/element.h"

/* By dtype, ending in NULL. */
extern const char *const jr_dtype_names[JR_DTYPES + 1];

bool jr_dtype_find(const char *name, enum jr_dtype *dtype, struct jr_error *err);

static inline size_t jr_dtype_size(enum jr_dtype dtype)
{
    static const unsigned char sizes[JR_DTYPES] = {4, 8, 2, 2, 1, 1, 4, 8};
    return sizes[dtype];
}
