// Blocks of 256 weights, where each eight are a point of a grid (or two points, in IQ3). A weight's code is its level
// in the point, under one more bit: its sign, or in IQ1 the sign of an offset of 1/8.
// A stored factor f stands for 2 f + 1.
//
//     IQ1_S    scale  points[32]  8 × (offset 1 | factor 3 | the points' top bits 4 × 3)
//     IQ1_M    points[32]  32 × (offset 1 | top bits 3)  4 × (a quarter of the scale 4 | factors 4 × 3)
//     IQ2_XXS  scale  8 × (points[4]  factor 4 | signs 4 × 7)
//     IQ2_XS   scale  32 × (signs 7 | point 9)  factors[8]
//     IQ2_S    scale  points[32]  signs[32]  top_bits[8]  factors[8]
//     IQ3_XXS  scale  points[64]  8 × (factor 4 | signs 4 × 7)
//     IQ3_S    scale  points[64]  top_bits[8]  signs[32]  factors[4]
#include "quant/families.h"
#include "quant/grids.h"

enum { LENGTH = 256, EIGHTS = LENGTH / 8 };

#define each_eight(i) _Pragma("GCC unroll 4") for (int(i) = 0; (i) < EIGHTS; (i)++)

static inline uint32_t read_word(const uint8_t *bytes) {
    return read_half(bytes) | (uint32_t)read_half(bytes + 2) << 16;
}

static inline int nibble(const uint8_t *bytes, int index) {
    return bytes[index / 2] >> (index % 2 * 4) & 15;
}

static inline int8_t odd(unsigned stored) {
    return (int8_t)(2 * stored + 1);
}

static inline void unpack_odd_factors(const uint8_t *restrict nibbles, int count, Unpacked *restrict out) {
    for (int i = 0; i < count / 2; i++) {
        out->scale_factors[2 * i] = odd(nibbles[i] & 15);
        out->scale_factors[2 * i + 1] = odd(nibbles[i] >> 4);
    }
}

// Where seven signs are stored, the eighth makes an even number of minuses.
static inline uint8_t even_signs(unsigned bits) {
    return (uint8_t)((bits & 0x7f) | __builtin_parity(bits & 0x7f) << 7);
}

static inline uint64_t iq1_codes(uint64_t point, bool lowered) {
    return point | lowered * 0x0404040404040404U;
}

static inline uint64_t iq2_codes(uint64_t point, uint8_t signs) {
    return point | spread_bits(signs) << 2;
}

static inline uint64_t iq3_codes(uint64_t first, uint64_t second, uint8_t signs) {
    return first | second << 32 | spread_bits(signs) << 3;
}

static void unpack_iq1_s(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    const uint64_t *grid = grids()->iq1;
    out->scales[0] = read_half(block);
    each_eight (i) {
        unsigned run = read_half(block + 34 + i / 4 * 2), top = run >> (i % 4 * 3) & 7;
        out->scale_factors[i / 4] = odd(run >> 12 & 7);
        write_eight(out->codes + 8 * i, iq1_codes(grid[top << 8 | block[2 + i]], run >> 15));
    }
}

static void unpack_iq1_m(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    const uint64_t *grid = grids()->iq1;
    out->scales[0] = 0;
    for (int quarter = 0; quarter < 4; quarter++) {
        unsigned bits = read_half(block + 48 + 2 * quarter);
        out->scales[0] |= bits >> 12 << (4 * quarter);
        for (int run = 0; run < 4; run++)
            out->scale_factors[4 * quarter + run] = odd(bits >> (3 * run) & 7);
    }
    each_eight (i) {
        int top = nibble(block + 32, i);
        write_eight(out->codes + 8 * i, iq1_codes(grid[(top & 7) << 8 | block[i]], top >> 3));
    }
}

static void unpack_iq2_xxs(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    const uint64_t *grid = grids()->iq2_xxs;
    out->scales[0] = read_half(block);
    each_eight (i) {
        const uint8_t *run = block + 2 + i / 4 * 8;
        out->scale_factors[i / 4] = odd(run[7] >> 4);
        write_eight(out->codes + 8 * i, iq2_codes(grid[run[i % 4]], even_signs(read_word(run + 4) >> (i % 4 * 7))));
    }
}

