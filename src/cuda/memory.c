/* GPU memory, and copies. With one stream a released block can be reused at once, even if work on
 * it is pending. Only a full GPU gets blocks back, since cuMemFree waits for that work. */
#include "base/buffer.h"
#include "base/numbers.h"
#include "cuda/gpu.h"
#include "memory/size_class.h"
#include "rank/wait.h"

/* Larger blocks are kept at their own size, where rounding up would waste too much. */
#define EXACT_BYTES (64 * JR_MIB)
/* Left free for NCCL, cuBLAS and kernels' code, as far as spare blocks can give it. */
#define MOST_HEADROOM (1024 * JR_MIB)

void (*jr_gpu_collect_garbage)(void);

/* Stacks of jr_block. */
static struct jr_buffer spare[JR_SIZE_CLASSES];

static CUdeviceptr address(const void *data)
{
    return (CUdeviceptr)(uintptr_t)data;
}

static bool reuse(size_t class, size_t bytes, struct jr_block *block)
{
    struct jr_block *blocks = (struct jr_block *)spare[class].data;
    for (size_t count = spare[class].length / sizeof *block, i = count; i-- > 0;) {
        if (blocks[i].bytes >= bytes) {
            *block = blocks[i];
            blocks[i] = blocks[count - 1];
            spare[class].length -= sizeof *block;
            return true;
        }
    }
    return false;
}

static bool free_spare_blocks(struct jr_error *err)
{
    jr_gpu_collect_garbage();
    if (!jr_gpu_wait(err))
        return false;
    for (size_t class = 0; class < JR_SIZE_CLASSES; class ++) {
        for (struct jr_block block; reuse(class, 0, &block);)
            jr_driver.cuMemFree_v2(address(block.data));
    }
    return true;
}

bool jr_gpu_make_room(struct jr_error *err)
{
    size_t available = 0, total = 0;
    return jr_gpu_check(jr_driver.cuMemGetInfo_v2(&available, &total), "cuMemGetInfo", err) &&
           (available >= jr_min(total / 8, MOST_HEADROOM) || free_spare_blocks(err));
}

bool jr_gpu_is_new(uint64_t kind)
{
    static uint64_t seen[4096];
    uint64_t *place = &seen[kind * 0x9E3779B97F4A7C15 >> 52];
    bool is_new = *place != kind;
    *place = kind;
    return is_new;
}

bool jr_gpu_allocate(size_t bytes, struct jr_block *block, struct jr_error *err)
{
    size_t rounded;
    size_t class = jr_size_class(bytes, &rounded);
    rounded = bytes > EXACT_BYTES ? bytes : rounded;
    if (reuse(class, rounded, block))
        return true;
    CUdeviceptr data = 0;
    jr_watchdog_enter("cuMemAlloc");
    CUresult result = jr_driver.cuMemAlloc_v2(&data, rounded);
    jr_watchdog_leave();
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        if (!free_spare_blocks(err))
            return false;
        result = jr_driver.cuMemAlloc_v2(&data, rounded);
    }
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        size_t available = 0, total = 0;
        jr_driver.cuMemGetInfo_v2(&available, &total);
        return jr_fail(err, "out of memory on %s: %zu MiB asked for, and %zu of %zu MiB are free",
                       jr_gpu.device.name, bytes / JR_MIB, available / JR_MIB, total / JR_MIB);
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers */
    *block = (struct jr_block){.data = (void *)(uintptr_t)data, .bytes = rounded};
    return jr_gpu_check(result, "cuMemAlloc", err);
}

void jr_gpu_release(const struct jr_block *block)
{
    size_t rounded;
    jr_buffer_append(&spare[jr_size_class(block->bytes, &rounded)], block, sizeof *block);
}

static bool enqueued(CUresult result, struct jr_error *err)
{
    jr_watchdog_leave();
    return jr_gpu_check(result, "a copy", err);
}

static bool is_stream_done(void *unused)
{
    (void)unused;
    return jr_driver.cuStreamQuery(jr_gpu.stream) != CUDA_ERROR_NOT_READY;
}

/* The host's memory may be on the stack. Nothing in the stream waits for a peer. */
static bool await_copy(struct jr_error *err)
{
    if (jr_gpu_wait(err))
        return true;
    jr_wait_for_release(is_stream_done, NULL, err);
    return false;
}

/* From memory that it knows, such as a native network's pinned memory, the driver copies later.
 * Any other it has read by the time it returns. */
static bool is_read_later(const void *from)
{
    unsigned type = 0;
    return jr_driver.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                           address(from)) == CUDA_SUCCESS;
}

/* A copy with ordinary host memory can block in the driver, where a dead peer would go unnoticed.
 * So these two wait first. It may block for as long as the rank's own work takes, so the watchdog
 * doesn't time it. */
bool jr_gpu_upload(void *to, const void *from, size_t bytes, struct jr_error *err)
{
    if (bytes == 0)
        return true;
    if ((jr_gpu.awaits_peers || jr_gpu.nccl_is_lent) && !jr_gpu_wait(err))
        return false;
    return jr_gpu_begin_work(NULL, err) &&
           enqueued(jr_driver.cuMemcpyHtoDAsync_v2(address(to), from, bytes, jr_gpu.stream), err) &&
           (!is_read_later(from) || await_copy(err));
}

bool jr_gpu_download(void *to, const void *from, size_t bytes, struct jr_error *err)
{
    return bytes == 0 ||
           (jr_gpu_wait(err) && jr_gpu_begin_work(NULL, err) &&
            enqueued(jr_driver.cuMemcpyDtoHAsync_v2(to, address(from), bytes, jr_gpu.stream),
                     err) &&
            await_copy(err));
}

bool jr_gpu_copy(void *to, const void *from, size_t bytes, struct jr_error *err)
{
    if (bytes == 0 || to == from)
        return true;
    if (address(to) >= address(from) + bytes || address(from) >= address(to) + bytes) {
        return jr_gpu_begin_work("a copy", err) &&
               enqueued(
                   jr_driver.cuMemcpyDtoDAsync_v2(address(to), address(from), bytes, jr_gpu.stream),
                   err);
    }
    struct jr_block between;
    if (!jr_gpu_allocate(bytes, &between, err))
        return false;
    bool done =
        jr_gpu_copy(between.data, from, bytes, err) && jr_gpu_copy(to, between.data, bytes, err);
    jr_gpu_release(&between);
    return done;
}
