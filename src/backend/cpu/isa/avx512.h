// AVX-512 with VNNI. lanes.h says what each part does.
#pragma once

#include <immintrin.h>

#define LANES 16
#include "backend/cpu/isa/lanes.h"

// Ice Lake manages one 512-bit load for two multiplies, so the integer tile is as square as the registers allow.
enum { TILE_STRIPS = 3, TILE_TOKENS = 5, STREAMED_TOKENS = 8, FLOAT_TOKENS = 6, PANEL_GROUPS = 15 };

INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE Floats at_least(Floats x, Floats bound) {
    return _mm512_max_ps(bound, x);
}

INLINE Floats at_most(Floats x, Floats bound) {
    return _mm512_min_ps(bound, x);
}

INLINE Words larger_words(Words a, Words b) {
    return (Words)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE Floats swap_lanes(Floats x, int distance) {
    return distance == 1   ? _mm512_permute_ps(x, 0xb1)
           : distance == 2 ? _mm512_permute_ps(x, 0x4e)
           : distance == 4 ? _mm512_shuffle_f32x4(x, x, 0xb1)
                           : _mm512_shuffle_f32x4(x, x, 0x4e);
}

INLINE Words zip(Words a, Words b, bool upper) {
    Words order = (Words){0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23} + (upper ? 8 : 0);
    return (Words)_mm512_permutex2var_epi32((__m512i)a, (__m512i)order, (__m512i)b);
}

INLINE Floats widen_halves(const void *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

INLINE void narrow_halves(void *halves, Floats x) {
    _mm256_storeu_si256(halves, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE Ints widen_bytes(const void *bytes) {
    return (Ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(bytes));
}

INLINE void narrow_bytes(void *bytes, Ints x) {
    _mm_storeu_si128(bytes, _mm512_cvtepi32_epi8((__m512i)x));
}

#define OWN_POWERS

INLINE Floats fraction(Floats x) {
    return _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

INLINE Floats times_whole_power(Floats factor, Floats x) {
    return _mm512_scalef_ps(factor, x);
}

#define MASKED_ACCESS

INLINE Words load_first(const void *address, int bytes) {
    return (Words)_mm512_maskz_loadu_epi8(((uint64_t)1 << bytes) - 1, address);
}

INLINE void store_first(void *address, Words words, int bytes) {
    _mm512_mask_storeu_epi8(address, ((uint64_t)1 << bytes) - 1, (__m512i)words);
}

#define OWN_ELEMENTS

INLINE Words widen_shorts(const void *shorts) {
    return (Words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(shorts));
}

INLINE Words widen_unsigned_bytes(const void *bytes) {
    return (Words)_mm512_cvtepu8_epi32(_mm_loadu_si128(bytes));
}

INLINE void store_low_bytes(void *bytes, Words words) {
    narrow_bytes(bytes, (Ints)words);
}

INLINE Floats above(Floats x, Floats bound) {
    return _mm512_max_ps(x, bound);
}

#define OWN_SHUFFLES

INLINE Words permute_words(Words words, Words order) {
    return (Words)_mm512_permutexvar_epi32((__m512i)order, (__m512i)words);
}

INLINE Words pack_bytes(const Floats x[4], bool is_signed) {
    __m512i low = _mm512_packs_epi32(_mm512_cvtps_epi32(x[0]), _mm512_cvtps_epi32(x[1]));
    __m512i high = _mm512_packs_epi32(_mm512_cvtps_epi32(x[2]), _mm512_cvtps_epi32(x[3]));
    return permute_words((Words)(is_signed ? _mm512_packs_epi16(low, high) : _mm512_packus_epi16(low, high)),
                         (Words){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15});
}

INLINE Words look_up_bytes(const void *table, Words bytes) {
    return (Words)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table)), (__m512i)bytes);
}

#define VNNI_DOT "vpdpbusd"
#include "backend/cpu/isa/vnni_dot.h"

#define SETTLE(x) __asm__ volatile("" : "+v"(x))

#define PEAK_FLOAT(sum, a) __asm__ volatile("vfmadd231ps %1, %1, %0" : "+v"(sum) : "v"(a))
