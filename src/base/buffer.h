// A growing array of bytes, or of anything else. A zeroed Buffer is ready to use.
#pragma once

#include "base/error.h"
#include "base/text.h"

typedef struct {
    char *data; // Followed by a NUL once anything was appended.
    size_t length, capacity;
    bool failed; // Sticks when memory runs out, so that one check can follow many appends.
} Buffer;

#define BUFFER_ITEMS(buffer, Type) ((Type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, Type) ((buffer)->length / sizeof(Type))

// Adds `length` unset bytes and returns them, or NULL.
void *buffer_extend(Buffer *buffer, size_t length);
bool buffer_append(Buffer *buffer, const void *bytes, size_t length);
bool buffer_print(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_truncate(Buffer *buffer, size_t length);
void buffer_drop_front(Buffer *buffer, size_t length);
void buffer_free(Buffer *buffer);

static inline bool buffer_append_text(Buffer *buffer, Text text) {
    return buffer_append(buffer, text.data, text.length);
}

static inline Text buffer_text(const Buffer *buffer) {
    return (Text){buffer->data ? buffer->data : "", buffer->length};
}
