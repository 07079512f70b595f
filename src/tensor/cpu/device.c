/* The CPU as a device. */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "tensor/cpu/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

static const struct jr_isa isas[] = {
    {"baseline", &jr_kernels_baseline, jr_combine_baseline},
#ifdef __x86_64__
    {"avx2", &jr_kernels_avx2, jr_combine_avx2},
    {"avx512", &jr_kernels_avx512, jr_combine_avx512},
#endif
};

static size_t best_supported(void)
{
#ifdef __x86_64__
    unsigned a, b, c, d;
    bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) != 0 && (c & bit_F16C) != 0;
    if (has_f16c && __builtin_cpu_supports("avx2")) {
        return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                       __builtin_cpu_supports("avx512vl")
                   ? 2
                   : 1;
    }
#endif
    return 0;
}

const struct jr_isa *jr_cpu_isa(void)
{
    static const struct jr_isa *chosen;
    if (chosen == NULL) {
        const char *wanted = getenv("JOBRUN_SIMD");
        size_t best = best_supported();
        chosen = &isas[best];
        for (size_t i = 0; wanted != NULL && i < best; i++)
            chosen = strcmp(isas[i].name, wanted) == 0 ? &isas[i] : chosen;
    }
    return chosen;
}

static bool move_bytes(void *to, const void *from, size_t bytes, struct jr_error *err)
{
    (void)err;
    memmove(to, from, bytes);
    return true;
}

const struct jr_device *jr_cpu_device(void)
{
    static struct jr_device device = {
        .name = "cpu",
        .is_host = true,
        .allocate = jr_heap_allocate,
        .release = jr_heap_release,
        .upload = move_bytes,
        .download = move_bytes,
        .copy = move_bytes,
    };
    if (device.kernels == NULL)
        device.kernels = jr_cpu_isa()->kernels;
    return &device;
}
