// A lazy reference to a stored matrix or vector. Only a backend reads it, and it must outlive that backend.
#pragma once

#include "quant/format.h"

typedef struct {
    const char *name;
    const Format *format;
    int rows, columns; // A row for each output; a vector is one row.
    const uint8_t *data;
    bool in_file;    // `data` lies in a Mapping, so its pages can be dropped once they are read.
    bool transposed; // Stored as [columns][rows]. Float types only.
    int interleaved; // If not 0, each head of this many rows is read as 0, half, 1, half + 1, ...
} Weight;

size_t weight_bytes(const Weight *weight);

// The stored bytes of a row. A transposed weight gathers them into `scratch`, which has room for a row.
const uint8_t *weight_row(const Weight *weight, int row, void *scratch);

void weight_row_to_floats(const Weight *weight, int row, float *out);
