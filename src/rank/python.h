/* The Python beside a Lua rank: a child process, and a socket that carries frames to and from it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct jr_python_exit {
    int wait_status;
    long peak_kib;
};

/* Runs `words`, in which words[socket_word] is set to the number of the child's end of the socket.
 * Users' signals are blocked in it. Returns 0 or an errno. */
int jr_python_start(const char **words, size_t socket_word);

/* To a Python that has gone it sends nothing; the next wait tells of that. */
void jr_python_send(const char *bytes, size_t length);

/* The next frame, valid until the next call. NULL after a signal, a short wait, or Python's end. */
const char *jr_python_receive(size_t *length);

/* NULL until the child has ended and all its frames were received. */
const struct jr_python_exit *jr_python_exit(void);

void jr_python_kill(void);
