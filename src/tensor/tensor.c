#include "tensor/tensor.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensor/arithmetic.h"

/* Far above any memory, and low enough that no count of bytes overflows. */
#define MOST_ELEMENTS ((jr_int)1 << 48)

static size_t live_bytes;

struct jr_tensor_text jr_shape_text(const struct jr_shape *shape)
{
    struct jr_tensor_text result = {"["};
    size_t used = 1;
    for (int dim = 0; dim < shape->dims; dim++) {
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%lld",
                                 dim > 0 ? ", " : "", shape->size[dim]);
    }
    result.text[used] = ']';
    return result;
}

struct jr_tensor_text jr_tensor_text(const struct jr_tensor *tensor)
{
    struct jr_tensor_text result;
    snprintf(result.text, sizeof result.text, "%s %.200s on %s", jr_dtype_names[tensor->dtype],
             jr_shape_text(&tensor->shape).text, tensor->device->name);
    return result;
}

bool jr_shape_equal(const struct jr_shape *a, const struct jr_shape *b)
{
    return a->dims == b->dims && memcmp(a->size, b->size, (size_t)a->dims * sizeof a->size[0]) == 0;
}

jr_int jr_shape_span(const struct jr_shape *shape, int from, int to)
{
    jr_int product = 1;
    for (int dim = from; dim < to; dim++)
        product *= shape->size[dim];
    return product;
}

/* Zeros are left out of the bound, so that every partial product is within it too. */
bool jr_shape_check(const struct jr_shape *shape, struct jr_error *err)
{
    jr_int product = 1;
    for (int dim = 0; dim < shape->dims; dim++) {
        jr_int size = shape->size[dim];
        if (size < 0)
            return jr_fail(err, "shape %s has a negative size", jr_shape_text(shape).text);
        if (size > MOST_ELEMENTS / product)
            return jr_fail(err, "shape %s is too large for any memory", jr_shape_text(shape).text);
        product *= size > 0 ? size : 1;
    }
    return true;
}

bool jr_shape_from(struct jr_shape *shape, int dims, const int64_t *sizes, struct jr_error *err)
{
    if (dims < 0 || dims > JR_MAX_DIMS)
        return jr_fail(err, "a shape has at most %d dimensions", JR_MAX_DIMS);
    *shape = (struct jr_shape){.dims = dims};
    for (int dim = 0; dim < dims; dim++)
        shape->size[dim] = sizes[dim];
    return jr_shape_check(shape, err);
}

bool jr_tensor_prepare(struct jr_tensor *out, const struct jr_device *device, enum jr_dtype dtype,
                       const struct jr_shape *shape, struct jr_error *err)
{
    struct jr_tensor wanted = {.dtype = dtype, .device = device, .shape = *shape};
    if (out->storage != NULL) {
        return (out->device == device && out->dtype == dtype &&
                jr_shape_equal(&out->shape, shape)) ||
               jr_fail(err, "the output must be %s, but is %s", jr_tensor_text(&wanted).text,
                       jr_tensor_text(out).text);
    }
    if (!jr_shape_check(shape, err))
        return false;
    wanted.count = jr_shape_span(shape, 0, shape->dims);
    wanted.storage = calloc(1, sizeof *wanted.storage);
    if (wanted.storage == NULL)
        return jr_fail(err, "out of memory");
    if (!device->allocate(jr_tensor_bytes(&wanted), &wanted.storage->block, err)) {
        free(wanted.storage);
        return false;
    }
    wanted.storage->references = 1;
    wanted.data = wanted.storage->block.data;
    live_bytes += wanted.storage->block.bytes;
    *out = wanted;
    return true;
}

bool jr_tensor_borrow(struct jr_tensor *out, const struct jr_tensor *like,
                      void (*hand_back)(void *owner), void *owner, struct jr_error *err)
{
    if (!jr_shape_check(&like->shape, err))
        return false;
    struct jr_storage *storage = malloc(sizeof *storage);
    if (storage == NULL)
        return jr_fail(err, "out of memory");
    *out = *like;
    out->count = jr_shape_span(&like->shape, 0, like->shape.dims);
    out->storage = storage;
    *storage = (struct jr_storage){{like->data, 0, jr_tensor_bytes(out)}, 1, hand_back, owner};
    live_bytes += storage->block.bytes;
    return true;
}

void jr_tensor_release(struct jr_tensor *tensor)
{
    struct jr_storage *storage = tensor->storage;
    if (storage != NULL && --storage->references == 0) {
        live_bytes -= storage->block.bytes;
        if (storage->hand_back != NULL) {
            storage->hand_back(storage->owner);
        } else {
            tensor->device->release(&storage->block);
        }
        free(storage);
    }
    *tensor = (struct jr_tensor){0};
}

size_t jr_tensor_live_bytes(void)
{
    return live_bytes;
}

static void share(struct jr_tensor *out, const struct jr_tensor *source,
                  const struct jr_shape *shape)
{
    *out = *source;
    out->shape = *shape;
    out->count = jr_shape_span(shape, 0, shape->dims);
    out->storage->references++;
}

