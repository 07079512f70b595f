/* Reads a file, gzip-compressed or not, as a tensor of bytes. */
#pragma once

#include "tensor/tensor.h"

bool jr_gzip_read(struct jr_tensor *out, const char *path, struct jr_error *err);