static void unpack_iq2_xs(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    const uint64_t *grid = grids()->iq2_xs;
    out->scales[0] = read_half(block);
    unpack_odd_factors(block + 66, 16, out);
    each_eight (i) {
        unsigned bits = read_half(block + 2 + 2 * i);
        write_eight(out->codes + 8 * i, iq2_codes(grid[bits & 511], even_signs(bits >> 9)));
    }
}

static void unpack_iq2_s(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    const uint64_t *grid = grids()->iq2_s;
    out->scales[0] = read_half(block);
    unpack_odd_factors(block + 74, 16, out);
    each_eight (i) {
        int top = block[66 + i / 4] >> (i % 4 * 2) & 3;
        write_eight(out->codes + 8 * i, iq2_codes(grid[top << 8 | block[2 + i]], block[34 + i]));
    }
}

static void unpack_iq3_xxs(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    const uint64_t *grid = grids()->iq3_xxs;
    out->scales[0] = read_half(block);
    each_eight (i) {
        const uint8_t *points = block + 2 + 2 * i;
        uint32_t run = read_word(block + 66 + i / 4 * 4);
        out->scale_factors[i / 4] = odd(run >> 28);
        write_eight(out->codes + 8 * i, iq3_codes(grid[points[0]], grid[points[1]], even_signs(run >> (i % 4 * 7))));
    }
}

static void unpack_iq3_s(const uint8_t *restrict block, int count, Unpacked *restrict out) {
    (void)count;
    const uint64_t *grid = grids()->iq3_s;
    out->scales[0] = read_half(block);
    unpack_odd_factors(block + 106, 8, out);
    each_eight (i) {
        const uint8_t *points = block + 2 + 2 * i;
        int tops = block[66 + i / 4] >> (i % 4 * 2);
        write_eight(out->codes + 8 * i,
                    iq3_codes(grid[(tops & 1) << 8 | points[0]], grid[(tops & 2) << 7 | points[1]], block[74 + i]));
    }
}

static const int8_t iq1_table[16] = {-7, 1, 9, 0, -9, -1, 7}, iq2_table[16] = {8, 25, 43, 0, -8, -25, -43};
static const int8_t iq3_xxs_table[16] = {4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62};
static const int8_t iq3_s_table[16] = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};

#define IQ1 .table = iq1_table, .scale_shift = 3, .shares_top_bit = true
#define IQ2 .table = iq2_table, .table_bits = 7, .scale_shift = 3

const Format format_iq1_s = {FORMAT_IQ1_S, "IQ1_S", LENGTH, 50, 3, 32, false, unpack_iq1_s, IQ1, .table_bits = 5};
const Format format_iq1_m = {FORMAT_IQ1_M, "IQ1_M", LENGTH, 56, 3, 16, false, unpack_iq1_m, IQ1, .table_bits = 6};
const Format format_iq2_xxs = {FORMAT_IQ2_XXS, "IQ2_XXS", LENGTH, 66, 3, 32, false, unpack_iq2_xxs, IQ2};
const Format format_iq2_xs = {FORMAT_IQ2_XS, "IQ2_XS", LENGTH, 74, 3, 16, false, unpack_iq2_xs, IQ2};
const Format format_iq2_s = {FORMAT_IQ2_S, "IQ2_S", LENGTH, 82, 3, 16, false, unpack_iq2_s, IQ2};
const Format format_iq3_xxs = {FORMAT_IQ3_XXS, "IQ3_XXS",       LENGTH,          98, 4, 32, false, unpack_iq3_xxs,
                               iq3_xxs_table,  .table_bits = 7, .scale_shift = 2};
const Format format_iq3_s = {FORMAT_IQ3_S, "IQ3_S", LENGTH,       110,         4,
                             32,           false,   unpack_iq3_s, iq3_s_table, .table_bits = 7};
