// The block formats, one file a family.
#pragma once

#include <string.h>

#include "quant/format.h"

extern const Format format_q4_0, format_q4_1, format_q5_0, format_q5_1, format_q8_0;
extern const Format format_q2_k, format_q3_k, format_q4_k, format_q5_k, format_q6_k;
extern const Format format_iq4_nl, format_iq4_xs, format_mxfp4, format_nvfp4;
extern const Format format_iq1_s, format_iq1_m, format_iq2_xxs, format_iq2_xs, format_iq2_s, format_iq3_xxs,
    format_iq3_s;
extern const Format format_tq1_0, format_tq2_0, format_q1_0, format_q2_0;

static inline uint16_t read_half(const uint8_t *bytes) {
    uint16_t half;
    memcpy(&half, bytes, sizeof half);
    return half;
}

// The low nibbles of `count` bytes give the first `count` codes, and the high nibbles the next.
static inline void split_nibbles(const uint8_t *restrict bytes, int count, uint8_t *restrict codes) {
    for (int i = 0; i < count; i++) {
        codes[i] = bytes[i] & 15;
        codes[count + i] = bytes[i] >> 4;
    }
}

// 64 bytes give 256 codes of two bits. In each half, field f of byte i is code 32 f + i.
static inline void split_bit_pairs(const uint8_t *restrict bytes, uint8_t *restrict codes) {
#pragma GCC unroll 8
    for (int field = 0; field < 8; field++)
        for (int i = 0; i < 32; i++)
            codes[32 * field + i] = bytes[field / 4 * 32 + i] >> (field % 4 * 2) & 3;
}

// Byte i of the result is bit i of `bits`.
static inline uint64_t spread_bits(uint8_t bits) {
    uint64_t own_bits = bits * 0x0101010101010101U & 0x8040201008040201U;
    return (own_bits + 0x7f7f7f7f7f7f7f7fU) >> 7 & 0x0101010101010101U;
}

static inline void write_eight(uint8_t *codes, uint64_t eight) {
    memcpy(codes, &eight, sizeof eight);
}
