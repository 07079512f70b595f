/* How C code reports a failure: it returns false and fills the caller's jr_error. */
#pragma once

#include <stdbool.h>

struct jr_error {
    char text[2048];
};

__attribute__((format(printf, 2, 3))) void jr_error_set(struct jr_error *err, const char *format,
                                                        ...);

/* Cuts the text short when it is full. */
__attribute__((format(printf, 2, 3))) void jr_error_append(struct jr_error *err, const char *format,
                                                           ...);

/* For `return jr_fail(err, ...)`. A macro, so that compilers see the false. */
#define jr_fail(err, ...) (jr_error_set((err), __VA_ARGS__), false)
