// What the two NEON sets share.
#pragma once

#include <arm_neon.h>

#define LANES 4
#include "backend/cpu/isa/lanes.h"
#include "backend/cpu/isa/signed_dot.h"

INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
    return vfmaq_f32(c, a, b);
}

INLINE Floats at_least(Floats x, Floats bound) {
    return vmaxq_f32(x, bound);
}

INLINE Floats at_most(Floats x, Floats bound) {
    return vminq_f32(x, bound);
}

INLINE Words larger_words(Words a, Words b) {
    return vmaxq_u32(a, b);
}

INLINE Floats swap_lanes(Floats x, int distance) {
    return distance == 1 ? vrev64q_f32(x) : vextq_f32(x, x, 2);
}

INLINE Words zip(Words a, Words b, bool upper) {
    return upper ? vzip2q_u32(a, b) : vzip1q_u32(a, b);
}

INLINE Floats widen_halves(const void *halves) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(halves)));
}

INLINE void narrow_halves(void *halves, Floats x) {
    vst1_u8(halves, vreinterpret_u8_f16(vcvt_f16_f32(x)));
}

INLINE Ints widen_bytes(const void *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(word))));
}

INLINE void narrow_bytes(void *bytes, Ints x) {
    int8x8_t narrow = vmovn_s16(vcombine_s16(vmovn_s32(x), vmovn_s32(x)));
    memcpy(bytes, &narrow, LANES);
}

INLINE Words look_up_bytes(const void *table, Words bytes) {
    return (Words)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)bytes);
}

INLINE CodeSum dot_sum_codes(const void *codes) {
    return (CodeSum){vaddlvq_s8(vld1q_s8(codes)), 0};
}

INLINE Words dot_add(Words dot, Words weights, Words inputs, int bits) {
    return (Words)vdotq_s32((int32x4_t)dot, (int8x16_t)signed_weights(weights, bits), (int8x16_t)inputs);
}

#define SETTLE(x) __asm__ volatile("" : "+w"(x))

#define PEAK_FLOAT(sum, a) __asm__ volatile("fmla %0.4s, %1.4s, %1.4s" : "+w"(sum) : "w"(a))
