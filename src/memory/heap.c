#include "memory/heap.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "memory/arena.h"
#include "memory/size_class.h"
#include "os/machine.h"

/* Smaller blocks are cut from chunks and always kept; from here up, each has its own pages. */
#define LARGE_BYTES (4 * JR_ARENA_UNIT)
#define CHUNK_BYTES (4 * LARGE_BYTES)
/* Freed large blocks keep their pages up to this total, since faulting them in again is slow. */
#define KEPT_BYTES (128 * JR_MIB)

static bool shared;
static struct jr_block chunk;
static size_t kept_bytes;
/* Stacks of jr_block, by size class: those with pages, and those whose pages were given back. */
static struct jr_buffer warm[JR_SIZE_CLASSES];
static struct jr_buffer cold[JR_SIZE_CLASSES];

void jr_heap_share(void)
{
    shared = true;
}

static bool pop(struct jr_buffer *stack, struct jr_block *block)
{
    if (stack->length == 0)
        return false;
    stack->length -= sizeof *block;
    *block = *(struct jr_block *)(stack->data + stack->length);
    return true;
}

static bool claim(size_t bytes, struct jr_block *block, struct jr_error *err)
{
    block->bytes = bytes;
    block->data = jr_arena_claim(&jr_own_arena, bytes, &block->offset, err);
    return block->data != NULL;
}

static bool cut_from_chunk(size_t bytes, struct jr_block *block, struct jr_error *err)
{
    if (chunk.bytes < bytes) {
        struct jr_block fresh;
        if (!claim(CHUNK_BYTES, &fresh, err))
            return false;
        chunk = fresh;
    }
    *block = (struct jr_block){chunk.data, chunk.offset, bytes};
    chunk =
        (struct jr_block){(char *)chunk.data + bytes, chunk.offset + bytes, chunk.bytes - bytes};
    return true;
}

bool jr_heap_allocate(size_t bytes, struct jr_block *block, struct jr_error *err)
{
    /* The kernel would promise it, and kill the process on first use. */
    if (bytes > jr_total_memory()) {
        return jr_fail(err, "out of memory: %zu MiB asked for, and this machine has %zu MiB",
                       bytes / JR_MIB, jr_total_memory() / JR_MIB);
    }
    if (!shared) {
        *block = (struct jr_block){.bytes = bytes};
        return posix_memalign(&block->data, JR_CACHE_LINE, jr_max(bytes, 1)) == 0 ||
               jr_fail(err, "out of memory: cannot allocate %zu bytes", bytes);
    }
    size_t rounded;
    size_t class = jr_size_class(bytes, &rounded);
    if (pop(&warm[class], block)) {
        kept_bytes -= rounded >= LARGE_BYTES ? rounded : 0;
        return true;
    }
    if (pop(&cold[class], block))
        return true;
    return rounded >= LARGE_BYTES ? claim(rounded, block, err)
                                  : cut_from_chunk(rounded, block, err);
}

void jr_heap_release(const struct jr_block *block)
{
    if (block->offset == 0) {
        free(block->data);
        return;
    }
    size_t rounded;
    size_t class = jr_size_class(block->bytes, &rounded);
    struct jr_buffer *stack = &warm[class];
    if (rounded >= LARGE_BYTES && kept_bytes + rounded > KEPT_BYTES) {
        jr_arena_discard(&jr_own_arena, block->offset, rounded);
        stack = &cold[class];
    } else if (rounded >= LARGE_BYTES) {
        kept_bytes += rounded;
    }
    jr_buffer_append(stack, block, sizeof *block);
}
