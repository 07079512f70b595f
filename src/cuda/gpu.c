#include "cuda/gpu.h"

#include <math.h>
#include <stdio.h>

#include "os/clock.h"
#include "os/signals.h"
#include "rank/self.h"
#include "rank/wait.h"

/* The driver's queue holds about 1,024 entries, and a call may make several. */
#define MOST_QUEUED_BEHIND_PEERS 256

struct jr_gpu jr_gpu;

bool jr_gpu_check(CUresult result, const char *what, struct jr_error *err)
{
    if (result == CUDA_SUCCESS)
        return true;
    const char *text = NULL;
    if (jr_driver.cuGetErrorString(result, &text) != CUDA_SUCCESS || text == NULL)
        text = result == CUDA_ERROR_STUB_LIBRARY ? "libcuda is the toolkit's stub, and no driver"
                                                 : "no text";
    return jr_fail(err, "CUDA failed in %s: %s (error %d)", what, text, result);
}

bool jr_gpu_count(int *count, struct jr_error *err)
{
    *count = 0;
    if (!jr_cuda_need(JR_DRIVER, err))
        return false;
    sigset_t before = jr_signals_hold();
    CUresult result = jr_driver.cuInit(0);
    jr_signals_release(&before);
    return result == CUDA_ERROR_NO_DEVICE ||
           (jr_gpu_check(result, "cuInit", err) &&
            jr_gpu_check(jr_driver.cuDeviceGetCount(count), "cuDeviceGetCount", err));
}

static bool get_attribute(int *value, CUdevice_attribute attribute, CUdevice device,
                          struct jr_error *err)
{
    return jr_gpu_check(jr_driver.cuDeviceGetAttribute(value, attribute, device),
                        "cuDeviceGetAttribute", err);
}

bool jr_gpu_describe(int index, struct jr_gpu_facts *facts, struct jr_error *err)
{
    CUdevice device;
    int count, major = 0, minor = 0;
    if (!jr_gpu_count(&count, err) ||
        !jr_gpu_check(jr_driver.cuDeviceGet(&device, index), "cuDeviceGet", err))
        return false;
    *facts = (struct jr_gpu_facts){0};
    if (!jr_gpu_check(jr_driver.cuDeviceGetName(facts->name, sizeof facts->name - 1, device),
                      "cuDeviceGetName", err) ||
        !get_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device, err) ||
        !get_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device, err) ||
        !jr_gpu_check(jr_driver.cuDriverGetVersion(&facts->driver_version), "cuDriverGetVersion",
                      err))
        return false;
    facts->architecture = 10 * major + minor;
    return jr_gpu_check(jr_driver.cuDeviceGetUuid_v2(&facts->uuid, device), "cuDeviceGetUuid",
                        err) &&
           jr_gpu_check(jr_driver.cuDeviceGetPCIBusId(facts->bus, sizeof facts->bus - 1, device),
                        "cuDeviceGetPCIBusId", err);
}

bool jr_gpu_start(int index, struct jr_error *err)
{
    static char name[24];
    struct jr_gpu_facts facts;
    CUdevice device;
    CUcontext context;
    sigset_t before = jr_signals_hold();
    /* The primary context, which modules that use the CUDA runtime share. */
    bool started = jr_gpu_describe(index, &facts, err) && jr_watchdog_start(err) &&
                   jr_gpu_check(jr_driver.cuDeviceGet(&device, index), "cuDeviceGet", err) &&
                   jr_gpu_check(jr_driver.cuDevicePrimaryCtxRetain(&context, device),
                                "cuDevicePrimaryCtxRetain", err) &&
                   jr_gpu_check(jr_driver.cuCtxSetCurrent(context), "cuCtxSetCurrent", err) &&
                   jr_gpu_check(jr_driver.cuStreamCreate(&jr_gpu.stream, CU_STREAM_NON_BLOCKING),
                                "cuStreamCreate", err);
    jr_signals_release(&before);
    if (!started)
        return false;
    snprintf(name, sizeof name, "cuda:%d", index);
    jr_gpu.index = index;
    jr_gpu.device = (struct jr_device){
        .name = name,
        .allocate = jr_gpu_allocate,
        .release = jr_gpu_release,
        .upload = jr_gpu_upload,
        .download = jr_gpu_download,
        .copy = jr_gpu_copy,
        .wait = jr_gpu_wait,
        .kernels = &jr_gpu_kernels,
    };
    jr_accelerator = &jr_gpu.device;
    return true;
}

