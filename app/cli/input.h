// Reading users' files. The path "-" is standard input. A result ends in a NUL and is the caller's to free; it is NULL
// after saying what is wrong.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// The exact bytes, which must be UTF-8.
char *read_exact(const char *path, int most_mebibytes, size_t *length);

// The bytes of an image file, which the library checks.
char *read_image(const char *path, size_t *length);

// Without a byte order mark, and with "\n" for every kind of line end.
char *read_lines(const char *path, int most_mebibytes);

// What its writer meant: its lines, without the blank ones around them.
char *read_text(const char *path);

// The same, in place. Returns `text`.
char *tidy_text(char *text);

// An argument, which may be a file's contents, as read_lines would give it.
char *copy_argument(const char *argument);

// False after saying why the text called `name` is not UTF-8.
bool check_utf8(const char *text, size_t length, const char *name);

bool is_blank(const char *text);
