/* Tensors: dense, row-major views of reference-counted storage on one device. */
#pragma once

#include "tensor/device.h"
#include "tensor/dtype.h"

#define JR_MAX_DIMS 8

struct jr_shape {
    int dims;
    jr_int size[JR_MAX_DIMS];
};

struct jr_storage {
    struct jr_block block;
    long references;
    /* For memory that is not the device's to release. */
    void (*hand_back)(void *owner);
    void *owner;
};

/* A zeroed one is unset: it has no storage yet. */
struct jr_tensor {
    void *data;
    jr_int count;
    enum jr_dtype dtype;
    const struct jr_device *device;
    struct jr_storage *storage;
    struct jr_shape shape;
};

/* As in "float32 [2, 3] on cpu", for messages. */
struct jr_tensor_text {
    char text[256];
};
struct jr_tensor_text jr_shape_text(const struct jr_shape *shape);
struct jr_tensor_text jr_tensor_text(const struct jr_tensor *tensor);

bool jr_shape_check(const struct jr_shape *shape, struct jr_error *err);
bool jr_shape_from(struct jr_shape *shape, int dims, const int64_t *sizes, struct jr_error *err);
bool jr_shape_equal(const struct jr_shape *a, const struct jr_shape *b);

/* The product of sizes `from` up to, but not including, `to`. */
jr_int jr_shape_span(const struct jr_shape *shape, int from, int to);

static inline size_t jr_tensor_bytes(const struct jr_tensor *tensor)
{
    return (size_t)tensor->count * jr_dtype_size(tensor->dtype);
}

/* Gives an unset tensor storage, with unspecified contents; checks that a set one matches. */
bool jr_tensor_prepare(struct jr_tensor *out, const struct jr_device *device, enum jr_dtype dtype,
                       const struct jr_shape *shape, struct jr_error *err);

/* Over the memory that `like` describes, without its count and storage. `hand_back` is called once
 * nothing uses it, unless this fails. */
bool jr_tensor_borrow(struct jr_tensor *out, const struct jr_tensor *like,
                      void (*hand_back)(void *owner), void *owner, struct jr_error *err);

/* Leaves it unset. */
void jr_tensor_release(struct jr_tensor *tensor);

/* The bytes that all tensors of this process hold. */
size_t jr_tensor_live_bytes(void);

/* Both share `source`'s storage. One size of `shape` may be -1: whatever is left. Rows count from
 * 0. */
bool jr_tensor_view(struct jr_tensor *out, const struct jr_tensor *source, struct jr_shape shape,
                    struct jr_error *err);
bool jr_tensor_narrow(struct jr_tensor *out, const struct jr_tensor *source, jr_int first_row,
                      jr_int rows, struct jr_error *err);

bool jr_tensors_overlap(const struct jr_tensor *a, const struct jr_tensor *b);

/* Fails unless the two have one dtype and one device. */
bool jr_tensors_alike(const struct jr_tensor *a, const struct jr_tensor *b, struct jr_error *err);

/* `out` is set and has as many elements, of any dtype and on any device. */
bool jr_tensor_copy(const struct jr_tensor *out, const struct jr_tensor *source,
                    struct jr_error *err);

/* Element `index`, from 0. */
bool jr_tensor_get(const struct jr_tensor *tensor, jr_int index, struct jr_number *value,
                   struct jr_error *err);
bool jr_tensor_set(const struct jr_tensor *tensor, jr_int index, struct jr_number value,
                   struct jr_error *err);

bool jr_tensor_fill(const struct jr_tensor *tensor, struct jr_number value, struct jr_error *err);
