/* The GPU's table of kernels: each enqueues one of kernels.cu. */
#include "cuda/gpu.h"
#include "cuda/workspace.h"
#include "os/signals.h"

#define THREADS_PER_BLOCK 256
#define MOST_BLOCKS 8192

const char *(*jr_gpu_find_kernels)(struct jr_error *err);

static CUmodule module;
static struct jr_block workspace;

static bool clear_fault(struct jr_error *err)
{
    return jr_gpu_upload(workspace.data, &(struct jr_fault){0}, sizeof(struct jr_fault), err);
}

static bool load_module(struct jr_error *err)
{
    const char *image = jr_gpu_find_kernels(err);
    /* Loading code may wait for the device, and so behind a collective. */
    if (image == NULL || !jr_gpu_wait(err) || !jr_gpu_make_room(err) ||
        (workspace.data == NULL &&
         !jr_gpu_allocate(sizeof(struct jr_workspace), &workspace, err)) ||
        !clear_fault(err))
        return false;
    sigset_t before = jr_signals_hold();
    CUresult result = jr_driver.cuModuleLoadData(&module, image);
    jr_signals_release(&before);
    return jr_gpu_check(result, "cuModuleLoadData", err);
}

static bool launch(CUfunction *function, const char *name, const void *args, jr_int threads,
                   struct jr_error *err)
{
    if (threads == 0)
        return true;
    if (*function == NULL &&
        !((module != NULL || load_module(err)) && jr_gpu_wait(err) && jr_gpu_make_room(err) &&
          jr_gpu_check(jr_driver.cuModuleGetFunction(function, module, name), name, err)))
        return false;
    jr_int blocks = (threads + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK;
    void *parameters[] = {(void *)args, &workspace.data};
    if (!jr_gpu_begin_work(name, err))
        return false;
    CUresult result =
        jr_driver.cuLaunchKernel(*function, (unsigned)(blocks < MOST_BLOCKS ? blocks : MOST_BLOCKS),
                                 1, 1, THREADS_PER_BLOCK, 1, 1, 0, jr_gpu.stream, parameters, NULL);
    jr_watchdog_leave();
    return jr_gpu_check(result, name, err);
}

#define LAUNCHER(name, type, threads)                                                              \
    static bool launch_##name(const struct type *args, struct jr_error *err)                       \
    {                                                                                              \
        static CUfunction function;                                                                \
        return launch(&function, "jr_" #name "_kernel", args, threads, err);                       \
    }

/* clang-format off */
LAUNCHER(fill, jr_fill, args->count)
LAUNCHER(convert, jr_convert, args->count)
LAUNCHER(unary, jr_unary, args->count)
LAUNCHER(binary, jr_binary, args->axis.outer * args->axis.length * args->axis.inner)
LAUNCHER(reduce, jr_reduce, args->axis.outer * args->axis.inner)
LAUNCHER(reduce_parts, jr_reduce, JR_PARTS)
LAUNCHER(join_parts, jr_reduce, 1)
LAUNCHER(unfold, jr_patches,
         args->planes * args->down.kernel * args->across.kernel * args->down.positions * args->across.positions)
LAUNCHER(fold, jr_patches, args->planes * args->down.size * args->across.size)
LAUNCHER(gather_rows, jr_gather_rows, args->count * args->row_bytes)
LAUNCHER(cross_entropy, jr_cross_entropy, args->rows)
LAUNCHER(adamw, jr_adamw, args->count)
LAUNCHER(random, jr_random, args->count)

static bool reduce(const struct jr_reduce *args, struct jr_error *err)
/* clang-format on */
{
    if (args->axis.outer * args->axis.inner > 1 || args->axis.length < JR_PARTS)
        return launch_reduce(args, err);
    return launch_reduce_parts(args, err) && launch_join_parts(args, err);
}

static bool expect_fault(void)
{
    jr_gpu.may_have_fault = module != NULL;
    return true;
}

static bool gather_rows(const struct jr_gather_rows *args, struct jr_error *err)
{
    return launch_gather_rows(args, err) && expect_fault();
}

static bool cross_entropy(const struct jr_cross_entropy *args, struct jr_error *err)
{
    return launch_cross_entropy(args, err) && expect_fault();
}

bool jr_gpu_take_fault(struct jr_error *err)
{
    struct jr_fault fault;
    jr_gpu.may_have_fault = false;
    if (!jr_gpu_download(&fault, workspace.data, sizeof fault, err))
        return false;
    if (fault.kind == JR_NO_FAULT)
        return true;
    return clear_fault(err) &&
           jr_fail(err,
                   fault.kind == JR_FAULT_ROW ? "in an earlier gather_rows, " JR_BAD_ROW
                                              : JR_BAD_LABEL,
                   fault.found, fault.most);
}

const struct jr_kernels jr_gpu_kernels = {
    .fill = launch_fill,
    .convert = launch_convert,
    .unary = launch_unary,
    .binary = launch_binary,
    .reduce = reduce,
    .unfold = launch_unfold,
    .fold = launch_fold,
    .gather_rows = gather_rows,
    .cross_entropy = cross_entropy,
    .adamw = launch_adamw,
    .random = launch_random,
    .matmul = jr_gpu_matmul,
};
