/* Touches files at intervals, so that other hosts can tell that this process lives. It has a
 * thread of its own, since a network disk may stall. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Unless it runs already. Each path ends in a zero byte, of which `length` leaves out the last. On
 * failure errno says why. */
bool jr_heartbeat_start(const char *paths, size_t length, double seconds);

/* Waits for the thread to end. A rank that is forked beside it could inherit a lock that it holds.
 */
void jr_heartbeat_stop(void);

/* Whether, since the last call, it was started or has touched the file after a gap. */
bool jr_heartbeat_was_late(void);
