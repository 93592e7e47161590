// Reading users' files. The path "-" is standard input. A result ends in a NUL and is the caller's to free; it is NULL
// after saying what is wrong.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// The exact bytes, which must be UTF-8.
char *read_exact(const char *path, int most_mebibytes, size_t *length);

// The bytes of an image file, which the library checks.
char *read_image(const char *path, size_t *length);

// What its writer meant: without a byte order mark, carriage returns at line ends, or blank lines around it.
char *read_text(const char *path);

// False after saying why the text called `name` is not UTF-8.
bool check_utf8(const char *text, size_t length, const char *name);

bool is_blank(const char *text);
