/* Host memory for tensors. In a rank with peers it comes from the arena, where they can read it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct jr_block {
    void *data;      /* aligned to a cache line */
    uint64_t offset; /* in the arena; 0 for memory that only this process sees */
    size_t bytes;
};

/* From now on, allocate in the arena. */
void jr_heap_share(void);

/* The contents are unspecified. */
bool jr_heap_allocate(size_t bytes, struct jr_block *block, struct jr_error *err);
void jr_heap_release(const struct jr_block *block);
