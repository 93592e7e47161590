// What becomes of sums while they are still in registers: sum × scale + bias + addend, bounded, in the result's type.
#pragma once

#include "backend/cpu/kernels/element_vectors.h"

typedef struct {
    const float *scales, *bias; // For each row of the weights. Either may be NULL, as may `addends`.
    const uint8_t *addends;     // Laid out as the result is.
    uint8_t *result;
    size_t token_bytes;
    float lowest, highest;
} Ending;

// An Ending's figures for one vector of rows.
typedef struct {
    Floats scale, bias, lowest, highest;
} EndingStrip;

INLINE EndingStrip ending_strip(Type type, const Ending *ending, int row, int count) {
    EndingStrip strip = {ending->scales ? load_some_elements(INLAY_F32, ending->scales + row, count) : splat(1),
                         ending->bias ? load_some_elements(INLAY_F32, ending->bias + row, count) : splat(0),
                         splat(ending->lowest), splat(ending->highest)};
    if (type == INLAY_U8) {
        strip.lowest = splat(0);
        strip.highest = at_most(strip.highest, splat(UINT8_MAX));
    }
    return strip;
}

// Integer results depend on every rounding, so their product and addition are not fused. `at` is in bytes.
INLINE Floats ending_value(Type type, const Ending *ending, EndingStrip strip, Floats sum, bool integers, size_t at,
                           int count) {
    Floats value = integers ? sum * strip.scale + strip.bias : multiply_add(sum, strip.scale, strip.bias);
    return ending->addends ? value + load_some_elements(type, ending->addends + at, count) : value;
}

// A whole vector.
INLINE void end_vector(Type type, const Ending *ending, EndingStrip strip, Floats sum, bool integers, size_t at) {
    Floats value = ending_value(type, ending, strip, sum, integers, at, LANES);
    if (type == INLAY_U8)
        store_low_bytes(ending->result + at, (Words)(at_most(above(value, strip.lowest), strip.highest) + ROUNDER));
    else
        store_elements(type, ending->result + at, at_most(at_least(value, strip.lowest), strip.highest));
}
