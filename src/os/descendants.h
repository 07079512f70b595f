/* Finding and ending the processes below this one. All of it is safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

void jr_each_child(pid_t parent, void (*visit)(pid_t child, void *context), void *context);

/* Signals, once each, `leader`'s process group and its descendants in other groups. */
void jr_signal_tree(pid_t leader, int number);

bool jr_has_children(void);

/* SIGKILL for a child and the process group that it leads. An unreaped child's number can't pass to
 * another process, so this never hits a stranger. */
void jr_kill_child(pid_t child);

/* Kills the caller's children, or those that `claim` (optional) accepts, until no descendant is
 * left. The caller must be a child subreaper, so that each round's orphans are its children in the
 * next. It gives up after five seconds: on a process that is stuck in the kernel, or one that
 * changed user. */
void jr_end_descendants(bool (*claim)(pid_t child, void *context));
