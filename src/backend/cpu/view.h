// Values, as the CPU backend keeps them in memory.
#pragma once

#include "base/sizes.h"
#include "quant/format.h"

// Every row and every piece of scratch starts on this boundary, and may be read that far past its end.
enum { ALIGNMENT = 64 };

// 32 columns of a quantised row, in one cache line: value = scale × code.
typedef struct {
    _Alignas(ALIGNMENT) int8_t codes[QUANTISED_GROUP];
    float scale;
    float sum, first_half_sum; // Of the values. They multiply a weight's min.
    // What an integer dot product starts from, to cancel the zero point of weights with this many bits.
    uint32_t start_4, start_5, start_6[2], start_8;
} Group;

// A value's rows: floats, or Groups if its node is quantised.
typedef struct {
    uint8_t *data;
    size_t stride; // In bytes; 0 for a constant.
} View;

static inline void *view_row(View view, int row) {
    return view.data + row * view.stride;
}
