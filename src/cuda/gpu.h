/* The rank's one GPU. All of its work goes on one stream, in order. */
#pragma once

#include <stdint.h>

#include "cuda/libraries.h"
#include "tensor/device.h"

/* What has put work into the stream that depends on other ranks. */
struct jr_gpu_collectives {
    bool (*are_healthy)(struct jr_error *err);
    /* Their work ends unfinished, and there is no more. */
    void (*abort)(void);
};

struct jr_gpu {
    struct jr_device device; /* its name is NULL until it is started */
    int index;
    CUstream stream;
    double patience; /* seconds that a closing rank gives collectives once the job is in disorder */

    /* Since the stream was last idle. */
    long queued;       /* calls */
    bool awaits_peers; /* so a wait can time out */
    bool may_have_fault;

    /* A native network may enqueue work at any time. */
    bool stream_is_lent, nccl_is_lent;

    const struct jr_gpu_collectives *collectives;
};

extern struct jr_gpu jr_gpu;

struct jr_gpu_facts {
    char name[128];
    CUuuid uuid;
    char bus[32]; /* its PCI address, which MIG slices share */
    int architecture, driver_version;
};

/* gpu.c. The first two initialise CUDA, after which a process can't fork a rank. */
bool jr_gpu_count(int *count, struct jr_error *err);
bool jr_gpu_describe(int index, struct jr_gpu_facts *facts, struct jr_error *err);
bool jr_gpu_start(int index, struct jr_error *err);
bool jr_gpu_check(CUresult result, const char *what, struct jr_error *err);

/* Before a call that enqueues work; jr_watchdog_leave comes after it. */
bool jr_gpu_begin_work(const char *call, struct jr_error *err);

/* Until the stream is idle. It polls, so it notices failures here and on other ranks. A closing
 * rank gets its own work whatever has failed. */
bool jr_gpu_wait(struct jr_error *err);

/* memory.c */
bool jr_gpu_allocate(size_t bytes, struct jr_block *block, struct jr_error *err);
void jr_gpu_release(const struct jr_block *block);
bool jr_gpu_upload(void *to, const void *from, size_t bytes, struct jr_error *err);
bool jr_gpu_download(void *to, const void *from, size_t bytes, struct jr_error *err);
bool jr_gpu_copy(void *to, const void *from, size_t bytes, struct jr_error *err);

/* Before a call in which a library may allocate for itself. */
bool jr_gpu_make_room(struct jr_error *err);

/* Whether a kind of call has not been seen lately. */
bool jr_gpu_is_new(uint64_t kind);

/* Called when the GPU is full, to release tensors that are no longer in use. */
extern void (*jr_gpu_collect_garbage)(void);

/* launch.c */
extern const struct jr_kernels jr_gpu_kernels;
/* What a kernel found wrong with its input. The stream must be idle. */
bool jr_gpu_take_fault(struct jr_error *err);

/* Gives every kernel, as cuModuleLoadData takes them. The image lasts until a library is needed. */
extern const char *(*jr_gpu_find_kernels)(struct jr_error *err);

/* compile.c: every kernel, for a target such as sm_90 or compute_90. The caller frees the image. */
char *jr_gpu_compile(const char *target, size_t *bytes, struct jr_error *err);
/* All that an image depends on, beside its target and NVRTC. It ends in NULL. */
extern const char *const jr_gpu_sources[];

/* blas.c */
bool jr_gpu_matmul(const struct jr_matmul *args, struct jr_error *err);

/* watchdog.c: ends the rank if a call between these two outlasts its time-out. */
bool jr_watchdog_start(struct jr_error *err);
void jr_watchdog_enter(const char *call);
void jr_watchdog_leave(void);
