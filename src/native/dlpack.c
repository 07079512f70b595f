/* Tensors as DLPack's, whose layout is fixed. The tests read and write it through DLPack's header.
 */
#include <stdlib.h>

#include "cuda/gpu.h"
#include "native/api.h"

enum { ON_CPU = 1, ON_CUDA = 2 };
enum { SIGNED = 0, UNSIGNED = 1, FLOAT = 2, BFLOAT = 4 };

struct DLManagedTensor {
    void *data;
    int32_t device_type, device_id;
    int32_t dims;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
    void *owner;
    void (*deleter)(struct DLManagedTensor *self);
};

static const uint8_t codes[JR_DTYPES] = {FLOAT,  FLOAT,    FLOAT,  BFLOAT,
                                         SIGNED, UNSIGNED, SIGNED, SIGNED};

struct loan {
    struct DLManagedTensor managed;
    struct jr_tensor tensor;
    int64_t shape[JR_MAX_DIMS], strides[JR_MAX_DIMS];
};

static void end_loan(struct DLManagedTensor *managed)
{
    jr_tensor_release(&((struct loan *)managed)->tensor);
    free(managed);
}

struct DLManagedTensor *jr_tensor_to_dlpack(const struct jr_tensor *tensor, struct jr_error *err)
{
    struct loan *loan = calloc(1, sizeof *loan);
    jr_error_set(err, "out of memory");
    if (loan == NULL || !jr_tensor_view(&loan->tensor, tensor, tensor->shape, err)) {
        free(loan);
        return NULL;
    }
    const struct jr_shape *shape = &tensor->shape;
    for (int dim = 0; dim < shape->dims; dim++) {
        loan->shape[dim] = shape->size[dim];
        loan->strides[dim] = jr_shape_span(shape, dim + 1, shape->dims);
    }
    loan->managed = (struct DLManagedTensor){
        .data = tensor->data,
        .device_type = tensor->device->is_host ? ON_CPU : ON_CUDA,
        .device_id = tensor->device->is_host ? 0 : jr_gpu.index,
        .dims = shape->dims,
        .code = codes[tensor->dtype],
        .bits = (uint8_t)(8 * jr_dtype_size(tensor->dtype)),
        .lanes = 1,
        .shape = loan->shape,
        .strides = loan->strides,
        .deleter = end_loan,
    };
    return &loan->managed;
}

static void hand_back(void *owner)
{
    struct DLManagedTensor *managed = owner;
    if (managed->deleter != NULL)
        managed->deleter(managed);
}

bool jr_tensor_from_dlpack(struct jr_tensor *out, struct DLManagedTensor *managed,
                           struct jr_error *err)
{
    enum jr_dtype dtype = 0;
    while (dtype < JR_DTYPES &&
           (codes[dtype] != managed->code || 8 * jr_dtype_size(dtype) != managed->bits))
        dtype++;
    if (dtype == JR_DTYPES || managed->lanes != 1)
        return jr_fail(err, "jobrun has no dtype of DLPack's code %d and %d bits", managed->code,
                       managed->bits);
    const struct jr_device *device =
        managed->device_type == ON_CPU                                          ? jr_cpu_device()
        : managed->device_type == ON_CUDA && managed->device_id == jr_gpu.index ? jr_accelerator
                                                                                : NULL;
    if (device == NULL)
        return jr_fail(err, "the tensor is on a device that this rank doesn't have");
    struct jr_shape shape;
    if (!jr_shape_from(&shape, managed->dims, managed->shape, err))
        return false;
    for (int dim = 0; managed->strides != NULL && dim < shape.dims; dim++) {
        if (shape.size[dim] > 1 &&
            managed->strides[dim] != jr_shape_span(&shape, dim + 1, shape.dims))
            return jr_fail(err, "the tensor must be dense and row-major");
    }
    return jr_tensor_borrow(out,
                            &(struct jr_tensor){(char *)managed->data + managed->byte_offset,
                                                .dtype = dtype, .device = device, .shape = shape},
                            hand_back, managed, err);
}
