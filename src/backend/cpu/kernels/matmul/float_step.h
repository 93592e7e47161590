// One step of K, on a float tile's registers.
#pragma once

#include "backend/cpu/kernels/matmul/float_tile.h"

typedef struct {
    FormatId type;
    int strips, tokens;
} TileShape;

typedef Floats Registers[FLOAT_STRIPS][MOST_TILE_TOKENS];
typedef const uint8_t *Inputs[MOST_TILE_TOKENS];

// `at` is in bytes.
INLINE void add_column(TileShape shape, Registers sums, const uint8_t *weights, Inputs inputs, intptr_t at,
                       bool second) {
    Floats values[MOST_TILE_TOKENS];
    each_token (t)
        values[t] = splat(((const float *)(const void *)(inputs[t] + at))[second]);
    each_strip (s) {
        Floats weight = widen_strip(shape.type, weights, s, second);
        each_token (t)
            sums[s][t] = multiply_add(weight, values[t], sums[s][t]);
    }
}

INLINE void add_word(TileShape shape, Registers sums, const uint8_t *weights, Inputs inputs, intptr_t at) {
    Words strips[FLOAT_STRIPS];
    each_strip (s)
        strips[s] = load_words(weights + s * sizeof(Words));
    each_token (t) {
        Words value = splat_word(inputs[t] + at);
        each_strip (s)
            sums[s][t] = (Floats)add_byte_products((Words)sums[s][t], value, strips[s]);
    }
}

#ifdef NATIVE_BFLOATS

// Here the inputs are BF16 too, and an odd column is paired with a zero.
INLINE void add_pair(TileShape shape, Registers sums, const uint8_t *weights, Inputs inputs, intptr_t at, bool whole) {
    (void)whole;
    Words values[MOST_TILE_TOKENS];
    each_token (t)
        values[t] = splat_word(inputs[t] + at);
    each_strip (s)
        each_token (t)
            sums[s][t] = multiply_add_pairs(load_words(weights + s * sizeof(Words)), values[t], sums[s][t]);
}

#else

INLINE void add_pair(TileShape shape, Registers sums, const uint8_t *weights, Inputs inputs, intptr_t at, bool whole) {
    add_column(shape, sums, weights, inputs, at, false);
    if (whole)
        add_column(shape, sums, weights, inputs, at, true);
}

#endif

INLINE void add_step(TileShape shape, Registers sums, const uint8_t *weights, Inputs inputs, intptr_t at) {
    if (shape.type == FORMAT_BF16)
        add_pair(shape, sums, weights, inputs, at, true);
    else if (shape.type == TILE_BYTES)
        add_word(shape, sums, weights, inputs, at);
    else
        add_column(shape, sums, weights, inputs, at, false);
}

// `operand` is for strip s, and `change` gives the new `sum` from it, as `by`.
#define CHANGE_SUMS(operand, change)       \
    each_strip (s) {                       \
        const Words by = (operand);        \
        each_token (t) {                   \
            const Floats sum = sums[s][t]; \
            sums[s][t] = (change);         \
        }                                  \
    }
