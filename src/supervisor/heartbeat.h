/* Touches a file at intervals, so that other hosts can tell that this process lives. It has a
 * thread of its own, since a network disk may stall. */
#pragma once

#include <stdbool.h>

/* Ends any earlier heartbeat. On failure errno says why. */
bool jr_heartbeat_start(const char *path, double seconds);

void jr_heartbeat_stop(void);

/* Whether, since the last call, the file was touched after a gap. */
bool jr_heartbeat_was_late(void);
