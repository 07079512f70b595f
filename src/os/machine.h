/* What this machine lets the process use. */
#pragma once

#include <stddef.h>

/* The cores in the CPU set, cut down to the cgroup's quota. At least 1. */
int jr_usable_cores(void);

/* For a process that has only a share of them. */
void jr_limit_usable_cores(int most);

/* Has the kernel move this thread to another of its cores, and leaves it free to move again. */
void jr_leave_core(int core);

/* RAM plus swap, in bytes. */
size_t jr_total_memory(void);

/* A TCP port that is free now: `wanted`, unless that is 0. Else 0, with errno set. */
int jr_free_port(int wanted);
