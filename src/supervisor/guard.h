/* Splits jobrun into the front process, which the user started, and the supervisor below it. Both
 * are child subreapers in different sessions, so when either is killed the other ends every
 * descendant. */
#pragma once

#include <limits.h>

#include "base/error.h"

struct jr_guard_result {
    bool in_supervisor;
    /* The rest is for the front process, where the call returns once everything has ended. */
    int wait_status;
    char note[PATH_MAX]; /* the supervisor's last jr_guard_note */
};

bool jr_guard_split(struct jr_guard_result *result, struct jr_error *err);

/* Leaves the front process a text, in case the supervisor is killed. */
void jr_guard_note(const char *text);

/* Until this call a stop signal ends the supervisor and all below it at once. Afterwards signals
 * wait for the event loop, so that a run's records are always completed. */
void jr_guard_defer_signals(void);

/* Waits up to `seconds` for a deferred signal that asks to stop, and returns it, or 0. The death of
 * the front process counts as SIGKILL. */
int jr_guard_await_stop(double seconds);