struct stream_wait {
    struct jr_wait wait;
    bool has_failed;
    double in_disorder_since;
    struct jr_error *err;
};

/* Some rank may never queue its part of a collective. */
static bool is_in_disorder(void)
{
    return jr_self.cell->closing && !jr_control_is_orderly(jr_self.control);
}

/* Work behind a collective runs once that is aborted, so the rank can still save what it has. */
static void abort_if_stuck(struct stream_wait *wait)
{
    struct jr_error ignored;
    if (wait->in_disorder_since == 0)
        wait->in_disorder_since = jr_clock();
    if (!jr_self.timed_out && jr_gpu.collectives->are_healthy(&ignored) &&
        jr_clock() - wait->in_disorder_since < jr_gpu.patience)
        return;
    fputs("warning: a collective on the GPU was aborted unfinished; its tensors, and all that was "
          "worked out from them since, may be wrong\n",
          stderr);
    jr_gpu.collectives->abort();
    jr_gpu.collectives = NULL;
    jr_gpu.awaits_peers = jr_gpu.nccl_is_lent = false;
}

static bool is_idle(struct jr_wait *base)
{
    struct stream_wait *wait = (struct stream_wait *)base;
    CUresult state = jr_driver.cuStreamQuery(jr_gpu.stream);
    bool has_collectives = jr_gpu.awaits_peers && jr_gpu.collectives != NULL;
    if (has_collectives && is_in_disorder()) {
        if (state == CUDA_ERROR_NOT_READY)
            abort_if_stuck(wait);
        base->has_moved = true;
    } else if (has_collectives && !jr_gpu.collectives->are_healthy(wait->err)) {
        return wait->has_failed = true;
    }
    wait->has_failed =
        state != CUDA_ERROR_NOT_READY && !jr_gpu_check(state, "the GPU's work", wait->err);
    return wait->has_failed || state == CUDA_SUCCESS;
}

static int nobody(const struct jr_wait *wait, int from)
{
    (void)wait, (void)from;
    return JR_NO_RANK;
}

static void nap(struct jr_wait *wait, double seconds)
{
    (void)wait;
    jr_nap(fmin(seconds, jr_wait_nap_seconds()));
}

bool jr_gpu_wait(struct jr_error *err)
{
    if (jr_gpu.queued == 0 && !jr_gpu.stream_is_lent)
        return true;
    jr_gpu.awaits_peers |= jr_gpu.nccl_is_lent;
    struct stream_wait wait = {
        {nobody, is_idle, .sleep = nap,
         .subject = jr_gpu.awaits_peers ? "the GPU's work up to " : "the GPU's work after ",
         .has_no_deadline = !jr_gpu.awaits_peers, .outlasts_failure = jr_self.cell->closing},
        .err = err};
    if (!jr_wait(&wait.wait, err) || wait.has_failed)
        return false;
    jr_gpu.queued = 0;
    jr_gpu.awaits_peers = false;
    return !jr_gpu.may_have_fault || jr_gpu_take_fault(err);
}

/* On a full queue the driver blocks, where a dead peer would go unnoticed. */
bool jr_gpu_begin_work(const char *call, struct jr_error *err)
{
    if (jr_gpu.awaits_peers && jr_gpu.queued >= MOST_QUEUED_BEHIND_PEERS && !jr_gpu_wait(err))
        return false;
    jr_gpu.queued++;
    jr_watchdog_enter(call);
    return true;
}
