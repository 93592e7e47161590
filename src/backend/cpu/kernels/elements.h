// Rows of any element type, to and from floats.
#pragma once

#include "backend/cpu/kernels/vector.h"
#include "tensor/type.h"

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

INLINE Words widen_16(const void *address) {
    uint16_t halves[LANES];
    memcpy(halves, address, sizeof halves);
    Words words;
    unrolled_for (int i = 0; i < LANES; i++)
        words[i] = halves[i];
    return words;
}

INLINE Floats nearest_whole(Floats x) {
    Floats size = (Floats)((Words)x & 0x7fffffff);
    return choose(size < 0x1p23f, (Floats)((Words)(size + 0x1p23f - 0x1p23f) | ((Words)x & 0x80000000)), x);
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
