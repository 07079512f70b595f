/* Compiles nothing: the driver's double has the kernels. cuda/test_libraries.py uses the real one.
 */
#include <string.h>

#include "double.h"

const char *nvrtcGetErrorString(nvrtcResult result)
{
    return "failure";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name,
                               int count, const char *const *headers, const char *const *names)
{
    *program = (void *)source;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options)
{
    REQUIRE(strcmp(options[0], "--gpu-architecture=sm_90") == 0);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size)
{
    *size = 0;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log)
{
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size)
{
    *size = 4;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin)
{
    memcpy(cubin, (char[]){0x7f, 'E', 'L', 'F'}, 4);
    return double_has_fault("cubin") ? (nvrtcResult)11 : NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program)
{
    return NVRTC_SUCCESS;
}
