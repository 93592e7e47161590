// The one loop that multiplies floats, for weights and for attention: sum = fma(weight, input, sum), in ascending K.
#pragma once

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
} FloatTile;

typedef void FloatTileFunction(const FloatTile *tile);

extern FloatTileFunction *const ISA(float_tiles)[4][3][MOST_TILE_TOKENS];

// `strips` is FLOAT_STRIPS, or for all but BF16 also 2 or 1.
INLINE void run_float_tile(FormatId type, int strips, int tokens, const FloatTile *tile) {
    int kind = type == TILE_BYTES ? 3 : type == FORMAT_BF16 ? 2 : type == FORMAT_F16;
    ISA(float_tiles)[kind][strips / 2][tokens - 1](tile);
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
