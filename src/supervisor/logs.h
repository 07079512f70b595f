/* The ranks' logs. A thread opens, writes and closes them, so that a stalled disk holds up only
 * the ranks' output. It sends JR_SIGNAL_NEWS when it has room again, and when it is done. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct jr_logs;

/* One for each of `count` ranks from `first_rank` on. NULL, with errno set, on failure. */
struct jr_logs *jr_logs_open(const char *dir, int first_rank, int count);

/* Never blocks. */
void jr_logs_write(struct jr_logs *logs, int index, const char *text, size_t length);

/* Has the thread make a call to the disk, with nothing to write. */
void jr_logs_touch(struct jr_logs *logs);

/* Only the first for each log is kept. */
void jr_logs_note_error(struct jr_logs *logs, int index, int error);

/* An errno, or 0. */
int jr_logs_error(const struct jr_logs *logs, int index);

/* So much is waiting that no more output should be read. */
bool jr_logs_are_full(const struct jr_logs *logs);

/* Some work is waiting, or under way. */
bool jr_logs_are_busy(const struct jr_logs *logs);

/* How long the thread has been in its current call to the disk. */
double jr_logs_disk_wait(const struct jr_logs *logs);

/* They are closed once all is written. */
void jr_logs_end(struct jr_logs *logs);
bool jr_logs_are_closed(const struct jr_logs *logs);

/* A thread that still waits for the disk is left to it. */
void jr_logs_free(struct jr_logs *logs);
