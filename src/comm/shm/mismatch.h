/* Finding and telling the step at which members made different calls. */
#pragma once

#include "comm/shm/shm.h"

/* All have posted step `now`. Fails for a mismatch in its window, unless a member was told of that
 * at an earlier step, and has chosen to go on. So members that ask at the same step all fail
 * together, and stay in step. One that `has_returned` from its call at `now` leaves the telling
 * to those that wait for all in theirs. */
bool jr_shm_check_window(const struct jr_comm *comm, uint64_t now, bool has_returned,
                         struct jr_error *err);

/* Before a new mismatch is told. */
void jr_shm_forget_places(void);
