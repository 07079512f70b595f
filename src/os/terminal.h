/* Pseudo-terminals, as a kind of pipe. */
#pragma once

#include <stdbool.h>

/* As pipe2 with O_CLOEXEC, but the end for writing is a terminal. Bytes pass unchanged, and it
 * becomes nobody's controlling terminal. Reading gives EIO at the end. */
bool jr_terminal_pipe(int ends[2]);
