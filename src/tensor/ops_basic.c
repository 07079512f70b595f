/* Element-wise operations, reductions, gathering and random numbers. */
#include "tensor/arithmetic.h"
#include "tensor/ops.h"

bool jr_check_floating(const struct jr_tensor *tensor, struct jr_error *err)
{
    return jr_is_floating(tensor->dtype) ||
           jr_fail(err, "needs a floating-point tensor, not %s; convert it with :to(\"float32\")",
                   jr_dtype_names[tensor->dtype]);
}

bool jr_check_apart(const struct jr_tensor *out, const struct jr_tensor *in, struct jr_error *err)
{
    return !jr_tensors_overlap(out, in) ||
           jr_fail(err, "the output overlaps an input; :clone() one of them");
}

bool jr_check_indices(const struct jr_tensor *indices, const char *what, const struct jr_tensor *in,
                      struct jr_error *err)
{
    return (indices->dtype == JR_INT64 && indices->shape.dims == 1 &&
            indices->device == in->device) ||
           jr_fail(err, "the %s must be int64 [N] on %s, not %s", what, in->device->name,
                   jr_tensor_text(indices).text);
}

static bool check_same_or_apart(const struct jr_tensor *out, const struct jr_tensor *in,
                                struct jr_error *err)
{
    return (out->data == in->data && out->count == in->count) || jr_check_apart(out, in, err);
}

static bool prepare_like(struct jr_tensor *out, const struct jr_tensor *in, struct jr_error *err)
{
    return jr_tensor_prepare(out, in->device, in->dtype, &in->shape, err) &&
           check_same_or_apart(out, in, err);
}

bool jr_tensor_unary(enum jr_unary_op op, struct jr_tensor *out, const struct jr_tensor *in,
                     struct jr_error *err)
{
    return jr_check_floating(in, err) && prepare_like(out, in, err) &&
           in->device->kernels->unary(
               &(struct jr_unary){out->data, in->data, in->count, in->dtype, op}, err);
}

/* As NumPy aligns shapes, from the right; b's sizes other than 1 must form one run. */
static bool broadcast(const struct jr_shape *a, const struct jr_shape *b, struct jr_axis *axis,
                      struct jr_error *err)
{
    int shift = a->dims - b->dims;
    int from = 0;
    int to = b->dims;
    while (from < to && b->size[from] == 1)
        from++;
    while (to > from && b->size[to - 1] == 1)
        to--;
    bool fits = shift >= 0;
    for (int dim = from; fits && dim < to; dim++)
        fits = b->size[dim] == a->size[shift + dim];
    if (!fits)
        return jr_fail(err, "shape %s cannot repeat to fill %s", jr_shape_text(b).text,
                       jr_shape_text(a).text);
    if (from == to) {
        *axis = (struct jr_axis){1, 1, jr_shape_span(a, 0, a->dims)};
    } else {
        *axis = (struct jr_axis){jr_shape_span(a, 0, shift + from), jr_shape_span(b, from, to),
                                 jr_shape_span(a, shift + to, a->dims)};
    }
    return true;
}

bool jr_tensor_binary(enum jr_binary_op op, struct jr_tensor *out, const struct jr_tensor *a,
                      const struct jr_tensor *b, struct jr_number scalar, struct jr_error *err)
{
    struct jr_axis axis = {1, 1, a->count};
    if ((op == JR_DIV && !jr_check_floating(a, err)) ||
        (b != NULL &&
         !(jr_tensors_alike(a, b, err) && broadcast(&a->shape, &b->shape, &axis, err))) ||
        !prepare_like(out, a, err) || (b != NULL && !check_same_or_apart(out, b, err))) {
        return false;
    }
    /* 0.1 must equal the float16 that was stored as 0.1. */
    if (op == JR_EQUAL && (a->dtype == JR_FLOAT16 || a->dtype == JR_BFLOAT16)) {
        unsigned short half;
        jr_store_real(&half, 0, a->dtype, scalar.real);
        scalar.real = jr_load_real(&half, 0, a->dtype);
    }
    struct jr_binary args = {out->data, a->data, b != NULL ? b->data : NULL, scalar, axis,
                             a->dtype,  op};
    return a->count == 0 || a->device->kernels->binary(&args, err);
}

