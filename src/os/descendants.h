/* Finding and ending the processes below this one. All of it is safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

void jr_each_child(pid_t parent, void (*visit)(pid_t child, void *context), void *context);

/* Signals, once each, `leader`'s process group and its descendants in other groups. */
void jr_signal_tree(pid_t leader, int number);

/* Kills and reaps every descendant of the caller, which must be a child subreaper, apart from the
 * children that `spare` (optional) accepts. False if one outlasts five seconds: a process stuck in
 * the kernel, or one that changed user. */
bool jr_end_descendants(bool (*spare)(pid_t child));
