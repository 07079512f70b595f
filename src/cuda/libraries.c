#include "cuda/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "os/signals.h"

/* The first with ncclCommSplit. */
#define OLDEST_NCCL 21800

struct jr_driver jr_driver;
struct jr_nccl jr_nccl;
struct jr_cublas jr_cublas;
struct jr_nvrtc jr_nvrtc;
struct jr_nvml jr_nvml;

bool (*jr_cuda_find)(enum jr_cuda_library library, struct jr_error *err);

#define NAME(result, name, ...) #name,

static const struct library {
    void *table;
    const char *const *names;
} libraries[JR_LIBRARIES] = {
    {&jr_driver, (const char *const[]){JR_DRIVER_FUNCTIONS(NAME) NULL}},
    {&jr_nccl, (const char *const[]){JR_NCCL_FUNCTIONS(NAME) NULL}},
    {&jr_cublas, (const char *const[]){JR_CUBLAS_FUNCTIONS(NAME) NULL}},
    {&jr_nvrtc, (const char *const[]){JR_NVRTC_FUNCTIONS(NAME) NULL}},
    {&jr_nvml, (const char *const[]){JR_NVML_FUNCTIONS(NAME) NULL}},
};

static void *open_library(const char *path)
{
    sigset_t before = jr_signals_hold();
    void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    jr_signals_release(&before);
    return handle;
}

static bool is_recent_nccl(const char *path, struct jr_error *err)
{
    int version = 0;
    jr_nccl.ncclGetVersion(&version);
    /* Before 2.9 the minor version had one digit. */
    int scale = version < 10000 ? 1000 : 10000;
    return version >= OLDEST_NCCL ||
           jr_fail(err, "%s: it is version %d.%d", path, version / scale, version % scale / 100);
}

/* NVRTC opens them by their bare name, and has no RUNPATH. The loader gives it one that is open
 * already. */
static bool open_builtins(const char *path, struct jr_error *err)
{
    int major = 0, minor = 0;
    Dl_info own;
    jr_nvrtc.nvrtcVersion(&major, &minor);
    const char *file = dladdr(*(void **)&jr_nvrtc, &own) != 0 ? own.dli_fname : path;
    int folder_length = strrchr(file, '/') != NULL ? (int)(strrchr(file, '/') + 1 - file) : 0;
    char beside[PATH_MAX + 64];
    snprintf(beside, sizeof beside, "%.*slibnvrtc-builtins.so.%d.%d", folder_length, file, major,
             minor);
    return open_library(beside) != NULL || open_library(beside + folder_length) != NULL ||
           jr_fail(err, "%s: %s", path, dlerror());
}

bool jr_cuda_open(enum jr_cuda_library which, const char *path, struct jr_error *err)
{
    const struct library *library = &libraries[which];
    void *handle = open_library(path);
    for (size_t i = 0; handle != NULL; i++) {
        if (library->names[i] == NULL)
            return which != JR_NVRTC || open_builtins(path, err);
        void *function = dlsym(handle, library->names[i]);
        if (function == NULL)
            break;
        memcpy((char *)library->table + i * sizeof function, &function, sizeof function);
        if (i == 0 && which == JR_NCCL && !is_recent_nccl(path, err))
            return false;
    }
    return jr_fail(err, "%s", dlerror());
}

bool jr_cuda_need(enum jr_cuda_library library, struct jr_error *err)
{
    static bool is_found[JR_LIBRARIES];
    if (jr_cuda_find == NULL)
        return jr_fail(err, "this process has no GPU");
    is_found[library] = is_found[library] || jr_cuda_find(library, err);
    return is_found[library];
}
