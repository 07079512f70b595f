/* A program that this process starts, and whose output it reads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct jr_child {
    pid_t pid;       /* 0 once it has ended */
    int wait_status; /* from then on */
    int streams[2];  /* its stdout and stderr; -1 once they have ended */
    int exit_watch;  /* -1 before Linux 5.3 */
};

/* Searches PATH. The program gets default signals, none of them blocked, and an empty stdin.
 * Returns 0 or an errno; either way the child must be closed. */
int jr_child_start(struct jr_child *child, const char *const *words);

/* Until it writes or ends, a signal handler runs, or the time is over. False, with errno set, if
 * its status is lost. */
bool jr_child_wait(struct jr_child *child, int milliseconds);

/* How much can be read from a stream at once. */
size_t jr_child_pending(const struct jr_child *child, int stream);

/* Kills it if it still runs. */
void jr_child_close(struct jr_child *child);

enum { JR_STANDARD_STREAMS = 3 };

/* For a process whose event loop serves the pipes, and hears of the exit. */
struct jr_piped_child {
    pid_t pid;
    int pipes[JR_STANDARD_STREAMS]; /* to its stdin, stdout and stderr; private, and never blocking
                                     */
};

/* Without `words` it forks: that child has `pid` 0, keeps the descriptors that were passed to rank
 * 0, and is killed when this process ends. Returns 0 or an errno. */
int jr_child_start_piped(struct jr_piped_child *child, const char *const *words);
