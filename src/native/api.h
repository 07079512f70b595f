/* The functions of jobrun.h that need no Lua. */
#pragma once

#include "comm/comm.h"
#include "jobrun.h"

struct jobrun_tensor {
    struct jr_tensor tensor;
};

/* What `error` returns. */
extern struct jr_error jr_native_error;

/* Fails for NULL. */
bool jr_native_exists(const void *argument);

void jr_native_fill(struct jobrun *job, struct jr_comm *comm);

/* dlpack.c */
struct DLManagedTensor *jr_tensor_to_dlpack(const struct jr_tensor *tensor, struct jr_error *err);
bool jr_tensor_from_dlpack(struct jr_tensor *out, struct DLManagedTensor *managed,
                           struct jr_error *err);
