#include "cuda/health.h"

#include "base/numbers.h"

bool jr_gpu_health_count(unsigned *count, struct jr_error *err)
{
    if (!jr_cuda_need(JR_NVML, err))
        return false;
    nvmlReturn_t result = jr_nvml.nvmlInit_v2();
    if (result == NVML_SUCCESS)
        result = jr_nvml.nvmlDeviceGetCount_v2(count);
    return result == NVML_SUCCESS ||
           jr_fail(err, "NVML failed: %s", jr_nvml.nvmlErrorString(result));
}

static bool is_answered(nvmlReturn_t result, struct jr_gpu_health *health)
{
    if (result == NVML_ERROR_GPU_IS_LOST) {
        health->is_lost = true;
    } else if (result == NVML_ERROR_NO_PERMISSION) {
        health->is_forbidden = true;
    } else if (result != NVML_SUCCESS && result != NVML_ERROR_NOT_SUPPORTED &&
               health->error == NULL) {
        health->error = jr_nvml.nvmlErrorString(result);
    }
    return result == NVML_SUCCESS;
}

void jr_gpu_health_of(unsigned index, struct jr_gpu_health *health)
{
    *health = (struct jr_gpu_health){0};
    nvmlDevice_t device;
    if (!is_answered(jr_nvml.nvmlDeviceGetHandleByIndex_v2(index, &device), health))
        return;
    is_answered(jr_nvml.nvmlDeviceGetUUID(device, health->uuid, sizeof health->uuid - 1), health);
    unsigned long long errors;
    if (is_answered(jr_nvml.nvmlDeviceGetTotalEccErrors(device, NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
                                                        NVML_VOLATILE_ECC, &errors),
                    health))
        health->uncorrected_errors = errors;
    unsigned corrected, uncorrected, is_pending, has_failed;
    if (is_answered(jr_nvml.nvmlDeviceGetRemappedRows(device, &corrected, &uncorrected, &is_pending,
                                                      &has_failed),
                    health)) {
        health->awaits_remapping = is_pending != 0;
        health->failed_remapping = has_failed != 0;
    }
    unsigned count = JR_LENGTH(health->processes);
    if (is_answered(
            jr_nvml.nvmlDeviceGetComputeRunningProcesses_v3(device, &count, health->processes),
            health))
        health->process_count = count;
}
