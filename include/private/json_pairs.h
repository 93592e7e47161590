// json-c turns some escaped surrogate pairs into U+FFFD, so the library and the programs both spell pairs as UTF-8
// before it sees them. This is no part of the library's interface.
#pragma once

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { ESCAPE_BYTES = 6, PAIR_BYTES = 2 * ESCAPE_BYTES };

// The code unit of the \uXXXX that begins the text, or -1.
static inline int32_t escaped_unit(const char *text, size_t length) {
    char digits[5] = "";
    if (length < ESCAPE_BYTES || text[0] != '\\' || text[1] != 'u')
        return -1;
    for (int i = 0; i < 4; i++)
        if (!isxdigit((uint8_t)(digits[i] = text[2 + i])))
            return -1;
    return (int32_t)strtol(digits, NULL, 16);
}

// The code point of the pair that begins the text, or 0.
static inline int32_t escaped_pair(const char *text, size_t length) {
    int32_t high = escaped_unit(text, length);
    int32_t low = high >= 0xD800 && high < 0xDC00 ? escaped_unit(text + ESCAPE_BYTES, length - ESCAPE_BYTES) : -1;
    return low >= 0xDC00 && low <= 0xDFFF ? 0x10000 + ((high - 0xD800) << 10) + low - 0xDC00 : 0;
}

// Where the first pair begins, or else the length.
static inline size_t find_escaped_pair(const char *text, size_t length) {
    for (size_t at = 0; at < length; at++) {
        if (text[at] != '\\')
            continue;
        if (escaped_pair(text + at, length - at))
            return at;
        at++; // What is escaped may be a backslash.
    }
    return length;
}

// A copy that ends in a NUL, for the caller to free, or NULL without memory. `*length` becomes the copy's.
static inline char *spell_pairs_as_utf8(const char *text, size_t *length) {
    char *copy = malloc(*length + 1), *written = copy;
    if (!copy)
        return NULL;
    for (const char *end = text + *length;; text += PAIR_BYTES) {
        size_t plain = find_escaped_pair(text, end - text);
        memcpy(written, text, plain);
        written += plain;
        if ((text += plain) == end)
            break;
        written += utf8proc_encode_char(escaped_pair(text, PAIR_BYTES), (uint8_t *)written);
    }
    *written = '\0';
    *length = written - copy;
    return copy;
}
