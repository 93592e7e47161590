// A view of bytes that someone else owns. It may hold NULs and need not end in one.
#pragma once

#include <stdbool.h>
#include <string.h>

typedef struct {
    const char *data;
    size_t length;
} Text;

// A stretch of a text, in bytes: [start, end).
typedef struct {
    size_t start, end;
} Range;

// For "%.*s" in messages, which show only the start of a long text.
#define TEXT_ARGUMENTS(text) (int)((text).length < 120 ? (text).length : 120), (text).data

static inline Text text_of(const char *string) {
    return (Text){string, strlen(string)};
}

static inline Text text_slice(Text text, size_t start, size_t end) {
    return (Text){text.data + start, end - start};
}

static inline bool text_equal(Text a, Text b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool text_is(Text text, const char *string) {
    return text_equal(text, text_of(string));
}

static inline bool text_starts_with(Text text, Text start) {
    return text.length >= start.length && text_equal((Text){text.data, start.length}, start);
}

static inline bool text_ends_with(Text text, Text end) {
    return text.length >= end.length &&
           (end.length == 0 || text_equal(text_slice(text, text.length - end.length, text.length), end));
}

static inline bool text_holds(Text text, const char *part) {
    return text.length && memmem(text.data, text.length, part, strlen(part));
}

// White space, as JSON has it.
static inline bool byte_is_blank(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

static inline Text text_trim(Text text) {
    while (text.length && byte_is_blank(text.data[0]))
        text = text_slice(text, 1, text.length);
    while (text.length && byte_is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}
