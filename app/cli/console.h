// Writing for people. Text from a model or a file reaches a terminal only through these.
#pragma once

#include <stdio.h>

#include "private/macros.h"

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2 };

struct Command;

// On a terminal, control characters are shown rather than obeyed. Anywhere else the bytes are written as they are.
void show_text(FILE *out, const char *text, size_t length);

// Prints "inlay: MESSAGE" on standard error.
void note(const char *format, ...) PRINTF_LIKE(1);

// These do the same, and return the exit status.
int refuse(const char *format, ...) PRINTF_LIKE(1);
int bad_usage(const struct Command *command, const char *format, ...) PRINTF_LIKE(2);

// Says why the library's last call failed, and returns the exit status.
int refuse_as_library(void);
