// The K formats: blocks of 256 weights, whose runs have small integer factors for the block's f16 scale and min.
//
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

// Field f of byte i, `width` bits wide, goes above the nibble of code 32 f + i.
static inline void add_top_bits(const uint8_t *restrict bytes, int width, uint8_t *restrict codes) {
    const int fields = 8 / width;
#pragma GCC unroll 8
    for (int field = 0; field < fields; field++)
        for (int i = 0; i < 32; i++)
            codes[32 * field + i] |= (bytes[i] >> (field * width) & ((1 << width) - 1)) << 4;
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
    add_top_bits(block + 16, 1, out->codes);
}

static void unpack_q6_k(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    unpack_nibbles(block, 64, out);
    add_top_bits(block + 128, 2, out->codes);
    add_top_bits(block + 160, 2, out->codes + LENGTH / 2);
    memcpy(out->scale_factors, block + 192, 16);
    out->scales[0] = read_half(block + 208);
}

const Format format_q4_k = {FORMAT_Q4_K, "Q4_K", LENGTH, 144, 4, 32, true, .unpack = unpack_q4_k};
const Format format_q5_k = {FORMAT_Q5_K, "Q5_K", LENGTH, 176, 5, 32, true, .unpack = unpack_q5_k};
const Format format_q6_k = {FORMAT_Q6_K, "Q6_K", LENGTH, 210, 6, 16, false, .unpack = unpack_q6_k};
