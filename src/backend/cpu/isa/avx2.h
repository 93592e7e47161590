// AVX2 with FMA and F16C. lanes.h says what each part does.
#pragma once

#include "backend/cpu/isa/avx2_vectors.h"

enum { TILE_STRIPS = 2, TILE_TOKENS = 4, STREAMED_TOKENS = 4, FLOAT_TOKENS = 3, PANEL_GROUPS = 16 };

// A run of narrow codes adds up in the two 16-bit halves of a lane. They may wrap on the way, but with the zero point
// cancelled the result fits: 16 products of ±16 × ±127, or 8 of ±32 × ±127.
INLINE CodeSum dot_sum_codes(const void *codes) {
    __m128i sums = _mm_maddubs_epi16(_mm_set1_epi8(1), _mm_loadu_si128(codes));
    sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0x4e));
    uint32_t halves = _mm_cvtsi128_si32(_mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0xb1)));
    return (CodeSum){(int16_t)halves, (int16_t)(halves >> 16)};
}

INLINE uint32_t dot_start(CodeSum sum, int zero) {
    return zero == 128 ? 0 : (uint16_t)(-zero * sum.lower) | (uint32_t)(-zero * sum.upper) << 16;
}

INLINE Words dot_raise_start(Words start, int factor) {
    return (Words)_mm256_madd_epi16((__m256i)start, _mm256_set1_epi16((int16_t)factor));
}

INLINE __m256i add_halves(__m256i halves) {
    return _mm256_madd_epi16(halves, _mm256_set1_epi16(1));
}

// Codes of seven bits or more add up in 32 bits. Eight would saturate the byte multiply-add, so those give their signs
// to the inputs.
INLINE Words dot_add(Words dot, Words weights, Words inputs, int bits) {
    __m256i centred = (__m256i)(weights ^ 0x80808080);
    if (bits == 8)
        dot += (Words)add_halves(
            _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8((__m256i)inputs, centred)));
    else if (bits == 7)
        dot += (Words)add_halves(_mm256_maddubs_epi16((__m256i)weights, (__m256i)inputs));
    else
        dot = (Words)_mm256_add_epi16((__m256i)dot, _mm256_maddubs_epi16((__m256i)weights, (__m256i)inputs));
    __asm__("" : "+x"(dot)); // Or the compiler makes a tree of the additions, and spills it.
    return dot;
}

INLINE Floats dot_offset(Floats scale) {
    return scale;
}

INLINE Floats dot_scale(Words dot, Floats scale, Floats offset, int bits) {
    (void)offset;
    return _mm256_cvtepi32_ps(bits >= 7 ? (__m256i)dot : add_halves((__m256i)dot)) * scale;
}

// The byte multiply-add would saturate, so the even and the odd bytes are widened.
INLINE Words add_byte_products(Words sums, Words unsigned_bytes, Words signed_bytes) {
    __m256i a = (__m256i)unsigned_bytes, b = (__m256i)signed_bytes;
    __m256i even = _mm256_madd_epi16(a & _mm256_set1_epi16(0xff), _mm256_srai_epi16(_mm256_slli_epi16(b, 8), 8));
    return sums + (Words)even + (Words)_mm256_madd_epi16(_mm256_srli_epi16(a, 8), _mm256_srai_epi16(b, 8));
}

#define PEAK_INTEGER(sum, a) \
    __asm__ volatile("vpmaddubsw %1, %1, %%ymm15\nvpaddw %%ymm15, %0, %0" : "+x"(sum) : "x"(a) : "xmm15")
