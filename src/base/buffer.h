/* Growing byte buffers. A zeroed struct is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct jr_buffer {
    char *data;
    size_t length;
    size_t capacity;
};

/* Both return false, and change nothing, when memory runs out. */
bool jr_buffer_reserve(struct jr_buffer *buffer, size_t extra);
bool jr_buffer_append(struct jr_buffer *buffer, const void *data, size_t length);

void jr_buffer_drop_front(struct jr_buffer *buffer, size_t length);
void jr_buffer_free(struct jr_buffer *buffer);
