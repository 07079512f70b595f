/* The memory that the ranks of a node share: one memfd that grows on demand. An offset into it
 * means the same in every rank. It has no name, so it goes when the last process that maps it does.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Claims are multiples of this, which is a whole number of pages on every supported machine. */
#define JR_ARENA_UNIT ((size_t)65536)

struct jr_arena {
    int fd; /* a supervisor may pass it to another on its node */
    /* Each view maps the file from its start and is larger than the last. Old ones stay, which
     * keeps every address valid. */
    struct jr_arena_view {
        char *base;
        size_t bytes;
    } views[128];
    size_t view_count;
};

/* On a rank: the one that its supervisor made before the fork. */
extern struct jr_arena jr_own_arena;

/* After a failure of these two there is nothing to destroy. */
bool jr_arena_create(struct jr_arena *arena, struct jr_error *err);
bool jr_arena_adopt(struct jr_arena *arena, int fd, struct jr_error *err);
void jr_arena_destroy(struct jr_arena *arena);

/* Takes zeroed space that nobody has used. The offset is never 0. */
void *jr_arena_claim(struct jr_arena *arena, size_t bytes, uint64_t *offset, struct jr_error *err);

/* The address of a range that any rank claimed; it stays valid. NULL if it can't be mapped. */
void *jr_arena_reach(struct jr_arena *arena, uint64_t offset, size_t bytes, struct jr_error *err);

/* Returns a claimed range's pages to the system; the range reads as zeros and stays usable. */
void jr_arena_discard(const struct jr_arena *arena, uint64_t offset, size_t bytes);
