/* The Python beside a Lua rank: a process, and a socket that carries frames to and from it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct jr_python_exit {
    int wait_status;
    long peak_kib;
};

/* Makes the socket. Returns Python's end, or -1. One of the next two must follow. */
int jr_python_open(void);

/* Runs `words` as a child, with that end and with users' signals blocked. Returns 0 or an errno. */
int jr_python_spawn(const char **words);

/* A fork of the preloading Python has that end. With `is_rank` it has the lifeline instead, and
 * takes this process's place once that exits with 0. */
void jr_python_take_fork(pid_t pid, bool is_rank);

/* To a Python that has gone it sends nothing; the next wait tells of that. */
void jr_python_send(const char *bytes, size_t length);

/* The next frame, valid until the next call. NULL after a signal, a short wait, or Python's end. */
const char *jr_python_receive(size_t *length);

/* NULL until the child has ended and all its frames were received. */
const struct jr_python_exit *jr_python_exit(void);

void jr_python_kill(void);
