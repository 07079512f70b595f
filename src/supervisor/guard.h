/* Splits jobrun into the front process, which the user started, and the supervisor below it. Both
 * are child subreapers in different sessions, so when either is killed the other ends every
 * descendant. */
#pragma once

#include <limits.h>

#include "base/error.h"

/* Paths that the front process needs if the supervisor is killed: the run directory, and the sync
 * file and its draft, to remove. */
enum jr_note { JR_NOTE_DIR, JR_NOTE_SYNC_FILE, JR_NOTE_DRAFT, JR_NOTES };

struct jr_guard_result {
    bool in_supervisor;
    /* The rest is for the front process, where the call returns once everything has ended. */
    int supervisor; /* its pid */
    int wait_status;
    bool was_abandoned; /* it was blocked, and the user would not wait */
    char notes[JR_NOTES][PATH_MAX];
};

bool jr_guard_split(struct jr_guard_result *result, struct jr_error *err);

void jr_guard_note(enum jr_note topic, const char *text);

/* So that the front process can tell when the supervisor is blocked. */
void jr_guard_note_idle(bool is_idle);

/* Until this call a stop signal ends the supervisor and all below it at once. Afterwards signals
 * wait for the event loop, so that a run's records are always completed. */
void jr_guard_defer_signals(void);

/* A deferred signal that asks to stop, or 0. The death of the front process counts as SIGKILL. */
int jr_guard_pending_stop(void);
