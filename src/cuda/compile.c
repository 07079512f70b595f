/* Compiles kernels.cu, whose text and headers are in the binary. */
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "cuda/gpu.h"

#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" JR_SOURCE_DIR "/" path                   \
            "\"\n.byte 0\n.popsection");                                                           \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT */

EMBED(jr_kernels_text, "cuda/kernels.cu");
EMBED(jr_workspace_text, "cuda/workspace.h");
EMBED(jr_arithmetic_text, "tensor/arithmetic.h");
EMBED(jr_kernel_args_text, "tensor/kernel_args.h");
EMBED(jr_element_text, "tensor/element.h");

static void explain(nvrtcProgram program, nvrtcResult result, int architecture,
                    struct jr_error *err)
{
    size_t length = 0;
    char *log =
        program != NULL && jr_nvrtc.nvrtcGetProgramLogSize(program, &length) == NVRTC_SUCCESS
            ? calloc(length + 1, 1)
            : NULL;
    if (log != NULL)
        jr_nvrtc.nvrtcGetProgramLog(program, log);
    jr_error_set(err, "NVRTC cannot compile the kernels for sm_%d: %s\n%s", architecture,
                 jr_nvrtc.nvrtcGetErrorString(result), log != NULL ? log : "");
    free(log);
}

char *jr_gpu_compile(int architecture, size_t *bytes, struct jr_error *err)
{
    static const char *const names[] = {"cuda/workspace.h", "tensor/arithmetic.h",
                                        "tensor/kernel_args.h", "tensor/element.h"};
    static const char *const headers[] = {jr_workspace_text, jr_arithmetic_text,
                                          jr_kernel_args_text, jr_element_text};
    if (jr_cuda_load(JR_NVRTC, err) == NULL)
        return NULL;
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    /* No fused multiply-adds, as on the CPU. */
    const char *const options[] = {target, "--fmad=false"};
    nvrtcProgram program = NULL;
    char *cubin = NULL;
    nvrtcResult result = jr_nvrtc.nvrtcCreateProgram(&program, jr_kernels_text, "kernels.cu",
                                                     JR_LENGTH(names), headers, names);
    if (result == NVRTC_SUCCESS)
        result = jr_nvrtc.nvrtcCompileProgram(program, JR_LENGTH(options), options);
    if (result == NVRTC_SUCCESS)
        result = jr_nvrtc.nvrtcGetCUBINSize(program, bytes);
    if (result == NVRTC_SUCCESS)
        cubin = malloc(*bytes);
    if (cubin != NULL)
        result = jr_nvrtc.nvrtcGetCUBIN(program, cubin);
    if (result != NVRTC_SUCCESS) {
        explain(program, result, architecture, err);
        free(cubin);
        cubin = NULL;
    } else if (cubin == NULL) {
        jr_error_set(err, "out of memory");
    }
    jr_nvrtc.nvrtcDestroyProgram(&program);
    return cubin;
}
