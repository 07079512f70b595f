/* Passes a line from rank 0 to the others through the launcher's PMIx server.
 *
 * PMIx starts threads, so its client is a process of its own. That process must stay for as long as
 * the task may use MPI. The server answers a client's finalize before it notes it, and if the
 * connection closes in between, it counts the task as dead. MPI_Init then waits for ever. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Rank 0 gives `text`, and the others NULL. Returns a socket to the client, or -1. The client sends
 * one line: "+" and the text, or "-" and a problem. It leaves when it is sent a byte. */
int jr_pmix_start(const char *text, pid_t *client, struct jr_error *err);
