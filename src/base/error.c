#include "base/error.h"

#include <stdio.h>
#include <string.h>

void error_set_list(Error *error, const char *format, va_list arguments) {
    if (failed(error))
        return;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    // Names come from files, which may be damaged, and a message is one line that is safe to print.
    for (unsigned char *at = (unsigned char *)error->message; *at; at++) {
        bool is_wide_control = at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0;
        if (is_wide_control)
            at[0] = at[1] = '?';
        else if (*at < ' ' || *at == 0x7F)
            *at = strchr("\t\n\r", *at) ? ' ' : '?';
    }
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
