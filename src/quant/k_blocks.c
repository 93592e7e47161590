// The K formats: blocks of 256 weights, whose runs have small integer factors for the block's f16 scale and min.
//
//     Q2_K  min factor | scale factor [16]  bit_pairs[64]  scale  min
//     Q3_K  third_bits[32]  bit_pairs[64]  factors[12]  scale
//     Q4_K  scale  min  factors[12]                  nibbles[128]
//     Q5_K  scale  min  factors[12]  fifth_bits[32]  nibbles[128]
//     Q6_K  nibbles[128]  top_bits[64]  int8 factors[16]  scale
#include "quant/families.h"

enum { LENGTH = 256 };

// Eight 6-bit scale factors s and eight min factors m, in three words. Byte i of each word holds:
//
//     word 0   s[i+4] bits 5-4 | s[i]
//     word 1   m[i+4] bits 5-4 | m[i]
//     word 2   m[i+4] bits 3-0 | s[i+4] bits 3-0
static inline void unpack_header(const uint8_t *restrict block, Unpacked *restrict out) {
    uint32_t words[3];
    memcpy(words, block + 4, sizeof words);
    uint32_t scales[2] = {words[0] & 0x3f3f3f3f, (words[0] >> 2 & 0x30303030) | (words[2] & 0x0f0f0f0f)};
    uint32_t mins[2] = {words[1] & 0x3f3f3f3f, (words[1] >> 2 & 0x30303030) | (words[2] >> 4 & 0x0f0f0f0f)};
    memcpy(out->scale_factors, scales, sizeof scales);
    memcpy(out->min_factors, mins, sizeof mins);
    out->scales[0] = read_half(block);
    out->mins[0] = read_half(block + 2);
}

static inline void unpack_nibbles(const uint8_t *restrict nibbles, int stretch, Unpacked *restrict out) {
    for (int i = 0; i < LENGTH / 2; i += stretch)
        split_nibbles(nibbles + i, stretch, out->codes + 2 * i);
}

// Field f of byte i, `width` bits wide, goes above the `low` bits of code 32 f + i.
static inline void add_top_bits(const uint8_t *restrict bytes, int width, int low, uint8_t *restrict codes) {
    const int fields = 8 / width;
#pragma GCC unroll 8
    for (int field = 0; field < fields; field++)
        for (int i = 0; i < 32; i++)
            codes[32 * field + i] |= (bytes[i] >> (field * width) & ((1 << width) - 1)) << low;
}

static void unpack_q2_k(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    for (int run = 0; run < 16; run++) {
        out->scale_factors[run] = (int8_t)(block[run] & 15);
        out->min_factors[run] = (int8_t)(block[run] >> 4);
    }
    split_bit_pairs(block + 16, out->codes);
    out->scales[0] = read_half(block + 80);
    out->mins[0] = read_half(block + 82);
}

// The factors lie about a zero of 32. Eight bytes hold their nibbles, and four the two bits above.
static void unpack_q3_k(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    uint8_t nibbles[16];
    split_nibbles(block + 96, 8, nibbles);
#pragma GCC unroll 16
    for (int run = 0; run < 16; run++)
        out->scale_factors[run] = (int8_t)((nibbles[run] | (block[104 + run % 4] >> (run / 4 * 2) & 3) << 4) - 32);
    split_bit_pairs(block + 32, out->codes);
    add_top_bits(block, 1, 2, out->codes);
    out->scales[0] = read_half(block + 108);
}

static void unpack_q4_k(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    unpack_header(block, out);
    unpack_nibbles(block + 16, 32, out);
}

static void unpack_q5_k(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    unpack_header(block, out);
    unpack_nibbles(block + 48, 32, out);
    add_top_bits(block + 16, 1, 4, out->codes);
}

static void unpack_q6_k(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    unpack_nibbles(block, 64, out);
    add_top_bits(block + 128, 2, 4, out->codes);
    add_top_bits(block + 160, 2, 4, out->codes + LENGTH / 2);
    memcpy(out->scale_factors, block + 192, 16);
    out->scales[0] = read_half(block + 208);
}

// As a table, these codes share the kernels of wider ones.
static const int8_t q3_k_table[16] = {-4, -3, -2, -1, 0, 1, 2, 3};

const Format format_q2_k = {FORMAT_Q2_K, "Q2_K", LENGTH, 84, 2, 16, true, .unpack = unpack_q2_k};
const Format format_q3_k = {FORMAT_Q3_K, "Q3_K", LENGTH, 110, 3, 16, false, unpack_q3_k, q3_k_table, .table_bits = 6};
const Format format_q4_k = {FORMAT_Q4_K, "Q4_K", LENGTH, 144, 4, 32, true, .unpack = unpack_q4_k};
const Format format_q5_k = {FORMAT_Q5_K, "Q5_K", LENGTH, 176, 5, 32, true, .unpack = unpack_q5_k};
const Format format_q6_k = {FORMAT_Q6_K, "Q6_K", LENGTH, 210, 6, 16, false, .unpack = unpack_q6_k};
