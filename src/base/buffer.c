#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"

static bool grow(Buffer *buffer, size_t extra) {
    if (extra > PTRDIFF_MAX / 4 - buffer->length)
        return false;
    size_t capacity = larger((int64_t)(buffer->length + extra + 64), (int64_t)buffer->capacity * 2);
    char *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void *buffer_extend(Buffer *buffer, size_t length) {
    if (buffer->failed || (length >= buffer->capacity - buffer->length && !grow(buffer, length))) {
        buffer->failed = true;
        return NULL;
    }
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
    return buffer->data + buffer->length - length;
}

bool buffer_append(Buffer *buffer, const void *bytes, size_t length) {
    void *room = buffer_extend(buffer, length);
    if (room && length)
        memcpy(room, bytes, length);
    return room != NULL;
}

bool buffer_print(Buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *printed;
    int length = vasprintf(&printed, format, arguments);
    va_end(arguments);
    if (length < 0) {
        buffer->failed = true;
        return false;
    }
    bool appended = buffer_append(buffer, printed, length);
    free(printed);
    return appended;
}

void buffer_truncate(Buffer *buffer, size_t length) {
    if (length < buffer->length) {
        buffer->length = length;
        buffer->data[length] = '\0';
    }
}

void buffer_drop_front(Buffer *buffer, size_t length) {
    if (length) {
        memmove(buffer->data, buffer->data + length, buffer->length - length);
        buffer_truncate(buffer, buffer->length - length);
    }
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}
