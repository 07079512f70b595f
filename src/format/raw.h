/* Tensors as bytes in files, for the checkpoint formats. What the bytes mean is decided in Lua. */
#pragma once

#include "tensor/tensor.h"

/* A file as uint8. A large one may be mapped: its pages are read when touched, and changes stay
 * private. `open_error` gets the errno if it can't be opened, and otherwise 0. */
bool jr_raw_open(struct jr_tensor *out, const char *path, bool may_map, int *open_error,
                 struct jr_error *err);

struct jr_raw_layout {
    jr_int offset, length; /* the bytes that it may lie in */
    enum jr_dtype dtype;
    struct jr_shape shape;
    jr_int strides[JR_MAX_DIMS]; /* in elements */
};

/* Shares `bytes` where the layout is dense and aligned, and copies otherwise, up to `budget` bytes.
 */
bool jr_raw_extract(struct jr_tensor *out, const struct jr_tensor *bytes,
                    const struct jr_raw_layout *layout, jr_int *budget, struct jr_error *err);

/* From any device, at the file's position. */
bool jr_raw_write(int fd, const struct jr_tensor *tensor, struct jr_error *err);
