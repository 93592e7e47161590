// The one loop that multiplies floats, for weights and for attention: sum = fma(weight, input, sum), in ascending K.
#pragma once

#include "backend/cpu/kernels/ending.h"
#include "backend/cpu/kernels/packed.h"

// As a tile's type, this makes it the plain int8 tile. It is laid out and called as F32's, but each "column" is a word
// of four s8 weights or four u8 inputs, and `sums` holds the bits of exact s32s.
#define TILE_BYTES FORMAT_Q8_0

typedef struct {
    const void *weights; // At the first column.
    size_t column_step;  // In bytes; for BF16, from one pair to the next.
    intptr_t ahead;      // From each weight to the one to prefetch meanwhile.
    const void *const *inputs;
    intptr_t inputs_ahead; // Likewise from each input, for F32 weights.
    int first, end;        // Columns of the inputs.
    float *sums;
    size_t token_step;
    bool resumes; // Adds to what `sums` holds.
    // If not NULL, the weights are in the second cache, where prefetching them only slows a tile. It then fetches
    // this many lines from `upcoming` for each ROUND_STEPS columns or pairs.
    const uint8_t *upcoming;
    int upcoming_lines;
    Results results;
    const Ending *ending; // If not NULL, F32 tiles write f32 results by it, and int8 tiles u8, in place of `sums`.
} FloatTile;

enum { ROUND_STEPS = 4 };

typedef void FloatTileFunction(const FloatTile *tile);

extern FloatTileFunction *const ISA(float_tiles)[4][FLOAT_STRIPS][MOST_TILE_TOKENS];

INLINE FormatId tile_type(const Packed *matrix) {
    return matrix->bytes ? TILE_BYTES : matrix->format->id;
}

// The narrowest tile that covers the first band of so many rows.
INLINE int tile_strips(FormatId type, int rows) {
    int strips = (rows + LANES - 1) / LANES;
    return strips >= FLOAT_STRIPS || type == FORMAT_BF16 || (type == FORMAT_F16 && strips == 3) ? FLOAT_STRIPS : strips;
}

// `strips` is as tile_strips gives them.
INLINE void run_float_tile(FormatId type, int strips, int tokens, const FloatTile *tile) {
    int kind = type == TILE_BYTES ? 3 : type == FORMAT_BF16 ? 2 : type == FORMAT_F16;
    ISA(float_tiles)[kind][strips - 1][tokens - 1](tile);
}

// Widening takes the multipliers' time, so from this many tokens on it is done once, ahead of the tiles.
enum { WIDENING_TOKENS = 24 };

INLINE size_t strip_bytes(FormatId type) {
    return type == FORMAT_F16 ? sizeof(Words) / 2 : sizeof(Words);
}

// `second` chooses between the two columns of a BF16 pair.
INLINE Floats widen_strip(FormatId type, const uint8_t *column, int strip, bool second) {
    const uint8_t *stored = column + strip * strip_bytes(type);
    return type == FORMAT_F16   ? widen_halves(stored)
           : type == FORMAT_F32 ? (Floats)load_words(stored)
           : second             ? (Floats)(load_words(stored) & 0xffff0000)
                                : (Floats)(load_words(stored) << 16);
}
