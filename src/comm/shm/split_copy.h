/* A copy that two ranks make together. The owner of the destination takes chunks from the front,
 * and a helper, while it has nothing else to do, from the back. */
#pragma once

#include <stdatomic.h>

#include "base/numbers.h"
#include "comm/backend.h"

/* In shared memory, and zeros at first. */
struct jr_split_copy {
    _Alignas(JR_CACHE_LINE) _Atomic uint64_t left; /* chunks: the first, and above it the end */
    _Atomic uint64_t destination;                  /* in the arena */
    _Atomic uint64_t helped;                       /* chunks that the helper has completed */
};

/* Copies until no chunk is left. The helper is done with `to` once `helped` is what this returns.
 */
uint64_t jr_split_copy_lead(struct jr_split_copy *copy, struct jr_span to, const char *from,
                            size_t bytes);

/* Does nothing unless the other has begun. Returns whether it has copied anything. */
bool jr_split_copy_help(struct jr_split_copy *copy, const char *from, size_t bytes);

/* For the helper, once the other can't be copying. */
static inline void jr_split_copy_forget(struct jr_split_copy *copy)
{
    copy->left = 0;
}
