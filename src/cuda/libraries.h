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

enum jr_cuda_library { JR_DRIVER, JR_NCCL, JR_CUBLAS, JR_NVRTC, JR_LIBRARIES };

/* Where to look: paths, each ended by a newline. They are copied. */
void jr_cuda_search(enum jr_cuda_library library, const char *paths);

/* Takes the first path that serves, and returns it. Else NULL, with what was wrong with each. */
const char *jr_cuda_load(enum jr_cuda_library which, struct jr_error *err);
