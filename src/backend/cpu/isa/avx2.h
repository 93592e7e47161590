// AVX2 with FMA and F16C. lanes.h says what each part does.
#pragma once

#include <immintrin.h>

#define LANES 8
#include "backend/cpu/isa/lanes.h"

enum { TILE_STRIPS = 2, TILE_TOKENS = 4, STREAMED_TOKENS = 4, FLOAT_TOKENS = 3, PANEL_GROUPS = 16 };

INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE Floats at_least(Floats x, Floats bound) {
    return _mm256_max_ps(bound, x);
}

INLINE Floats at_most(Floats x, Floats bound) {
    return _mm256_min_ps(bound, x);
}

INLINE Words larger_words(Words a, Words b) {
    return (Words)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE Floats swap_lanes(Floats x, int distance) {
    return distance == 1   ? _mm256_permute_ps(x, 0xb1)
           : distance == 2 ? _mm256_permute_ps(x, 0x4e)
                           : _mm256_permute2f128_ps(x, x, 1);
}

INLINE Words zip(Words a, Words b, bool upper) {
    __m256i low = _mm256_unpacklo_epi32((__m256i)a, (__m256i)b), high = _mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
    return (Words)(upper ? _mm256_permute2x128_si256(low, high, 0x31) : _mm256_permute2x128_si256(low, high, 0x20));
}

INLINE Floats widen_halves(const void *halves) {
    return _mm256_cvtph_ps(_mm_loadu_si128(halves));
}

INLINE void narrow_halves(void *halves, Floats x) {
    _mm_storeu_si128(halves, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE Ints widen_bytes(const void *bytes) {
    return (Ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64(bytes));
}

INLINE void narrow_bytes(void *bytes, Ints x) {
    __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
    _mm_storel_epi64(bytes, _mm_packs_epi16(shorts, shorts));
}

INLINE Words look_up_bytes(const void *table, Words bytes) {
    return (Words)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table)), (__m256i)bytes);
}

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

INLINE Words dot_widen_start(Words start) {
    (void)start;
    return (Words){0};
}

INLINE __m256i add_halves(__m256i halves) {
    return _mm256_madd_epi16(halves, _mm256_set1_epi16(1));
}

// Wide codes would saturate the byte multiply-add, so they give their signs to the inputs and add up in 32 bits.
INLINE Words dot_add(Words dot, Words weights, Words inputs, bool wide) {
    __m256i centred = (__m256i)(weights ^ 0x80808080);
    if (wide)
        dot += (Words)add_halves(
            _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8((__m256i)inputs, centred)));
    else
        dot = (Words)_mm256_add_epi16((__m256i)dot, _mm256_maddubs_epi16((__m256i)weights, (__m256i)inputs));
    __asm__("" : "+x"(dot)); // Or the compiler makes a tree of the additions, and spills it.
    return dot;
}

INLINE Floats dot_offset(Floats scale) {
    return scale;
}

INLINE Floats dot_scale(Words dot, Floats scale, Floats offset, bool wide) {
    (void)offset;
    return _mm256_cvtepi32_ps(wide ? (__m256i)dot : add_halves((__m256i)dot)) * scale;
}

// The byte multiply-add would saturate, so the even and the odd bytes are widened.
INLINE Words add_byte_products(Words sums, Words unsigned_bytes, Words signed_bytes) {
    __m256i a = (__m256i)unsigned_bytes, b = (__m256i)signed_bytes;
    __m256i even = _mm256_madd_epi16(a & _mm256_set1_epi16(0xff), _mm256_srai_epi16(_mm256_slli_epi16(b, 8), 8));
    return sums + (Words)even + (Words)_mm256_madd_epi16(_mm256_srli_epi16(a, 8), _mm256_srai_epi16(b, 8));
}

#define SETTLE(x) __asm__ volatile("" : "+x"(x))

#define PEAK_INTEGER(sum, a) \
    __asm__ volatile("vpmaddubsw %1, %1, %%ymm15\nvpaddw %%ymm15, %0, %0" : "+x"(sum) : "x"(a) : "xmm15")
#define PEAK_FLOAT(sum, a) __asm__ volatile("vfmadd231ps %1, %1, %0" : "+x"(sum) : "x"(a))
