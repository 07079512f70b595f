/* All that a device provides: memory, copies and kernels. */
#pragma once

#include "base/error.h"
#include "memory/heap.h"
#include "tensor/kernel_args.h"

/* Faults that only a kernel can find. Each takes the value found and the largest allowed. */
#define JR_BAD_ROW "row index %lld is not between 0 and %lld"
#define JR_BAD_LABEL "label %lld is not between 0 and %lld"

struct jr_kernels {
    bool (*fill)(const struct jr_fill *args, struct jr_error *err);
    bool (*convert)(const struct jr_convert *args, struct jr_error *err);
    bool (*unary)(const struct jr_unary *args, struct jr_error *err);
    bool (*binary)(const struct jr_binary *args, struct jr_error *err);
    bool (*reduce)(const struct jr_reduce *args, struct jr_error *err);
    bool (*unfold)(const struct jr_patches *args, struct jr_error *err);
    bool (*fold)(const struct jr_patches *args, struct jr_error *err);
    bool (*gather_rows)(const struct jr_gather_rows *args, struct jr_error *err);
    bool (*cross_entropy)(const struct jr_cross_entropy *args, struct jr_error *err);
    bool (*adamw)(const struct jr_adamw *args, struct jr_error *err);
    bool (*random)(const struct jr_random *args, struct jr_error *err);
    bool (*matmul)(const struct jr_matmul *args, struct jr_error *err);
};

struct jr_device {
    const char *name;
    bool is_host;
    bool (*allocate)(size_t bytes, struct jr_block *block, struct jr_error *err);
    void (*release)(const struct jr_block *block);
    /* Host to device, device to host, and within the device. */
    bool (*upload)(void *to, const void *from, size_t bytes, struct jr_error *err);
    bool (*download)(void *to, const void *from, size_t bytes, struct jr_error *err);
    bool (*copy)(void *to, const void *from, size_t bytes, struct jr_error *err);
    /* Until its work is done. The host has none. */
    bool (*wait)(struct jr_error *err);
    const struct jr_kernels *kernels;
};

const struct jr_device *jr_cpu_device(void);

/* This process's GPU, or NULL. */
extern const struct jr_device *jr_accelerator;

/* NULL unless this process can use the device of that name. */
const struct jr_device *jr_device_find(const char *name, struct jr_error *err);
