/* Images to columns of patches, and back. */
#pragma once

#include "base/error.h"
#include "tensor/kernel_args.h"

bool jr_cpu_unfold(const struct jr_patches *args, struct jr_error *err);
bool jr_cpu_fold(const struct jr_patches *args, struct jr_error *err);
