/* What NVML knows of the machine's GPUs, whether or not CUDA shows them. */
#pragma once

#include "cuda/libraries.h"

/* What a GPU can't tell is left at 0. */
struct jr_gpu_health {
    char uuid[96];
    bool is_lost;
    bool is_forbidden;                     /* this user may not ask all of it */
    const char *error;                     /* NVML's words for the first other failure, or NULL */
    unsigned long long uncorrected_errors; /* since the driver was loaded */
    bool awaits_remapping, failed_remapping;
    unsigned process_count;
    nvmlProcessInfo_t processes[256];
};

bool jr_gpu_health_count(unsigned *count, struct jr_error *err);
void jr_gpu_health_of(unsigned index, struct jr_gpu_health *health);
