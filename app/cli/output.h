// A file that takes its name only once it is whole. One may be open at a time.
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    FILE *file;
    const char *name;
    char *path, *partial_path; // NULL for a device or a pipe, which is written directly.
} Output;

// False after saying what is wrong.
bool output_open(Output *output, const char *path);

// Begins a NumPy file of float32 rows.
void output_numpy_header(Output *output, int rows, int columns);

// Puts the file in place if `whole`, and otherwise leaves what was there. True if it is in place.
bool output_close(Output *output, bool whole);
