// Blocks whose four-bit codes index a table.
//
//     IQ4_NL  scale  nibbles[16]
//     IQ4_XS  scale  top bits of the factors[2]  their nibbles[4]  nibbles[8][16]
//     MXFP4   exponent  nibbles[16]
//     NVFP4   E4M3 scales[4]  nibbles[4][8]
#include "quant/families.h"
#include "tensor/half.h"

enum { LENGTH = 32, NIBBLE_BYTES = LENGTH / 2 };

static const int8_t iq4_table[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

// Twice the values of E2M1 floats.
static const int8_t fp4_table[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static void unpack_iq4_nl(const uint8_t *restrict blocks, int count, Unpacked *restrict out) {
    format_q4_0.unpack(blocks, count, out);
}

static void unpack_iq4_xs(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    out->scales[0] = read_half(block);
#pragma GCC unroll 8
    for (int run = 0; run < 8; run++) {
        int low = block[4 + run / 2] >> (run % 2 * 4) & 15, high = read_half(block + 2) >> (2 * run) & 3;
        out->scale_factors[run] = (int8_t)((low | high << 4) - 32);
        split_nibbles(block + 8 + run * NIBBLE_BYTES, NIBBLE_BYTES, out->codes + run * LENGTH);
    }
}

// Half of an E4M3 float, as f16. The sign is ignored, and the positive NaN counts as 0.
static uint16_t nvfp4_scale(uint8_t byte) {
    if (byte & 0x78)
        return byte == 0x7f ? 0 : (uint16_t)(((byte & 0x7f) + (7 << 3)) << 7);
    return f16_from_float((float)(byte & 7) * 0x1p-10f);
}

static void unpack_nvfp4(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    for (int b = 0; b < count; b++, block += format_nvfp4.block_bytes) {
        for (int run = 0; run < 4; run++) {
            out->scales[4 * b + run] = nvfp4_scale(block[run]);
            split_nibbles(block + 4 + 8 * run, 8, out->codes + 16 * (4 * b + run));
        }
    }
}

static void unpack_mxfp4(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    for (int b = 0; b < count; b++, block += format_mxfp4.block_bytes) {
        out->scales[b] = block[0];
        split_nibbles(block + 1, NIBBLE_BYTES, out->codes + b * LENGTH);
    }
}

void mxfp4_from_parts(const uint8_t *restrict pairs, const uint8_t *restrict exponents, int count,
                      uint8_t *restrict block) {
    for (int b = 0; b < count; b++, pairs += NIBBLE_BYTES, block += format_mxfp4.block_bytes) {
        block[0] = exponents[b];
        for (int i = 0; i < NIBBLE_BYTES / 2; i++) {
            uint8_t early = pairs[i], late = pairs[NIBBLE_BYTES / 2 + i];
            block[1 + 2 * i] = (uint8_t)((early & 0x0f) | late << 4);
            block[2 + 2 * i] = (uint8_t)(early >> 4 | (late & 0xf0));
        }
    }
}

const Format format_iq4_nl = {FORMAT_IQ4_NL, "IQ4_NL", LENGTH,        18,        4,
                              LENGTH,        false,    unpack_iq4_nl, iq4_table, .table_bits = 8};
const Format format_iq4_xs = {FORMAT_IQ4_XS, "IQ4_XS", 256,           136,       4,
                              LENGTH,        false,    unpack_iq4_xs, iq4_table, .table_bits = 8};
const Format format_mxfp4 = {FORMAT_MXFP4,
                             "MXFP4",
                             LENGTH,
                             17,
                             4,
                             LENGTH,
                             false,
                             unpack_mxfp4,
                             fp4_table,
                             .table_bits = 5,
                             .scale_kind = SCALE_EXPONENT};
const Format format_nvfp4 = {FORMAT_NVFP4,
                             "NVFP4",
                             64,
                             36,
                             4,
                             16,
                             false,
                             unpack_nvfp4,
                             fp4_table,
                             .table_bits = 6,
                             .scale_kind = SCALE_EACH_RUN};
