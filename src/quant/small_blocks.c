// Blocks of 32 weights with an f16 scale.
//
//     Q4_0  scale                          nibbles[16]
//     Q4_1  scale  offset                  nibbles[16]
//     Q5_0  scale          fifth_bits[4]   nibbles[16]
//     Q5_1  scale  offset  fifth_bits[4]   nibbles[16]
//     Q8_0  scale                          int8[32]
#include "quant/families.h"
#include "tensor/half.h"

enum { LENGTH = 32 };

// Bit i of `bits` becomes bit 4 of code i, eight codes at once.
static inline void add_fifth_bits(uint8_t bits, uint8_t *codes) {
    uint64_t eight;
    memcpy(&eight, codes, sizeof eight);
    write_eight(codes, eight | spread_bits(bits) << 4);
}

static inline void unpack_nibble_blocks(const Format *format, const uint8_t *restrict block, int count,
                                        Unpacked *restrict out) {
    for (int b = 0; b < count; b++, block += format->block_bytes) {
        const uint8_t *nibbles = block + format->block_bytes - LENGTH / 2;
        uint8_t *codes = out->codes + b * LENGTH;
        out->scales[b] = read_half(block);
        if (format->has_min)
            out->mins[b] = read_half(block + 2) ^ F16_SIGN;
        split_nibbles(nibbles, LENGTH / 2, codes);
        if (format->code_bits == 5)
            for (int i = 0; i < 4; i++)
                add_fifth_bits(nibbles[i - 4], codes + 8 * i);
    }
}

static void unpack_q4_0(const uint8_t *restrict blocks, int count, Unpacked *restrict out) {
    unpack_nibble_blocks(&format_q4_0, blocks, count, out);
}

static void unpack_q4_1(const uint8_t *restrict blocks, int count, Unpacked *restrict out) {
    unpack_nibble_blocks(&format_q4_1, blocks, count, out);
}

static void unpack_q5_0(const uint8_t *restrict blocks, int count, Unpacked *restrict out) {
    unpack_nibble_blocks(&format_q5_0, blocks, count, out);
}

static void unpack_q5_1(const uint8_t *restrict blocks, int count, Unpacked *restrict out) {
    unpack_nibble_blocks(&format_q5_1, blocks, count, out);
}

static void unpack_q8_0(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    for (int b = 0; b < count; b++, block += format_q8_0.block_bytes) {
        out->scales[b] = read_half(block);
        for (int i = 0; i < LENGTH; i++)
            out->codes[b * LENGTH + i] = block[2 + i] ^ 0x80;
    }
}

const Format format_q4_0 = {FORMAT_Q4_0, "Q4_0", LENGTH, 18, 4, LENGTH, false, .unpack = unpack_q4_0};
const Format format_q4_1 = {FORMAT_Q4_1, "Q4_1", LENGTH, 20, 4, LENGTH, true, .unpack = unpack_q4_1};
const Format format_q5_0 = {FORMAT_Q5_0, "Q5_0", LENGTH, 22, 5, LENGTH, false, .unpack = unpack_q5_0};
const Format format_q5_1 = {FORMAT_Q5_1, "Q5_1", LENGTH, 24, 5, LENGTH, true, .unpack = unpack_q5_1};
const Format format_q8_0 = {FORMAT_Q8_0, "Q8_0", LENGTH, 34, 8, LENGTH, false, .unpack = unpack_q8_0};
