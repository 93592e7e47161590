// A mishap is a failure that says nothing about the input: memory ran out, or the system could not read. Whoever tries
// something that may rightly fail must pass a mishap on, or would take it for an answer. This is no part of the
// library's interface.
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <string.h>

static const int mishap_numbers[] = {ENOMEM, EIO, EMFILE, ENFILE, 0};

static inline bool number_is_mishap(int number) {
    const int *known = mishap_numbers;
    while (*known && *known != number)
        known++;
    return *known;
}

// Scopes go in front, so the cause comes last.
static inline bool message_has_cause(const char *message, const char *cause) {
    size_t length = strlen(message), wanted = strlen(cause);
    return length >= wanted && strcmp(message + length - wanted, cause) == 0;
}

static inline bool message_lacks_memory(const char *message) {
    return message_has_cause(message, "out of memory") || message_has_cause(message, strerror(ENOMEM));
}

static inline bool message_is_mishap(const char *message) {
    for (const int *known = mishap_numbers; *message && *known; known++)
        if (message_has_cause(message, strerror(*known)))
            return true;
    return message_has_cause(message, "out of memory");
}
