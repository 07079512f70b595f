/* Finding and telling the step at which members made different calls. */
#pragma once

#include "comm/shm/shm.h"

/* All have posted step `now`. Fails for a mismatch in its window, unless a member was told of that
 * at an earlier step, and has chosen to go on. So members that ask at the same step all fail
 * together, and stay in step. */
bool jr_shm_check_window(const struct jr_comm *comm, uint64_t now, struct jr_error *err);
