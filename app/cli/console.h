// Writing for people. Text from a model or a file reaches a terminal only through these, refuse() and bad_usage().
#pragma once

#include <stdio.h>

// On a terminal, control characters are shown rather than obeyed. Anywhere else the bytes are written as they are.
void show_text(FILE *out, const char *text, size_t length);

// Prints "inlay: MESSAGE" on standard error.
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Says why the library's last call failed, and returns the exit status.
int refuse_as_library(void);
