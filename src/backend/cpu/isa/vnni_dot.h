// Dot products by VNNI, at either width. VNNI_DOT spells the instruction.
#pragma once

// A dot product starts from the bits of 1.5 × 2²³, where a float's last bit is worth 1. So its integer is at once the
// float 1.5 × 2²³ + dot, and one multiply-add both converts and scales it. A scale has at most 18 significant bits,
// so the offset is exact.
enum { DOT_BIAS_BITS = 0x4b400000 };

INLINE CodeSum dot_sum_codes(const void *codes) {
    __m128i sums = _mm_sad_epu8(_mm_loadu_si128(codes) ^ _mm_set1_epi8(-128), _mm_setzero_si128());
    return (CodeSum){_mm_cvtsi128_si32(sums + _mm_unpackhi_epi64(sums, sums)) - 16 * 128, 0};
}

INLINE uint32_t dot_start(CodeSum sum, int zero) {
    return DOT_BIAS_BITS - zero * sum.lower;
}

INLINE Words dot_raise_start(Words start, int factor) {
    return start * factor - (factor - 1U) * DOT_BIAS_BITS;
}

// gcc 12 copies the accumulator around the intrinsic.
INLINE Words dot_add(Words dot, Words weights, Words inputs, int bits) {
    (void)bits;
    __asm__(VNNI_DOT " %2, %1, %0" : "+v"(dot) : "v"(weights), "v"(inputs));
    return dot;
}

INLINE Floats dot_offset(Floats scale) {
    return scale * -0x1.8p23f;
}

INLINE Floats dot_scale(Words dot, Floats scale, Floats offset, int bits) {
    (void)bits;
    return multiply_add((Floats)dot, scale, offset);
}

INLINE Words add_byte_products(Words sums, Words unsigned_bytes, Words signed_bytes) {
    return dot_add(sums, unsigned_bytes, signed_bytes, 8);
}

#define PEAK_INTEGER(sum, a) __asm__ volatile(VNNI_DOT " %1, %1, %0" : "+v"(sum) : "v"(a))
