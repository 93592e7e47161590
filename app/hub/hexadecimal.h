// Hashes and ids, in lower-case hexadecimal.
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static inline bool is_hexadecimal(const char *text, size_t length) {
    return strlen(text) == length && strspn(text, "0123456789abcdef") == length;
}

// `text` has room for two digits a byte, and a NUL.
static inline void write_hexadecimal(char *text, const unsigned char *bytes, size_t count) {
    *text = '\0';
    for (size_t i = 0; i < count; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}
