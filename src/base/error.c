#include "base/error.h"

#include <stdio.h>

void error_set_list(Error *error, const char *format, va_list arguments) {
    if (!failed(error))
        vsnprintf(error->message, sizeof error->message, format, arguments);
}

void error_set(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, format, arguments);
    va_end(arguments);
}

void error_add_scope(Error *error, const char *format, ...) {
    Error scope = {0}, scoped = {0};
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&scope, format, arguments);
    va_end(arguments);
    // A long path must not push the cause out of the message.
    error_set(&scoped, "%.300s: %s", scope.message, error->message);
    *error = scoped;
}
