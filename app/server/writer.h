// Growing text, mostly JSON. A failed allocation is remembered, so callers check once, at the end.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

// Zeroed, it is empty. `data` ends in a NUL once anything is written.
typedef struct {
    char *data;
    size_t length, capacity;
    bool failed;
} Writer;

// Writes JSON from a pattern in which ' stands for ", and a comma right after an opening bracket is dropped.
//   %s  a string, or null for NULL                  %d  an int
//   %S  a string, from a pointer and a size_t       %l  an int64_t
//   %e  the same without its quotes                 %f  a float, or null if it is not finite
//   %r  text, as it is                              %b  true or false
//   %j  a json_object, or null for NULL             %t  a time_t, as an RFC 3339 string
void emit(Writer *writer, const char *pattern, ...);
void emit_list(Writer *writer, const char *pattern, va_list arguments);

void writer_add(Writer *writer, const void *bytes, size_t length);
void *writer_extend(Writer *writer, size_t length); // Zeroed room at the end, or NULL.
const char *writer_text(const Writer *writer);      // Never NULL.
void writer_clear(Writer *writer);
void writer_free(Writer *writer);
