/* jobrun's stdout and stderr while it supervises. Writing never blocks, and memory is bounded: a
 * reader that keeps up gets everything, and one that doesn't misses whole lines, and is told so. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/ioctl.h>

enum jr_channel { JR_STDOUT, JR_STDERR, JR_CHANNELS };

void jr_console_open(void);

bool jr_console_is_terminal(enum jr_channel channel);

/* Zeros if it has none. */
struct winsize jr_console_size(enum jr_channel channel);

/* Whether the last text on the channel is `writer`'s. */
bool jr_console_wrote_last(enum jr_channel channel, const void *writer);

/* Whether another than `writer` is in the middle of a line, and has just added to it. */
bool jr_console_is_taken(enum jr_channel channel, const void *writer);

/* Moves the cursor up among `writer`'s rows. The next other writer starts below them all. */
void jr_console_move_up(enum jr_channel channel, const void *writer, int rows);

/* Queues an escape sequence that doesn't move the cursor. */
void jr_console_control(enum jr_channel channel, const char *sequence, size_t length);

/* Whether the last text on the channel is `writer`'s, and didn't end its line. */
bool jr_console_continues(enum jr_channel channel, const void *writer);

/* Queues `label` and `text`, on a new line unless it continues `writer`'s. */
void jr_console_write(enum jr_channel channel, const void *writer, const char *label,
                      const char *text, size_t length);

/* Queues whole lines of jobrun's own, which are never left out. */
void jr_console_say(enum jr_channel channel, const char *text, size_t length);

/* Keeps whole lines below all else on stderr, which is a terminal, as far as they fit. NULL leaves
 * the last ones where they are. */
void jr_console_set_footer(const char *lines);

/* Writes what the readers will take now. */
void jr_console_pump(void);

/* Fills JR_CHANNELS entries that become ready when pumping is worthwhile. */
void jr_console_watch(struct pollfd *entries);

/* The time until which the ranks' output should be left unread, for a reader to catch up; or 0. */
double jr_console_paused_until(void);

/* Waits for the readers, up to `seconds`, and gives up on one that has taken nothing for ten.
 * Returns a stop signal that cut the wait short, or 0. */
int jr_console_drain(double seconds);
