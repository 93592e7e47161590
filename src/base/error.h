// Errors are values: a function that can fail takes an Error last, and returns false or NULL once it has filled it.
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "private/macros.h"

typedef struct {
    char message[768]; // Empty until something fails.
} Error;

static inline bool failed(const Error *error) {
    return error->message[0] != '\0';
}

// Quicker than zeroing it, where nanoseconds count.
static inline void error_clear(Error *error) {
    error->message[0] = '\0';
}

// Records the cause unless an earlier one is there.
void error_set(Error *error, const char *format, ...) PRINTF_LIKE(2);
void error_set_list(Error *error, const char *format, va_list arguments);

// Puts "scope: " in front of the message.
void error_add_scope(Error *error, const char *format, ...) PRINTF_LIKE(2);

static inline bool failure(void) {
    return false;
}

// These are false, for `return fail(error, ...)`.
#define fail(error, ...) (error_set(error, __VA_ARGS__), failure())
#define fail_in(error, ...) (error_add_scope(error, __VA_ARGS__), failure())

static inline bool fail_memory(Error *error) {
    error_set(error, "out of memory");
    return false;
}
