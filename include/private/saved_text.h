// Text as editors and shells save it, for the library and the programs. This is no part of the library's interface.
#pragma once

#include <stdbool.h>
#include <string.h>
#include <utf8proc.h>

typedef struct {
    const char *cause; // NULL where there is no fault.
    size_t line;
} TextFault;

// Of UTF-8's, if the text begins with one.
static inline size_t byte_order_mark_length(const char *text, size_t length) {
    return length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

static inline TextFault fault_at(const char *text, size_t offset, const char *cause) {
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\n';
    return (TextFault){cause, line};
}

// Why the bytes are not UTF-8 text. No other encoding is guessed at.
static inline TextFault find_encoding_fault(const char *text, size_t length, bool takes_nul) {
    const uint8_t *bytes = (const uint8_t *)text;
    if (length >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 || memcmp(text, "\xFE\xFF", 2) == 0))
        return fault_at(text, 0, "the text is UTF-16: save it as UTF-8");
    for (size_t at = 0; at < length;) {
        int32_t point;
        ptrdiff_t size = bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, (ptrdiff_t)(length - at), &point);
        if (size < 0)
            return fault_at(text, at, "not valid UTF-8: if the text is Latin-1 or the like, save it as UTF-8");
        if (bytes[at] == 0 && !takes_nul)
            return fault_at(text, at, "a NUL byte: the text is damaged, binary or UTF-16");
        at += size;
    }
    return (TextFault){0};
}

// Makes each line end "\n", in place, and returns the new length.
static inline size_t unify_line_ends(char *text, size_t length) {
    size_t written = 0;
    for (size_t at = 0; at < length; at++)
        if (text[at] != '\r')
            text[written++] = text[at];
        else if (at + 1 == length || text[at + 1] != '\n')
            text[written++] = '\n';
    return written;
}
