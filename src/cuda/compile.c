/* Compiles kernels.cu, whose text and headers are in the binary. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "cuda/gpu.h"
#include "os/signals.h"

#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" JR_SOURCE_DIR "/" path                   \
            "\"\n.byte 0\n.popsection");                                                           \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT */

EMBED(jr_kernels_text, "cuda/kernels.cu");
EMBED(jr_workspace_text, "cuda/workspace.h");
EMBED(jr_arithmetic_text, "tensor/arithmetic.h");
EMBED(jr_kernel_args_text, "tensor/kernel_args.h");
EMBED(jr_element_text, "tensor/element.h");

/* No fused multiply-adds, as on the CPU. */
#define OPTION "--fmad=false"

const char *const jr_gpu_sources[] = {OPTION,
                                      jr_kernels_text,
                                      jr_workspace_text,
                                      jr_arithmetic_text,
                                      jr_kernel_args_text,
                                      jr_element_text,
                                      NULL};

static void explain(nvrtcProgram program, nvrtcResult result, const char *target,
                    struct jr_error *err)
{
    size_t length = 0;
    char *log =
        program != NULL && jr_nvrtc.nvrtcGetProgramLogSize(program, &length) == NVRTC_SUCCESS
            ? calloc(length + 1, 1)
            : NULL;
    if (log != NULL)
        jr_nvrtc.nvrtcGetProgramLog(program, log);
    jr_error_set(err, "NVRTC cannot compile the kernels for %s: %s\n%s", target,
                 jr_nvrtc.nvrtcGetErrorString(result), log != NULL ? log : "");
    free(log);
}

char *jr_gpu_compile(const char *target, size_t *bytes, struct jr_error *err)
{
    static const char *const names[] = {"cuda/workspace.h", "tensor/arithmetic.h",
                                        "tensor/kernel_args.h", "tensor/element.h"};
    static const char *const headers[] = {jr_workspace_text, jr_arithmetic_text,
                                          jr_kernel_args_text, jr_element_text};
    if (!jr_cuda_need(JR_NVRTC, err))
        return NULL;
    bool is_ptx = strncmp(target, "compute_", strlen("compute_")) == 0;
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target);
    const char *const options[] = {architecture, OPTION};
    sigset_t before = jr_signals_hold();
    nvrtcProgram program = NULL;
    char *image = NULL;
    nvrtcResult result = jr_nvrtc.nvrtcCreateProgram(&program, jr_kernels_text, "kernels.cu",
                                                     JR_LENGTH(names), headers, names);
    if (result == NVRTC_SUCCESS)
        result = jr_nvrtc.nvrtcCompileProgram(program, JR_LENGTH(options), options);
    if (result == NVRTC_SUCCESS)
        result = (is_ptx ? jr_nvrtc.nvrtcGetPTXSize : jr_nvrtc.nvrtcGetCUBINSize)(program, bytes);
    if (result == NVRTC_SUCCESS)
        image = malloc(*bytes);
    if (image != NULL)
        result = (is_ptx ? jr_nvrtc.nvrtcGetPTX : jr_nvrtc.nvrtcGetCUBIN)(program, image);
    jr_signals_release(&before);
    if (result != NVRTC_SUCCESS) {
        explain(program, result, target, err);
        free(image);
        image = NULL;
    } else if (image == NULL) {
        jr_error_set(err, "out of memory");
    }
    jr_nvrtc.nvrtcDestroyProgram(&program);
    return image;
}
