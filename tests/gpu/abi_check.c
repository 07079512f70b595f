/* Compiles only if cuda/abi.h agrees with NVIDIA's headers. */
#include <cublas_v2.h>
#include <cuda.h>
#include <nccl.h>
#include <nvml.h>
#include <nvrtc.h>

#define JR_HAS_REAL_HEADERS
#include "cuda/abi.h"

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
#define SAME_SIZE(name, type)                                                                      \
    _Static_assert(sizeof(name) == sizeof(type) && _Alignof(name) == _Alignof(type), #name);
#define SAME_SIGNATURE(result, name, ...)                                                          \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&(name)), result (*)(__VA_ARGS__)),     \
                   #name);

JR_CUDA_CONSTANTS(SAME_VALUE)
JR_CUDA_TYPES(SAME_SIZE)
JR_DRIVER_FUNCTIONS(SAME_SIGNATURE)
JR_NCCL_FUNCTIONS(SAME_SIGNATURE)
JR_CUBLAS_FUNCTIONS(SAME_SIGNATURE)
JR_NVRTC_FUNCTIONS(SAME_SIGNATURE)
JR_NVML_FUNCTIONS(SAME_SIGNATURE)