bool jr_tensor_view(struct jr_tensor *out, const struct jr_tensor *source, struct jr_shape shape,
                    struct jr_error *err)
{
    const struct jr_shape given = shape;
    jr_int *open = NULL;
    for (int dim = 0; dim < shape.dims && open == NULL; dim++)
        open = shape.size[dim] == -1 ? &shape.size[dim] : NULL;
    if (open != NULL)
        *open = 1;
    if (!jr_shape_check(&shape, err))
        return false;
    jr_int known = jr_shape_span(&shape, 0, shape.dims);
    if (open != NULL && known > 0)
        *open = source->count / known;
    if (jr_shape_span(&shape, 0, shape.dims) != source->count) {
        return jr_fail(err, "shape %s does not fit the %lld elements of %s",
                       jr_shape_text(&given).text, source->count,
                       jr_shape_text(&source->shape).text);
    }
    share(out, source, &shape);
    return true;
}

bool jr_tensor_narrow(struct jr_tensor *out, const struct jr_tensor *source, jr_int first_row,
                      jr_int rows, struct jr_error *err)
{
    struct jr_shape shape = source->shape;
    if (shape.dims == 0 || first_row < 0 || rows < 0 || rows > shape.size[0] - first_row) {
        return jr_fail(err, "shape %s has no %lld rows after its first %lld",
                       jr_shape_text(&shape).text, rows, first_row);
    }
    shape.size[0] = rows;
    share(out, source, &shape);
    out->data = (char *)out->data + (size_t)(first_row * jr_shape_span(&shape, 1, shape.dims)) *
                                        jr_dtype_size(out->dtype);
    return true;
}

bool jr_tensors_overlap(const struct jr_tensor *a, const struct jr_tensor *b)
{
    uintptr_t a_start = (uintptr_t)a->data;
    uintptr_t b_start = (uintptr_t)b->data;
    return a->device == b->device && a->count > 0 && b->count > 0 &&
           a_start < b_start + jr_tensor_bytes(b) && b_start < a_start + jr_tensor_bytes(a);
}

bool jr_tensors_alike(const struct jr_tensor *a, const struct jr_tensor *b, struct jr_error *err)
{
    return (a->dtype == b->dtype && a->device == b->device) ||
           jr_fail(err, "one tensor is %s and the other %s; convert one with :to()",
                   jr_tensor_text(a).text, jr_tensor_text(b).text);
}

static bool copy_bytes(const struct jr_tensor *out, const struct jr_tensor *source,
                       struct jr_error *err)
{
    size_t bytes = jr_tensor_bytes(source);
    if (out->device == source->device)
        return out->device->copy(out->data, source->data, bytes, err);
    return source->device->is_host ? out->device->upload(out->data, source->data, bytes, err)
                                   : source->device->download(out->data, source->data, bytes, err);
}

bool jr_tensor_copy(const struct jr_tensor *out, const struct jr_tensor *source,
                    struct jr_error *err)
{
    if (out->count != source->count) {
        return jr_fail(err, "cannot copy %s into %s", jr_shape_text(&source->shape).text,
                       jr_shape_text(&out->shape).text);
    }
    if (out->dtype == source->dtype)
        return copy_bytes(out, source, err);
    struct jr_tensor moved = {0};
    bool done = true;
    if (out->device != source->device) {
        done = jr_tensor_prepare(&moved, out->device, source->dtype, &source->shape, err) &&
               copy_bytes(&moved, source, err);
        source = &moved;
    }
    struct jr_convert args = {out->data, source->data, out->count, out->dtype, source->dtype};
    done = done && out->device->kernels->convert(&args, err);
    jr_tensor_release(&moved);
    return done;
}

static void *address_of(const struct jr_tensor *tensor, jr_int index)
{
    return (char *)tensor->data + (size_t)index * jr_dtype_size(tensor->dtype);
}

/* Room for an element of any type. */
union element {
    double real;
    float single;
    jr_int integer;
    int word;
    unsigned short half;
};

bool jr_tensor_get(const struct jr_tensor *tensor, jr_int index, struct jr_number *value,
                   struct jr_error *err)
{
    union element copy;
    const void *element = address_of(tensor, index);
    if (!tensor->device->is_host) {
        if (!tensor->device->download(&copy, element, jr_dtype_size(tensor->dtype), err))
            return false;
        element = &copy;
    }
    *value = jr_operand_at(&(struct jr_binary){.b = element, .dtype = tensor->dtype}, 0);
    return true;
}

bool jr_tensor_set(const struct jr_tensor *tensor, jr_int index, struct jr_number value,
                   struct jr_error *err)
{
    struct jr_fill args = {address_of(tensor, index), 1, value, tensor->dtype};
    return tensor->device->kernels->fill(&args, err);
}

bool jr_tensor_fill(const struct jr_tensor *tensor, struct jr_number value, struct jr_error *err)
{
    struct jr_fill args = {tensor->data, tensor->count, value, tensor->dtype};
    return tensor->device->kernels->fill(&args, err);
}
