#include "tensor/device.h"

#include <string.h>

const struct jr_device *jr_accelerator;

const struct jr_device *jr_device_find(const char *name, struct jr_error *err)
{
    if (strcmp(name, "cpu") == 0)
        return jr_cpu_device();
    if (jr_accelerator != NULL &&
        (strcmp(name, jr_accelerator->name) == 0 || strcmp(name, "cuda") == 0))
        return jr_accelerator;
    jr_error_set(err, "no device '%s' in this process; pass ctx.device or \"cpu\"", name);
    return NULL;
}
