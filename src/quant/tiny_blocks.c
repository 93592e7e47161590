// Blocks of weights that are signs, or have three or four values, under one f16 scale.
//
//     Q1_0   scale  signs[16]
//     Q2_0   scale  bit_pairs[16]
//     TQ1_0  five digits[32]  five digits[16]  four digits[4]  scale
//     TQ2_0  bit_pairs[64]  scale
#include "quant/families.h"

static const int8_t signs[16] = {-1, 1}, from_minus_one[16] = {-1, 0, 1, 2};

static void unpack_q1_0(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    for (int b = 0; b < count; b++, block += format_q1_0.block_bytes) {
        out->scales[b] = read_half(block);
        for (int i = 0; i < 16; i++)
            write_eight(out->codes + 128 * b + 8 * i, spread_bits(block[2 + i]));
    }
}

static void unpack_q2_0(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    for (int b = 0; b < count; b++, block += format_q2_0.block_bytes) {
        out->scales[b] = read_half(block);
        for (int i = 0; i < 16; i++)
            for (int field = 0; field < 4; field++)
                out->codes[64 * b + 4 * i + field] = block[2 + i] >> (2 * field) & 3;
    }
}

// A byte is a fraction of 256. Digit d of byte i, in base three, is code `count` × d + i.
static inline void split_digits(const uint8_t *restrict bytes, int count, int digits, uint8_t *restrict codes) {
#pragma GCC unroll 5
    for (int digit = 0, power = 1; digit < digits; digit++, power *= 3)
        for (int i = 0; i < count; i++)
            codes[count * digit + i] = (uint8_t)(bytes[i] * power) * 3 >> 8;
}

static void unpack_tq1_0(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    split_digits(block, 32, 5, out->codes);
    split_digits(block + 32, 16, 5, out->codes + 160);
    split_digits(block + 48, 4, 4, out->codes + 240);
    out->scales[0] = read_half(block + 52);
}

static void unpack_tq2_0(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    split_bit_pairs(block, out->codes);
    out->scales[0] = read_half(block + 64);
}

const Format format_q1_0 = {FORMAT_Q1_0, "Q1_0", 128, 18, 1, 128, false, unpack_q1_0, signs, .table_bits = 5};
const Format format_q2_0 = {FORMAT_Q2_0, "Q2_0", 64, 18, 2, 64, false, unpack_q2_0, from_minus_one, .table_bits = 5};
const Format format_tq1_0 = {FORMAT_TQ1_0,   "TQ1_0",        256, 54, 2, 256, false, unpack_tq1_0,
                             from_minus_one, .table_bits = 5};
const Format format_tq2_0 = {FORMAT_TQ2_0,   "TQ2_0",        256, 66, 2, 256, false, unpack_tq2_0,
                             from_minus_one, .table_bits = 5};
