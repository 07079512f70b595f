/* Matrix products through OpenBLAS, which is loaded at the first one. */
#pragma once

#include "base/error.h"
#include "tensor/kernel_args.h"

/* How many threads this process may give OpenBLAS; 1 until it is called. */
void jr_blas_set_threads(int count);

bool jr_cpu_matmul(const struct jr_matmul *args, struct jr_error *err);
