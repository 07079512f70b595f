/* NVIDIA's libraries, loaded at first use and never unloaded. */
#pragma once

#include "base/error.h"
#include "cuda/abi.h"

#define JR_DECLARE_POINTER(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT */

extern struct jr_driver {
    JR_DRIVER_FUNCTIONS(JR_DECLARE_POINTER)
} jr_driver;
extern struct jr_nccl {
    JR_NCCL_FUNCTIONS(JR_DECLARE_POINTER)
} jr_nccl;
extern struct jr_cublas {
    JR_CUBLAS_FUNCTIONS(JR_DECLARE_POINTER)
} jr_cublas;
extern struct jr_nvrtc {
    JR_NVRTC_FUNCTIONS(JR_DECLARE_POINTER)
} jr_nvrtc;

extern struct jr_nvml {
    JR_NVML_FUNCTIONS(JR_DECLARE_POINTER)
} jr_nvml;

enum jr_cuda_library { JR_DRIVER, JR_NCCL, JR_CUBLAS, JR_NVRTC, JR_NVML, JR_LIBRARIES };

/* Its table then leads to that file, in place of any earlier one. */
bool jr_cuda_open(enum jr_cuda_library library, const char *path, struct jr_error *err);

/* Chooses a file, and opens it. It is asked until it has succeeded once. */
extern bool (*jr_cuda_find)(enum jr_cuda_library library, struct jr_error *err);

bool jr_cuda_need(enum jr_cuda_library library, struct jr_error *err);
