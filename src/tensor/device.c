#include "tensor/device.h"

#include <string.h>

const struct jr_device *jr_device_find(const char *name, struct jr_error *err)
{
    if (strcmp(name, "cpu") == 0)
        return jr_cpu_device();
    jr_error_set(err, "no device '%s' in this process; pass ctx.device or \"cpu\"", name);
    return NULL;
}
