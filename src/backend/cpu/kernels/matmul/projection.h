// What the dense and the routed matmul share: packed projections, and computing a piece of one.
#pragma once

#include "backend/cpu/kernels/matmul/packed.h"
#include "backend/cpu/kernels/ops.h"

typedef struct {
    Packed matrix;
    float *bias;          // NULL for none.
    const Weight *mapped; // If not NULL, the matrix has no data: its rows are packed from here as they are used.
} Part;

size_t ISA(part_bytes)(const Call *call, const Projection *projection);
// Of a worker, for a kernel that itself uses the first `own` bytes.
size_t ISA(part_scratch_bytes)(const Call *call, const Projection *projection, size_t own);
Part ISA(prepare_part)(const Call *call, const Projection *projection, uint8_t *memory);

typedef struct {
    float sums[2][MAX_PRODUCT_SUMS];
    uint8_t product[PRODUCT_SCRATCH_BYTES];
} Scratch;

// A slot of a row.
typedef struct {
    uint16_t row, slot;
} Use;

// Rows of one part, for a block of tokens.
typedef struct {
    const Part *part;
    int first_row, row_count;
    int first_token, token_count;
    int column;      // Of the result, for the first row.
    const Use *uses; // Where each token's result goes, if they are not the rows from `first_token`.
    Activation activation;
    bool gated; // Its result multiplies the next part's.
    Clamp clamp;
    View residual; // May be empty.
} Piece;

// Multiplies, and finishes the sums while they are in cache.
void ISA(compute_piece)(const Call *call, const Piece *piece, const void *const *inputs, Scratch *scratch);
