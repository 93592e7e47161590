// What the two 256-bit sets share: all but their tiles and dot products.
#pragma once

#include <immintrin.h>

#define LANES 8
#include "backend/cpu/isa/lanes.h"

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

#define OWN_SHUFFLES

INLINE Words permute_words(Words words, Words order) {
    return (Words)_mm256_permutevar8x32_epi32((__m256i)words, (__m256i)order);
}

INLINE Words pack_bytes(const Floats x[4], bool is_signed) {
    __m256i low = _mm256_packs_epi32(_mm256_cvtps_epi32(x[0]), _mm256_cvtps_epi32(x[1]));
    __m256i high = _mm256_packs_epi32(_mm256_cvtps_epi32(x[2]), _mm256_cvtps_epi32(x[3]));
    return permute_words((Words)(is_signed ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high)),
                         (Words){0, 4, 1, 5, 2, 6, 3, 7});
}

INLINE Words look_up_bytes(const void *table, Words bytes) {
    return (Words)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table)), (__m256i)bytes);
}

#define SETTLE(x) __asm__ volatile("" : "+x"(x))

#define PEAK_FLOAT(sum, a) __asm__ volatile("vfmadd231ps %1, %1, %0" : "+x"(sum) : "x"(a))
