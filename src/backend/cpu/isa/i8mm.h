// NEON with the int8 matrix extension. lanes.h says what each part does.
#pragma once

#include "backend/cpu/isa/neon_vectors.h"

enum { TILE_STRIPS = 3, TILE_TOKENS = 4, STREAMED_TOKENS = 4, FLOAT_TOKENS = 5, PANEL_GROUPS = 32 };

#define TOKEN_PAIRS

INLINE Words join_halves(Words a, Words b, bool upper) {
    return (Words)(upper ? vzip2q_u64((uint64x2_t)a, (uint64x2_t)b) : vzip1q_u64((uint64x2_t)a, (uint64x2_t)b));
}

INLINE Words dot_add_pairs(Words dots, Words weights, Words inputs) {
    return (Words)vmmlaq_s32((int32x4_t)dots, (int8x16_t)inputs, (int8x16_t)weights);
}

INLINE Words add_byte_products(Words sums, Words unsigned_bytes, Words signed_bytes) {
    return (Words)vusdotq_s32((int32x4_t)sums, (uint8x16_t)unsigned_bytes, (int8x16_t)signed_bytes);
}

#define PEAK_INTEGER(sum, a) __asm__ volatile("smmla %0.4s, %1.16b, %1.16b" : "+w"(sum) : "w"(a))
