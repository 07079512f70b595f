/* The modules under lua/, as bytecode. embed.c writes the definitions during the build. */
#pragma once

#include <stddef.h>

struct jr_module {
    const char *name;
    const unsigned char *code;
    size_t length;
};

/* Ends with a NULL name. */
extern const struct jr_module jr_library[];
