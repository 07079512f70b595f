/* Matrix products, patches, the loss and the optimizer's step. */
#include <limits.h>

#include "tensor/ops.h"

static bool check_full_precision(const struct jr_tensor *tensor, struct jr_error *err)
{
    return tensor->dtype == JR_FLOAT32 || tensor->dtype == JR_FLOAT64 ||
           jr_fail(err, "needs float32 or float64, not %s; convert it with :to()",
                   jr_dtype_names[tensor->dtype]);
}

struct matrices {
    jr_int batch; /* -1 for a lone matrix */
    jr_int rows, columns, step;
};

static bool as_matrices(const struct jr_tensor *tensor, bool transposed, struct matrices *result,
                        struct jr_error *err)
{
    const struct jr_shape *shape = &tensor->shape;
    if (shape->dims != 2 && shape->dims != 3) {
        return jr_fail(err, "needs a matrix or a batch of them, not shape %s",
                       jr_shape_text(shape).text);
    }
    jr_int rows = shape->size[shape->dims - 2];
    jr_int columns = shape->size[shape->dims - 1];
    *result = (struct matrices){
        .batch = shape->dims == 3 ? shape->size[0] : -1,
        .rows = transposed ? columns : rows,
        .columns = transposed ? rows : columns,
        .step = shape->dims == 3 ? rows * columns : 0,
    };
    return (rows <= INT_MAX && columns <= INT_MAX) ||
           jr_fail(err, "a side of a matrix can be at most %d", INT_MAX);
}

bool jr_tensor_matmul(struct jr_tensor *out, const struct jr_tensor *a, const struct jr_tensor *b,
                      struct jr_matmul_options options, struct jr_error *err)
{
    struct matrices left;
    struct matrices right;
    if (!check_full_precision(a, err) || !jr_tensors_alike(a, b, err) ||
        !as_matrices(a, options.transpose_a, &left, err) ||
        !as_matrices(b, options.transpose_b, &right, err)) {
        return false;
    }
    if (left.columns != right.rows ||
        (left.batch >= 0 && right.batch >= 0 && left.batch != right.batch)) {
        return jr_fail(err, "cannot multiply %s%s by %s%s", jr_shape_text(&a->shape).text,
                       options.transpose_a ? " transposed" : "", jr_shape_text(&b->shape).text,
                       options.transpose_b ? " transposed" : "");
    }
    if (options.accumulate && out->storage == NULL)
        return jr_fail(err, "accumulate needs an `out` to add to");
    jr_int batch = left.batch >= 0 ? left.batch : right.batch;
    bool is_lone = batch < 0 || (out->storage != NULL && out->shape.dims == 2);
    struct jr_shape shape = is_lone ? (struct jr_shape){2, {left.rows, right.columns}}
                                    : (struct jr_shape){3, {batch, left.rows, right.columns}};
    if (!jr_tensor_prepare(out, a->device, a->dtype, &shape, err) || !jr_check_apart(out, a, err) ||
        !jr_check_apart(out, b, err))
        return false;
    if (a->count == 0 || b->count == 0)
        return options.accumulate || jr_tensor_fill(out, (struct jr_number){0}, err);
    struct jr_matmul args = {
        .out = out->data,
        .a = a->data,
        .b = b->data,
        .batch = batch < 0 ? 1 : batch,
        .out_step = is_lone ? 0 : left.rows * right.columns,
        .a_step = left.step,
        .b_step = right.step,
        .m = (int)left.rows,
        .n = (int)right.columns,
        .k = (int)left.columns,
        .dtype = a->dtype,
        .transpose_a = options.transpose_a,
        .transpose_b = options.transpose_b,
        .accumulate = options.accumulate,
    };
    return a->device->kernels->matmul(&args, err);
}

/* Keeps every product of these well inside 64 bits, and a pixel's number inside 32. */
#define LONGEST_SIDE 32768

static bool place_windows(const jr_int size[2], const struct jr_patch_options *options,
                          struct jr_patches *args, struct jr_error *err)
{
    struct jr_window *windows[] = {&args->down, &args->across};
    for (int side = 0; side < 2; side++) {
        struct jr_window window = {size[side], options->kernel[side], options->stride[side],
                                   options->padding[side], 0};
        if (window.size < 1 || window.kernel < 1 || window.stride < 1 || window.padding < 0 ||
            window.size > LONGEST_SIDE || window.kernel > LONGEST_SIDE ||
            window.stride > LONGEST_SIDE || window.padding > LONGEST_SIDE) {
            return jr_fail(
                err,
                "image size, kernel_size and stride must be from 1, and padding from 0, up to %d",
                LONGEST_SIDE);
        }
        if (window.kernel > window.size + 2 * window.padding) {
            return jr_fail(
                err,
                "kernel_size %lldx%lld is larger than the %lldx%lld image with padding %lldx%lld",
                options->kernel[0], options->kernel[1], size[0], size[1], options->padding[0],
                options->padding[1]);
        }
        window.positions = (window.size + 2 * window.padding - window.kernel) / window.stride + 1;
        *windows[side] = window;
    }
    return true;
}

