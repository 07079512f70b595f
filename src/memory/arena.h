/* The memory that the ranks of a node share: one memfd that grows on demand. An offset into it
 * means the same in every rank. It has no name, so it goes when the last process that maps it does.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Claims are multiples of this, which is a whole number of pages on every supported machine. */
#define JR_ARENA_UNIT ((size_t)65536)

/* Made before the ranks are forked, which inherit it. */
bool jr_arena_create(struct jr_error *err);
void jr_arena_destroy(void);

/* For a supervisor to pass to another on its node, and for that one to take. */
int jr_arena_descriptor(void);
bool jr_arena_adopt(int descriptor, struct jr_error *err);

/* Takes zeroed space that nobody has used. The offset is never 0. */
void *jr_arena_claim(size_t bytes, uint64_t *offset, struct jr_error *err);

/* The address of a range that any rank claimed; it stays valid. NULL if it can't be mapped. */
void *jr_arena_reach(uint64_t offset, size_t bytes, struct jr_error *err);

/* Returns a claimed range's pages to the system; the range reads as zeros and stays usable. */
void jr_arena_discard(uint64_t offset, size_t bytes);
