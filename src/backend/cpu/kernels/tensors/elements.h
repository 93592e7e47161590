// Rows of any element type, to and from floats.
#pragma once

#include "backend/cpu/kernels/typed.h"

// Two more types, which carry 16 or 8 bits through a float's lane unchanged.
enum { BITS_16 = INLAY_U8 + 1, BITS_8 };

typedef struct {
    int type;
    uint8_t *data;
    const int64_t *offsets; // Of each row, in elements.
    int count, length;
    intptr_t ahead; // In bytes, from each element to the one to prefetch.
} ElementRows;

// The floats' rows are `pitch` apart, and have room for whole vectors. Nothing from `limit` on is read.
void ISA(read_rows)(const ElementRows *rows, const uint8_t *limit, float *out, int pitch);

// Rounds to nearest even. Integers saturate, and a NaN becomes their lowest.
void ISA(write_rows)(const ElementRows *rows, const float *in, int pitch);

// Both at once, times a factor, for rows of whole vectors where one of the types is f32 and the other is not.
void ISA(convert_rows)(const ElementRows *from, const ElementRows *to, const float *factor);

// Lane i takes the four bytes that start at i × step, for a step of up to four. Only `size` bytes are read.
INLINE Words spread_bytes(const uint8_t *from, int64_t size, uint32_t step) {
    Words starts;
    unrolled_for (int i = 0; i < LANES; i++)
        starts[i] = i;
    starts *= step;
    const Words words = load_bytes(from, size), order = starts / 4, shift = starts % 4 * 8;
    return permute_words(words, order) >> shift | permute_words(words, order + 1) << 1 << (31 - shift);
}

// Short copies are common, and a call would cost more than they do.
INLINE void copy_bytes(uint8_t *to, const uint8_t *from, size_t count) {
    unrolled_for (size_t size = 64; size >= 1; size /= 2) {
        if (count >= size && count < 2 * size) {
            memcpy(to, from, size);
            if (count > size)
                memcpy(to + count - size, from + count - size, size);
            return;
        }
    }
    memcpy(to, from, count);
}
