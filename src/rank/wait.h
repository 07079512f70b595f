/* Waiting for other ranks: fast when they are near, cheap when they are late, and never for ever.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct jr_wait {
    /* The first rank of this node, numbered `from` or above, that is still awaited; else
     * JR_NO_RANK. */
    int (*next_absent)(const struct jr_wait *wait, int from);
    /* A cheaper way to ask whether nobody is. */
    bool (*is_over)(struct jr_wait *wait);
    /* Names the call that waits, for messages. */
    void (*describe)(const struct jr_wait *wait, char *text, size_t size);
};

/* Fails on a time-out, a deadlock, an awaited rank's exit, or the end of the job. */
bool jr_wait(struct jr_wait *wait, struct jr_error *err);
