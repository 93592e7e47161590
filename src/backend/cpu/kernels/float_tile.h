// The one loop that multiplies floats, for weights and for attention: sum = fma(weight, input, sum), in ascending K.
#pragma once

#include "backend/cpu/kernels/packed.h"

typedef struct {
    const void *weights; // At the first column.
    size_t column_step;  // In bytes; for BF16, from one pair to the next.
    intptr_t ahead;      // From each weight to the one to prefetch meanwhile.
    const void *const *inputs;
    int first, end; // Columns of the inputs.
    float *sums;
    size_t token_step;
    bool resumes; // Adds to what `sums` holds.
} FloatTile;

typedef void FloatTileFunction(const FloatTile *tile);

// These are FLOAT_ROWS wide, and indexed by the number of tokens less one.
extern FloatTileFunction *const ISA(f16_tiles)[MOST_TILE_TOKENS];
// And these LANES wide.
extern FloatTileFunction *const ISA(narrow_f16_tiles)[MOST_TILE_TOKENS];
