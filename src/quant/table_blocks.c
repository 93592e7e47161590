// Blocks whose four-bit codes index a table.
//
//     MXFP4  exponent  nibbles[16]
#include "quant/families.h"

enum { LENGTH = 32, NIBBLE_BYTES = LENGTH / 2 };

// Twice the values of E2M1 floats, about a zero of 16.
static const uint8_t mxfp4_table[16] = {16, 17, 18, 19, 20, 22, 24, 28, 16, 15, 14, 13, 12, 10, 8, 4};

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

const Format format_mxfp4 = {
    FORMAT_MXFP4,        "MXFP4", LENGTH, 17, 4, LENGTH, .unpack = unpack_mxfp4, .table = mxfp4_table, .table_bits = 5,
    .has_exponent = true};
