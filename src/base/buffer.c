#include "base/buffer.h"

#include <stdlib.h>
#include <string.h>

bool jr_buffer_reserve(struct jr_buffer *buffer, size_t extra)
{
    size_t needed = buffer->length + extra;
    if (needed <= buffer->capacity)
        return true;
    size_t capacity = needed > 2 * buffer->capacity ? needed : 2 * buffer->capacity;
    char *data = realloc(buffer->data, capacity);
    if (data == NULL)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool jr_buffer_append(struct jr_buffer *buffer, const void *data, size_t length)
{
    if (length == 0)
        return true;
    if (!jr_buffer_reserve(buffer, length))
        return false;
    memcpy(buffer->data + buffer->length, data, length);
    buffer->length += length;
    return true;
}

void jr_buffer_drop_front(struct jr_buffer *buffer, size_t length)
{
    buffer->length -= length;
    if (length > 0 && buffer->length > 0)
        memmove(buffer->data, buffer->data + length, buffer->length);
}

void jr_buffer_free(struct jr_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct jr_buffer){0};
}
