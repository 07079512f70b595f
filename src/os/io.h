/* Whole reads and writes on descriptors. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* False, with errno set, unless every byte was written. */
bool jr_write_all(int fd, const void *data, size_t length);

/* Reads the start of a small file as a C string. Safe in a signal handler. */
bool jr_read_text(const char *path, char *text, size_t size);

/* Puts /dev/null on any of descriptors 0 to 2 that is closed, so that no file takes its place. */
void jr_ensure_standard_descriptors(void);
