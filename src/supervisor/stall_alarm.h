/* A time-out for code that the supervisor runs in its own process, before it has an event loop. */
#pragma once

/* Calls `on_stall`, in a signal handler, once neither this process nor any below it has written
 * anything for `seconds`. Where the kernel doesn't count writes, none is seen. */
void jr_stall_alarm_set(double seconds, void (*on_stall)(void));

void jr_stall_alarm_clear(void);
