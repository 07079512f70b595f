#include "cuda/libraries.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "os/signals.h"

/* The first with ncclCommSplit. */
#define OLDEST_NCCL 21800

struct jr_driver jr_driver;
struct jr_nccl jr_nccl;
struct jr_cublas jr_cublas;
struct jr_nvrtc jr_nvrtc;

#define NAME(result, name, ...) #name,

static struct library {
    const char *title, *advice;
    void *table;
    const char *const *names;
    char *paths;
    const char *loaded;
} libraries[JR_LIBRARIES] = {
    {"the NVIDIA driver", "install it, or use --device cpu", &jr_driver,
     .names = (const char *const[]){JR_DRIVER_FUNCTIONS(NAME) NULL}},
    {"NCCL 2.18 or later",
     "install it (conda: nccl; pip: nvidia-nccl-cu12 or -cu13), give its path in JOBRUN_NCCL, or "
     "use --device cpu",
     &jr_nccl, .names = (const char *const[]){JR_NCCL_FUNCTIONS(NAME) NULL}},
    {"cuBLAS",
     "install it (conda: libcublas; pip: nvidia-cublas), or give its path in JOBRUN_CUBLAS",
     &jr_cublas, .names = (const char *const[]){JR_CUBLAS_FUNCTIONS(NAME) NULL}},
    {"NVRTC",
     "install it (conda: cuda-nvrtc; pip: nvidia-cuda-nvrtc), or give its path in JOBRUN_NVRTC",
     &jr_nvrtc, .names = (const char *const[]){JR_NVRTC_FUNCTIONS(NAME) NULL}},
};

void jr_cuda_search(enum jr_cuda_library library, const char *paths)
{
    if (libraries[library].loaded == NULL) {
        free(libraries[library].paths);
        libraries[library].paths = strdup(paths);
    }
}

static bool is_recent_nccl(const char *path, struct jr_error *err)
{
    int version = 0;
    jr_nccl.ncclGetVersion(&version);
    /* Before 2.9 the minor version had one digit. */
    int scale = version < 10000 ? 1000 : 10000;
    if (version < OLDEST_NCCL)
        jr_error_append(err, "\n  %s: it is version %d.%d", path, version / scale,
                        version % scale / 100);
    return version >= OLDEST_NCCL;
}

static bool try_path(const struct library *library, const char *path, struct jr_error *err)
{
    sigset_t before = jr_signals_hold();
    void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    jr_signals_release(&before);
    for (size_t i = 0; handle != NULL; i++) {
        if (library->names[i] == NULL)
            return true;
        void *function = dlsym(handle, library->names[i]);
        if (function == NULL)
            break;
        memcpy((char *)library->table + i * sizeof function, &function, sizeof function);
        if (i == 0 && library->table == &jr_nccl && !is_recent_nccl(path, err))
            return false;
    }
    jr_error_append(err, "\n  %s", dlerror());
    return false;
}

const char *jr_cuda_load(enum jr_cuda_library which, struct jr_error *err)
{
    struct library *library = &libraries[which];
    if (library->loaded != NULL)
        return library->loaded;
    jr_error_set(err, "cannot load %s; %s. Tried:", library->title, library->advice);
    for (char *path = library->paths, *end; path != NULL && (end = strchr(path, '\n')) != NULL;
         path = end + 1) {
        *end = '\0';
        if (try_path(library, path, err))
            return library->loaded = path;
        *end = '\n';
    }
    return NULL;
}
