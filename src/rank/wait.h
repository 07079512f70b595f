/* Waiting for other ranks: fast when they are near, cheap when they are late, and never for ever.
 */
#pragma once

#include "base/error.h"

struct jr_wait {
    /* The first rank, numbered `from` or above, that is still awaited; else JR_NO_RANK. */
    int (*next_absent)(const struct jr_wait *wait, int from);
    /* A cheaper way to ask whether nobody is. */
    bool (*is_over)(struct jr_wait *wait);

    /* The rest is for a wait on the network or a device, which no rank of this domain will end. */
    void (*sleep)(struct jr_wait *wait, double seconds);
    const char *subject; /* in messages, before the rank's last call */
    bool has_moved;      /* set by is_over, to start the time-out afresh */
    bool has_no_deadline;
    bool outlasts_failure; /* it goes on while the job is being ended */
};

/* Fails on a time-out, a deadlock, an awaited rank's exit, or the end of the job. */
bool jr_wait(struct jr_wait *wait, struct jr_error *err);

/* For a call that has failed for `reason`, while others may still touch its memory. This wait can't
 * be given up, so if it outlasts another time-out, the failure is reported from here, which
 * ends the job. */
void jr_wait_for_release(bool (*is_released)(void *context), void *context,
                         const struct jr_error *reason);

/* Fails for a peer that gave up the call first. If the job is ending, that is the better reason. */
bool jr_fail_abandoned_by(int rank, struct jr_error *err);

/* For a `sleep` that has to poll: a small part of the time waited so far. */
double jr_wait_nap_seconds(void);

/* Between two looks at memory that another core will write. */
static inline void jr_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
