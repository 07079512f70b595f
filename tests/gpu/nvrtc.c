/* Compiles nothing: the driver's double has the kernels. cuda/test_libraries.py uses the real one.
 * It is built once for each MAJOR version. Each compilation adds a line to DOUBLE_DIR/compiled. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "double.h"

/* No real one has this minor version, so the loader's cache can't help. */
#define TEXT(number) #number
#define BUILTINS(major) "libnvrtc-builtins.so." TEXT(major) ".99"

static const int architectures[] = {MAJOR == 12 ? 70 : 75, 80, 90, MAJOR == 12 ? 90 : 120};
static char image[16];
static const char *complaint = "";

nvrtcResult nvrtcVersion(int *major, int *minor)
{
    *major = MAJOR, *minor = 99;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int *count)
{
    *count = 4;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *all)
{
    memcpy(all, architectures, sizeof architectures);
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result)
{
    return complaint;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name,
                               int count, const char *const *headers, const char *const *names)
{
    *program = (void *)source;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options)
{
    int target = (int)strtol(strchr(options[0], '_') + 1, NULL, 10);
    bool is_known = false;
    for (int i = 0; i < 4; i++)
        is_known |= architectures[i] == target;
    /* By its bare name, as the real one does. */
    complaint = !is_known                                    ? "invalid option"
                : dlopen(BUILTINS(MAJOR), RTLD_LAZY) == NULL ? "failed to open the builtins"
                                                             : "";
    if (*complaint != '\0')
        return 6;
    snprintf(image, sizeof image, "%s%d", strstr(options[0], "=sm_") ? "\177ELF" : "PTX ", target);
    char path[4096];
    snprintf(path, sizeof path, "%s/compiled", getenv("DOUBLE_DIR"));
    FILE *log = fopen(path, "ae");
    REQUIRE(log != NULL && fprintf(log, "%d %s\n", MAJOR, strchr(options[0], '=') + 1) > 0 &&
            fclose(log) == 0);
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
    *size = image[0] == 'P' ? 0 : sizeof image;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin)
{
    memcpy(cubin, image, image[0] == 'P' ? 0 : sizeof image);
    return double_has_fault("cubin") ? (nvrtcResult)11 : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size)
{
    *size = sizeof image;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *text)
{
    memcpy(text, image, sizeof image);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program)
{
    return NVRTC_SUCCESS;
}
