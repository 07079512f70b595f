/* The supervisor's own descriptors. A Lua rank never execs, so close-on-exec would leave it holding
 * them, and a dead supervisor's sockets and locks would seem alive. */
#pragma once

/* Returns `fd`, which may be -1. */
int jr_descriptor_keep_private(int fd);

/* One rank keeps this private descriptor, until the second call. */
void jr_descriptor_pass_to_rank(int fd, int rank);
void jr_descriptors_take_back(void);

void jr_descriptor_close(int fd);

/* A rank costs the supervisor three descriptors, and the usual soft limit is 1024. */
void jr_descriptors_raise_limit(void);

/* How many this process may have, once the limit is raised. */
long jr_descriptors_limit(void);

/* In a new child: closes the private ones, and restores the limit. */
void jr_descriptors_leave_behind(int rank);
