// Characters of UTF-8 text, and the classes that Hugging Face's tokenizers sort them into.
#pragma once

#include <stdint.h>
#include <utf8proc.h>

#include "base/buffer.h"

static inline bool is_continuation(char byte) {
    return (byte & 0xC0) == 0x80;
}

static inline size_t point_length(char lead) {
    uint8_t byte = (uint8_t)lead;
    return byte < 0xC0 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

static inline size_t count_points(Text text) {
    size_t count = 0;
    for (size_t at = 0; at < text.length; at++)
        count += !is_continuation(text.data[at]);
    return count;
}

// Reads the character at `*at` of a valid text, and moves past it.
static inline int32_t next_point(Text text, size_t *at) {
    const uint8_t *bytes = (const uint8_t *)text.data + *at;
    if (bytes[0] < 0x80) {
        ++*at;
        return bytes[0];
    }
    size_t length = point_length((char)bytes[0]);
    int32_t point = bytes[0] & (0x7F >> length);
    for (size_t i = 1; i < length; i++)
        point = point << 6 | (bytes[i] & 0x3F);
    *at += length;
    return point;
}

// Reads the character that ends at `*at`, and moves to its start.
static inline int32_t previous_point(Text text, size_t *at) {
    while (is_continuation(text.data[--*at]))
        ;
    size_t start = *at;
    return next_point(text, &start);
}

// Where the run of ASCII that begins at `at` ends.
size_t skip_ascii(Text text, size_t at);
// The length of the longest valid start.
size_t valid_prefix_length(Text text);

static inline bool is_valid_text(Text text) {
    return valid_prefix_length(text) == text.length;
}

void append_point(Buffer *buffer, int32_t point);
// The value of `count` hexadecimal digits at `at`, or -1.
int64_t read_hexadecimal(Text text, size_t at, size_t count);

bool point_is_space(int32_t point);
bool point_is_number(int32_t point);
bool point_is_mark(int32_t point);
bool point_is_punctuation(int32_t point); // With all of ASCII's symbols.
bool point_is_word(int32_t point);

// Where the white space that begins, or ends, at `at` stops.
size_t skip_spaces(Text text, size_t at);
size_t skip_spaces_back(Text text, size_t at);
