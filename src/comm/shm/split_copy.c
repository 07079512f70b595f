#include "comm/shm/split_copy.h"

#include <string.h>

#include "memory/arena.h"

#define LEAST_CHUNK_BYTES (16 * JR_KIB)
#define MOST_CHUNKS 16
#define END_SHIFT 32

static size_t chunk_bytes(size_t bytes)
{
    return jr_max(LEAST_CHUNK_BYTES, jr_round_up(bytes / MOST_CHUNKS, JR_CACHE_LINE));
}

static void copy_chunk(char *to, const char *from, size_t bytes, uint64_t chunk)
{
    size_t first = chunk * chunk_bytes(bytes);
    memcpy(to + first, from + first, jr_min(chunk_bytes(bytes), bytes - first));
}

static bool is_empty(uint64_t left)
{
    return (uint32_t)left >= left >> END_SHIFT;
}

uint64_t jr_split_copy_lead(struct jr_split_copy *copy, struct jr_span to, const char *from,
                            size_t bytes)
{
    uint64_t chunks = (bytes + chunk_bytes(bytes) - 1) / chunk_bytes(bytes);
    if (to.offset == 0 || chunks < 2) {
        memcpy(to.data, from, bytes);
        return 0;
    }
    atomic_store_explicit(&copy->helped, 0, memory_order_relaxed);
    atomic_store_explicit(&copy->destination, to.offset, memory_order_relaxed);
    atomic_store_explicit(&copy->left, chunks << END_SHIFT | 1, memory_order_release);
    uint64_t left = chunks << END_SHIFT;
    for (; !is_empty(left); left = atomic_fetch_add(&copy->left, 1))
        copy_chunk(to.data, from, bytes, (uint32_t)left);
    return chunks - (left >> END_SHIFT);
}

bool jr_split_copy_help(struct jr_split_copy *copy, const char *from, size_t bytes)
{
    bool has_helped = false;
    for (uint64_t left; !is_empty(left = atomic_load(&copy->left));) {
        struct jr_error ignored;
        char *to = jr_arena_reach(&jr_own_arena, copy->destination, bytes, &ignored);
        if (to == NULL)
            break;
        if (!atomic_compare_exchange_strong(&copy->left, &left, left - (1ULL << END_SHIFT)))
            continue;
        copy_chunk(to, from, bytes, (left >> END_SHIFT) - 1);
        atomic_fetch_add(&copy->helped, 1);
        has_helped = true;
    }
    return has_helped;
}
