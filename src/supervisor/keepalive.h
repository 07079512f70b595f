/* Heartbeats on the links between supervisors. A thread that never blocks sends them, so that a
 * supervisor which waits for its disk is not taken for lost. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* From now on `beat` is sent on `fd` between messages. All links share the last beat and period
 * that were given. False, with errno set, on failure. */
bool jr_keepalive_add(int fd, const char *beat, size_t length, double seconds);

/* Before `fd` is closed. It need not have been added. */
void jr_keepalive_remove(int fd);

/* As a send that doesn't block, for any socket. `rest` is all that is left of one message. */
ssize_t jr_keepalive_send(int fd, const char *rest, size_t length);

/* Around forks. */
void jr_keepalive_suspend(void);
bool jr_keepalive_resume(void);
