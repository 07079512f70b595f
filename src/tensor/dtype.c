#include "tensor/dtype.h"

#include <string.h>

const char *const jr_dtype_names[JR_DTYPES + 1] = {
    "float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64", NULL};

bool jr_dtype_find(const char *name, enum jr_dtype *dtype, struct jr_error *err)
{
    for (*dtype = 0; *dtype < JR_DTYPES; ++*dtype) {
        if (strcmp(jr_dtype_names[*dtype], name) == 0)
            return true;
    }
    jr_error_set(err, "unknown dtype '%.50s'; there are", name);
    for (int known = 0; known < JR_DTYPES; known++)
        jr_error_append(err, "%s %s", known > 0 ? "," : "", jr_dtype_names[known]);
    return false;
}