bool jr_tensor_unfold(struct jr_tensor *out, const struct jr_tensor *images,
                      const struct jr_patch_options *options, struct jr_error *err)
{
    const jr_int *size = images->shape.size;
    if (images->shape.dims != 4)
        return jr_fail(err, "needs images of shape [N, C, H, W], not %s",
                       jr_shape_text(&images->shape).text);
    struct jr_patches args = {
        .images = images->data, .planes = size[0] * size[1], .dtype = images->dtype};
    if (!check_full_precision(images, err) || !place_windows(&size[2], options, &args, err))
        return false;
    struct jr_shape shape = {3, {size[0], 0, args.down.positions * args.across.positions}};
    if (__builtin_mul_overflow(size[1], args.down.kernel * args.across.kernel, &shape.size[1]))
        return jr_fail(err, "too many channels");
    if (!jr_tensor_prepare(out, images->device, images->dtype, &shape, err) ||
        !jr_check_apart(out, images, err))
        return false;
    args.columns = out->data;
    return args.planes == 0 || images->device->kernels->unfold(&args, err);
}

bool jr_tensor_fold(struct jr_tensor *out, const struct jr_tensor *columns, const jr_int size[2],
                    const struct jr_patch_options *options, struct jr_error *err)
{
    struct jr_patches args = {.columns = columns->data, .dtype = columns->dtype};
    if (!check_full_precision(columns, err) || !place_windows(size, options, &args, err))
        return false;
    const struct jr_shape *given = &columns->shape;
    jr_int area = args.down.kernel * args.across.kernel;
    jr_int positions = args.down.positions * args.across.positions;
    if (given->dims != 3 || given->size[1] % area != 0 || given->size[2] != positions) {
        return jr_fail(err, "needs columns of shape [N, C * %lld, %lld], not %s", area, positions,
                       jr_shape_text(given).text);
    }
    struct jr_shape shape = {4, {given->size[0], given->size[1] / area, size[0], size[1]}};
    if (!jr_tensor_prepare(out, columns->device, columns->dtype, &shape, err) ||
        !jr_check_apart(out, columns, err))
        return false;
    args.images = out->data;
    args.planes = shape.size[0] * shape.size[1];
    return args.planes == 0 || columns->device->kernels->fold(&args, err);
}

bool jr_tensor_cross_entropy(double *loss, struct jr_tensor *gradient,
                             const struct jr_tensor *logits, const struct jr_tensor *labels,
                             struct jr_error *err)
{
    const struct jr_shape *shape = &logits->shape;
    if (!check_full_precision(logits, err) || !jr_check_indices(labels, "labels", logits, err))
        return false;
    if (shape->dims != 2 || shape->size[0] != labels->count) {
        return jr_fail(err, "%lld labels need logits of shape [%lld, classes], not %s",
                       labels->count, labels->count, jr_shape_text(shape).text);
    }
    if (!jr_tensor_prepare(gradient, logits->device, logits->dtype, shape, err) ||
        !jr_check_apart(gradient, logits, err))
        return false;
    double share = labels->count > 0 ? 1 / (double)labels->count : 0;
    struct jr_tensor losses = {0};
    struct jr_number total = {0};
    bool done = jr_tensor_prepare(&losses, logits->device, JR_FLOAT64, &labels->shape, err);
    struct jr_cross_entropy args = {losses.data,   gradient->data, logits->data, labels->data,
                                    labels->count, shape->size[1], share,        logits->dtype};
    done = done && logits->device->kernels->cross_entropy(&args, err) &&
           jr_tensor_reduce_all(JR_REDUCE_SUM, &losses, &total, err);
    jr_tensor_release(&losses);
    *loss = total.real * share;
    return done;
}

bool jr_tensor_adamw(const struct jr_tensor *const tensors[4],
                     const struct jr_adamw_options *options, struct jr_error *err)
{
    const struct jr_tensor *parameter = tensors[0];
    if (!check_full_precision(parameter, err))
        return false;
    for (int i = 1; i < 4; i++) {
        if (!jr_tensors_alike(parameter, tensors[i], err))
            return false;
        if (!jr_shape_equal(&parameter->shape, &tensors[i]->shape)) {
            return jr_fail(err, "the parameter is %s, but its gradient or state is %s",
                           jr_shape_text(&parameter->shape).text,
                           jr_shape_text(&tensors[i]->shape).text);
        }
        for (int earlier = 0; earlier < i; earlier++) {
            if (!jr_check_apart(tensors[earlier], tensors[i], err))
                return false;
        }
    }
    if (options->step < 1)
        return jr_fail(err, "step counts from 1, and is %lld", options->step);
    struct jr_adamw args = {
        .parameter = parameter->data,
        .gradient = tensors[1]->data,
        .mean = tensors[2]->data,
        .mean_square = tensors[3]->data,
        .count = parameter->count,
        .decay = 1 - options->lr * options->weight_decay,
        .mean_rate = 1 - options->beta1,
        .beta2 = options->beta2,
        .square_rate = 1 - options->beta2,
        .step_size = options->lr / (1 - pow(options->beta1, (double)options->step)),
        .correction = sqrt(1 - pow(options->beta2, (double)options->step)),
        .epsilon = options->epsilon,
        .dtype = parameter->dtype,
    };
    return parameter->device->kernels->adamw(&args, err);
}
