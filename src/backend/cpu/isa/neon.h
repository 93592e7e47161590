// NEON with the dot product extension. lanes.h says what each part does.
#pragma once

#include "backend/cpu/isa/neon_vectors.h"

enum { TILE_STRIPS = 4, TILE_TOKENS = 3, STREAMED_TOKENS = 3, FLOAT_TOKENS = 5, PANEL_GROUPS = 32 };

// An unsigned byte is its signed twin plus 128. The tile's tokens share the second product.
INLINE Words add_byte_products(Words sums, Words unsigned_bytes, Words signed_bytes) {
    int8x16_t weights = (int8x16_t)signed_bytes;
    Words twins = (Words)vdotq_s32((int32x4_t)sums, (int8x16_t)(unsigned_bytes ^ 0x80808080), weights);
    return twins - (Words)vdotq_s32(vdupq_n_s32(0), vdupq_n_s8(-128), weights);
}

#define PEAK_INTEGER(sum, a) __asm__ volatile("sdot %0.4s, %1.16b, %1.16b" : "+w"(sum) : "w"(a))
