#include "tensor/dtype.h"

const char *const jr_dtype_names[JR_DTYPES + 1] = {
    "float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64", NULL};
