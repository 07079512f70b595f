/* The rank's one GPU. All of its work goes on one stream, in order. */
#pragma once

#include <stdint.h>

#include "cuda/libraries.h"
#include "tensor/device.h"

struct jr_gpu {
    struct jr_device device; /* its name is NULL until it is started */
    int index;
    int architecture; /* 90 for sm_90 */
    CUstream stream;

    /* Since the stream was last idle. */
    bool has_work;
    bool awaits_peers; /* so a wait can time out */
    bool may_have_fault;

    /* A native network may enqueue work at any time. */
    bool stream_is_lent, nccl_is_lent;

    bool (*collectives_are_healthy)(struct jr_error *err);
};

extern struct jr_gpu jr_gpu;

struct jr_gpu_facts {
    char name[128];
    CUuuid uuid;
    int architecture, driver_version;
};

/* gpu.c. The first two initialise CUDA, after which a process can't fork a rank. */
bool jr_gpu_count(int *count, struct jr_error *err);
bool jr_gpu_describe(int index, struct jr_gpu_facts *facts, struct jr_error *err);
bool jr_gpu_start(int index, struct jr_error *err);
bool jr_gpu_check(CUresult result, const char *what, struct jr_error *err);

/* Until the stream is idle. It polls, so it notices failures here and on other ranks. */
bool jr_gpu_wait(struct jr_error *err);

/* memory.c */
bool jr_gpu_allocate(size_t bytes, struct jr_block *block, struct jr_error *err);
void jr_gpu_release(const struct jr_block *block);
bool jr_gpu_upload(void *to, const void *from, size_t bytes, struct jr_error *err);
bool jr_gpu_download(void *to, const void *from, size_t bytes, struct jr_error *err);
bool jr_gpu_copy(void *to, const void *from, size_t bytes, struct jr_error *err);

/* Called when the GPU is full, to release tensors that are no longer in use. */
extern void (*jr_gpu_collect_garbage)(void);

/* launch.c */
extern const struct jr_kernels jr_gpu_kernels;
/* What a kernel found wrong with its input. The stream must be idle. */
bool jr_gpu_take_fault(struct jr_error *err);

/* compile.c: every kernel, as a cubin that the caller frees. */
char *jr_gpu_compile(int architecture, size_t *bytes, struct jr_error *err);

/* blas.c */
bool jr_gpu_matmul(const struct jr_matmul *args, struct jr_error *err);

/* watchdog.c: ends the rank if a call between these two outlasts its time-out. */
bool jr_watchdog_start(struct jr_error *err);
void jr_watchdog_enter(const char *call);
void jr_watchdog_leave(void);
