// A lazy reference to a stored matrix or vector. Only a backend reads it, and it must outlive that backend.
#pragma once

#include "quant/format.h"

// Multipliers for rectangular blocks of a stored matrix, or of each in a stack.
typedef struct {
    const Format *format; // A float type.
    const uint8_t *data;
    int block_rows, block_columns, matrix_rows;
    int64_t first_row; // The stored row at which the Weight starts.
} BlockScales;

typedef struct {
    const char *name;
    const Format *format;
    int rows, columns; // A row for each output; a vector is one row.
    const uint8_t *data;
    bool in_file;             // `data` lies in a Mapping, so its pages can be dropped once they are read.
    bool transposed;          // Stored as [columns][rows]. Float types only.
    int interleaved;          // If not 0, each head of this many rows is read as 0, half, 1, half + 1, ...
    int run, step;            // If not 0, it takes only the first `run` of every `step` stored rows.
    const uint8_t *exponents; // If not NULL, MXFP4's lie here, and `data` has only the codes.
    BlockScales scales;       // F8 has them, and is never transposed.
} Weight;

size_t weight_bytes(const Weight *weight);
size_t weight_extent(const Weight *weight); // From `data` to its last byte, with whatever lies between.

// The same, but starting `count` stored rows later.
Weight weight_skip_rows(const Weight *weight, int64_t count);

static inline bool weight_is_gathered(const Weight *weight) {
    return weight->transposed || weight->exponents;
}

// The stored bytes of a row. A gathered weight puts them in `scratch`, which has room for a row.
const uint8_t *weight_row(const Weight *weight, int row, void *scratch);

// What multiplies the stored number at this place of a weight that has scales.
float weight_scale(const Weight *weight, int row, int column);

void weight_row_to_floats(const Weight *weight, int row, float *out);
