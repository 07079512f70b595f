/* DOUBLE_HEALTH has a letter for each GPU: l, it is lost; e, it has uncorrected errors; r, a row
 * waits to be remapped; p, the process DOUBLE_HOLDER holds it; h, asking about it hangs; u, that
 * fails; f, its processes may not be listed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "double.h"

#define UNKNOWN 999

static char devices[64];

static bool is(nvmlDevice_t device, char letter)
{
    const char *health = getenv("DOUBLE_HEALTH");
    size_t index = (size_t)((char *)device - devices);
    return health != NULL && index < strlen(health) && health[index] == letter;
}

nvmlReturn_t nvmlInit_v2(void)
{
    return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result)
{
    return "failure";
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = (unsigned)double_setting("DOUBLE_GPUS", 4);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    *device = (nvmlDevice_t)&devices[index];
    while (is(*device, 'h'))
        pause();
    if (is(*device, 'u'))
        return UNKNOWN;
    return is(*device, 'l') ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length)
{
    snprintf(uuid, length, "GPU-%02x000000-0000-0000-0000-000000000000",
             (int)((char *)device - devices));
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *processes)
{
    if (is(device, 'f'))
        return NVML_ERROR_NO_PERMISSION;
    unsigned room = *count;
    *count = is(device, 'p');
    if (*count > room)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    if (*count > 0)
        *processes = (nvmlProcessInfo_t){(unsigned)double_setting("DOUBLE_HOLDER", 1), 3ULL << 30};
    return NVML_SUCCESS;
}

/* GPUs without ECC refuse these two. */
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t counter, unsigned long long *count)
{
    REQUIRE(type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && counter == NVML_VOLATILE_ECC);
    *count = 2;
    return is(device, 'e') ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected,
                                       unsigned *uncorrected, unsigned *is_pending,
                                       unsigned *has_failed)
{
    *corrected = *has_failed = 0;
    *uncorrected = *is_pending = 1;
    return is(device, 'r') ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}
