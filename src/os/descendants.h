/* Finding and ending the processes below this one. All of it is safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

void jr_each_child(pid_t parent, void (*visit)(pid_t child, void *context), void *context);

/* Signals, once each, `leader`'s process group and its descendants in other groups. */
void jr_signal_tree(pid_t leader, int number);

/* One round of SIGKILL for the caller's children, or those that `claim` (optional) accepts. The
 * caller must be a child subreaper, so that each round's orphans are its children in the next.
 * True if there were none. */
bool jr_kill_children(bool (*claim)(pid_t child, void *context), void *context);

/* Such rounds until no descendant is left. It gives up after five seconds: on a process that is
 * stuck in the kernel, or one that changed user. */
void jr_end_descendants(bool (*claim)(pid_t child, void *context));