static bool reduce_wide(enum jr_reduce_op op, struct jr_tensor *wide, const struct jr_shape *shape,
                        const struct jr_tensor *in, struct jr_axis axis, struct jr_error *err)
{
    if (op != JR_REDUCE_SUM && axis.length == 0)
        return jr_fail(err, "there are no elements to choose from in %s",
                       jr_shape_text(&in->shape).text);
    enum jr_dtype dtype =
        op != JR_REDUCE_ARGMAX && jr_is_floating(in->dtype) ? JR_FLOAT64 : JR_INT64;
    return jr_tensor_prepare(wide, in->device, dtype, shape, err) &&
           (wide->count == 0 ||
            in->device->kernels->reduce(
                &(struct jr_reduce){wide->data, in->data, axis, in->dtype, op}, err));
}

bool jr_tensor_reduce(enum jr_reduce_op op, struct jr_tensor *out, const struct jr_tensor *in,
                      int dim, struct jr_error *err)
{
    struct jr_shape shape = in->shape;
    struct jr_axis axis = {jr_shape_span(&shape, 0, dim), shape.size[dim],
                           jr_shape_span(&shape, dim + 1, shape.dims)};
    for (int later = dim + 1; later < shape.dims; later++)
        shape.size[later - 1] = shape.size[later];
    shape.dims--;
    bool is_int64 = op == JR_REDUCE_ARGMAX || (op == JR_REDUCE_SUM && !jr_is_floating(in->dtype));
    struct jr_tensor wide = {0};
    bool done = jr_tensor_prepare(out, in->device, is_int64 ? JR_INT64 : in->dtype, &shape, err) &&
                reduce_wide(op, &wide, &shape, in, axis, err) && jr_tensor_copy(out, &wide, err);
    jr_tensor_release(&wide);
    return done;
}

bool jr_tensor_reduce_all(enum jr_reduce_op op, const struct jr_tensor *in,
                          struct jr_number *result, struct jr_error *err)
{
    if (op == JR_REDUCE_SUM && in->device->is_host) {
        void *sum = jr_is_floating(in->dtype) ? (void *)&result->real : &result->integer;
        return in->device->kernels->reduce(
            &(struct jr_reduce){sum, in->data, {1, in->count, 1}, in->dtype, op}, err);
    }
    struct jr_tensor wide = {0};
    bool done =
        reduce_wide(op, &wide, &(struct jr_shape){0}, in, (struct jr_axis){1, in->count, 1}, err) &&
        jr_tensor_get(&wide, 0, result, err);
    jr_tensor_release(&wide);
    return done;
}

bool jr_tensor_gather_rows(struct jr_tensor *out, const struct jr_tensor *in,
                           const struct jr_tensor *indices, struct jr_error *err)
{
    struct jr_shape shape = in->shape;
    if (shape.dims == 0)
        return jr_fail(err, "a tensor of shape [] has no rows");
    shape.size[0] = indices->count;
    if (!jr_check_indices(indices, "indices", in, err) ||
        !jr_tensor_prepare(out, in->device, in->dtype, &shape, err) ||
        !jr_check_apart(out, in, err) || !jr_check_apart(out, indices, err)) {
        return false;
    }
    jr_int row_bytes = jr_shape_span(&shape, 1, shape.dims) * (jr_int)jr_dtype_size(in->dtype);
    struct jr_gather_rows args = {out->data,      in->data,          indices->data,
                                  indices->count, in->shape.size[0], row_bytes};
    return in->device->kernels->gather_rows(&args, err);
}

bool jr_tensor_randomise(const struct jr_tensor *tensor, jr_uint seed, bool is_normal,
                         double offset, double scale, struct jr_error *err)
{
    struct jr_random args = {tensor->data, tensor->count, seed,     offset,
                             scale,        tensor->dtype, is_normal};
    return jr_check_floating(tensor, err) && tensor->device->kernels->random(&args, err);
}

bool jr_tensor_permutation(struct jr_tensor *out, jr_int count, jr_uint seed, struct jr_error *err)
{
    if (!jr_tensor_prepare(out, jr_cpu_device(), JR_INT64, &(struct jr_shape){1, {count}}, err))
        return false;
    jr_int *order = out->data;
    for (jr_int i = 0; i < count; i++) {
        jr_int other = (jr_int)(jr_random_bits(seed, (jr_uint)i) % (jr_uint)(i + 1));
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
    return true;
}
