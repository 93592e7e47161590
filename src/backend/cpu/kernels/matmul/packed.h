// A matrix in the order that kernels read it, with one output row in each vector lane.
//
// Quantised weights keep their stored width. LANES rows make a strip, which holds all of K, a block after another:
//
//     f16 scales[LANES]  f16 mins[LANES]  int8 scale_factors[runs][LANES]  int8 min_factors[runs][LANES]
//     for each group of 32 columns: `bits` vectors
//
// Scales that are not SCALE_HALF take a byte each, and two-bit codes have both their factors in one byte.
//
// A group is eight words of four codes. Eight-bit codes take a vector a word. Otherwise words i and i + 4 are a pair,
// which lies in the low and the high nibbles of a vector's bytes:
//
//     4 to 6 bits  vector i has pair i, and the vectors after them have the bits above
//     3 bits       vector i < 3 has pair i, and above it bit i of pair 3
//     1, 2 bits    4 / bits pairs share a vector, the first lowest
//
// A top bit that eight codes share is kept once, in a vector before the block's groups.
//
// Float weights come in bands of FLOAT_ROWS rows, as [column][FLOAT_ROWS]; BF16's as [pair of columns][FLOAT_ROWS][2].
// F8's have four columns to a word likewise, and then f32 scales as [block of columns][FLOAT_ROWS].
#pragma once

#include "backend/cpu/kernels/vector.h"
#include "base/pool.h"
#include "graph/weight.h"

enum { ROW_UNIT = 64, GROUP_WORDS = QUANTISED_GROUP / 4, FLOAT_STRIPS = 4, FLOAT_ROWS = FLOAT_STRIPS * LANES };

enum { PANEL_ROWS = TILE_STRIPS * LANES };

typedef struct {
    int bits, run_length, block_length; // `bits` leaves out a shared one.
    int table_bits;                     // Of the entries that the codes index; 0 without a table.
    ScaleKind scale_kind;
    bool has_min, shares_top_bit;
} Layout;

// The layouts that kernels are compiled for, each with the kind of panel that it expands to. Any format with the same
// figures shares one.
#define EACH_LAYOUT(X)                                                                \
    X(small_4, whole_4, 4, 32, 32, .has_min = false)                                  \
    X(small_4_min, whole_4_min, 4, 32, 32, .has_min = true)                           \
    X(small_5, whole_5, 5, 32, 32, .has_min = false)                                  \
    X(small_5_min, whole_5_min, 5, 32, 32, .has_min = true)                           \
    X(small_8, whole_8, 8, 32, 32, .has_min = false)                                  \
    X(large_2_min, split_2_min, 2, 16, 256, .has_min = true)                          \
    X(large_4_min, whole_4_min, 4, 32, 256, .has_min = true)                          \
    X(large_5_min, whole_5_min, 5, 32, 256, .has_min = true)                          \
    X(large_6, split_6, 6, 16, 256, .has_min = false)                                 \
    X(signs, whole_5, 1, 128, 128, .table_bits = 5)                                   \
    X(small_2_table, whole_5, 2, 64, 64, .table_bits = 5)                             \
    X(large_2_table, whole_5, 2, 256, 256, .table_bits = 5)                           \
    X(shared_bit, whole_5, 2, 32, 256, .table_bits = 5, .shares_top_bit = true)       \
    X(split_shared_bit, split_6, 2, 16, 256, .table_bits = 6, .shares_top_bit = true) \
    X(split_3_table, split_6, 3, 16, 256, .table_bits = 6)                            \
    X(large_3_wide, whole_7, 3, 32, 256, .table_bits = 7)                             \
    X(split_3_wide, split_7, 3, 16, 256, .table_bits = 7)                             \
    X(large_4_wide, whole_7, 4, 32, 256, .table_bits = 7)                             \
    X(small_4_bytes, whole_8, 4, 32, 32, .table_bits = 8)                             \
    X(large_4_bytes, whole_8, 4, 32, 256, .table_bits = 8)                            \
    X(exponent_4, whole_5, 4, 32, 32, .table_bits = 5, .scale_kind = SCALE_EXPONENT)  \
    X(split_4_table, split_6, 4, 16, 64, .table_bits = 6, .scale_kind = SCALE_EACH_RUN)

// Once expanded, layouts differ only in the bits of their values, in whether a group is one run, and in a min.
#define EACH_PANEL(X)                      \
    X(whole_4, 4, 32, .has_min = false)    \
    X(whole_4_min, 4, 32, .has_min = true) \
    X(whole_5, 5, 32, .has_min = false)    \
    X(whole_5_min, 5, 32, .has_min = true) \
    X(whole_7, 7, 32, .has_min = false)    \
    X(whole_8, 8, 32, .has_min = false)    \
    X(split_2_min, 2, 16, .has_min = true) \
    X(split_6, 6, 16, .has_min = false)    \
    X(split_7, 7, 16, .has_min = false)

#define LAYOUT_ENTRY(name, panel, ...) {__VA_ARGS__},

INLINE Layout format_layout(const Format *format) {
    return (Layout){format->code_bits - format->shares_top_bit,
                    format->run_length,
                    format->block_length,
                    format->table_bits,
                    format->scale_kind,
                    format->has_min,
                    format->shares_top_bit};
}

// A place in EACH_LAYOUT.
static inline int layout_index(Layout layout) {
    static const Layout layouts[] = {EACH_LAYOUT(LAYOUT_ENTRY)};
    int index = 0;
    for (const Layout *known = layouts; known < layouts + COUNT_OF(layouts); known++)
        if (known->bits == layout.bits && known->run_length == layout.run_length &&
            known->block_length == layout.block_length && known->table_bits == layout.table_bits &&
            known->scale_kind == layout.scale_kind && known->has_min == layout.has_min &&
            known->shares_top_bit == layout.shares_top_bit)
            index = (int)(known - layouts);
    return index;
}

INLINE int runs_in_group(Layout layout) {
    return layout.run_length < QUANTISED_GROUP ? 2 : 1;
}

// These two count a block's.
INLINE int scale_count(Layout layout) {
    return layout.scale_kind == SCALE_EACH_RUN ? layout.block_length / layout.run_length : 1;
}

INLINE int factor_count(Layout layout) {
    return scale_count(layout) * layout.run_length < layout.block_length ? layout.block_length / layout.run_length : 0;
}

INLINE bool pairs_factors(Layout layout) {
    return layout.has_min && layout.bits == 2;
}

// Of the numbers that are multiplied.
INLINE int value_bits(Layout layout) {
    return layout.table_bits ? layout.table_bits : layout.bits;
}

// In each byte, the bits of a code that lie in its pair.
INLINE uint32_t low_bits(Layout layout) {
    return layout.bits < 4 ? 0x01010101 * ((1 << layout.bits) - 1) : 0x0f0f0f0f;
}

INLINE size_t scale_bytes(Layout layout) {
    return layout.scale_kind == SCALE_HALF ? sizeof(uint16_t) : 1;
}

INLINE size_t factors_offset(Layout layout) {
    return scale_bytes(layout) * LANES * (scale_count(layout) + layout.has_min);
}

INLINE size_t shared_bits_offset(Layout layout) {
    return factors_offset(layout) + (size_t)factor_count(layout) * LANES * (1 + layout.has_min - pairs_factors(layout));
}

INLINE size_t codes_offset(Layout layout) {
    return shared_bits_offset(layout) + layout.shares_top_bit * sizeof(Words);
}

INLINE size_t group_bytes(Layout layout) {
    return layout.bits * sizeof(Words);
}

INLINE size_t block_bytes(Layout layout) {
    return codes_offset(layout) + layout.block_length / QUANTISED_GROUP * group_bytes(layout);
}

// What a layout leaves open.
typedef struct {
    uint8_t table[16]; // About the zero of the layout's values.
    float scale_unit;  // A power of two.
    float gain;        // It multiplies the finished sums.
} Decoding;

typedef struct {
    const Format *format;
    int rows, columns;
    uint8_t *data;    // Rows are padded to ROW_UNIT, with copies of the last.
    size_t row_bytes; // So a strip or a band that starts at row r lies at r × row_bytes.
    bool bytes;       // Each of F32's columns is a word of four s8 weights, for the plain int8 tile.
    int layout;       // Of a block format: its place in EACH_LAYOUT.
    Decoding decoding;
    int scale_columns; // Of F8: how many share a scale.
} Packed;

INLINE float *f8_scales(const Packed *packed, int row, int column) {
    uint8_t *band = packed->data + (row - row % FLOAT_ROWS) * packed->row_bytes;
    return (float *)(band + FLOAT_ROWS * round_up(packed->columns, 4)) + column / packed->scale_columns * FLOAT_ROWS +
           row % FLOAT_ROWS;
}

// All but the data.
Packed ISA(packed_shape)(const Weight *weight);

INLINE size_t packed_bytes(const Packed *packed) {
    return larger(round_up(packed->rows, ROW_UNIT), round_up(packed->rows, PANEL_ROWS)) * packed->row_bytes;
}

size_t ISA(pack_scratch_bytes)(const Weight *weight);
void ISA(pack)(const Weight *weight, const Packed *packed, Pool *pool, View scratch);
// Packs `count` rows from `first` on, as the first rows of `packed`.
void ISA(pack_rows)(const Weight *weight, int first, int count, const Packed *packed, uint8_t *scratch);
void ISA(pack_float_strip)(const Packed *packed, const uint8_t *const stored[LANES], int first_row);

// Some rows of a matrix, times some tokens' inputs. Each sum is the same bits however the work is cut.
typedef struct {
    const Packed *matrix;
    int first_row, row_count;  // As product_rows gives them.
    const void *const *inputs; // For each token, its Groups or its floats.
    int token_count;           // MAX_PRODUCT_TOKENS at most.
    float *sums;               // [token][row_count]
    void *scratch;             // PRODUCT_SCRATCH_BYTES
    // The rest is optional, and for weights that are not in blocks.
    size_t sums_step;            // From token to token, in place of `row_count`.
    int first_block;             // Of K. The sum starts there and wraps round, and so its bits differ.
    bool cached;                 // The weights are likely to be in the second cache already.
    const struct Ending *ending; // Takes the sums once they are whole; `sums` then holds only unfinished ones.
} Product;

// A product's sums should stay in the second cache.
enum { MAX_PRODUCT_TOKENS = 260, MAX_PRODUCT_SUMS = MAX_PRODUCT_TOKENS * 192, PRODUCT_SCRATCH_BYTES = 1 << 19 };

// The size of each of the fewest equal parts that stay within `limit`, as a multiple of `unit`.
INLINE int even_part(int total, int limit, int unit) {
    return (int)round_up(divide_up(total, divide_up(total, limit)), unit);
}

INLINE bool product_expands(const Packed *matrix, int token_count) {
    return format_is_quantised(matrix->format) && token_count > STREAMED_TOKENS;
}

// Products start at multiples of this many rows, which hold whole tiles and whole Groups.
INLINE int product_row_unit(const Packed *matrix, int token_count) {
    return product_expands(matrix, token_count) ? TILE_STRIPS * QUANTISED_GROUP : ROW_UNIT;
}

// The rows of a product that starts at `first_row` and takes as many of `units` as it can, padding included.
INLINE int product_rows(const Packed *matrix, int token_count, int first_row, int units) {
    int unit = product_row_unit(matrix, token_count);
    int64_t rows = smaller(units, MAX_PRODUCT_SUMS / larger(token_count, 24) / unit) * unit;
    int tile = product_expands(matrix, token_count) ? PANEL_ROWS : ROW_UNIT;
    return (int)smaller(rows, round_up(matrix->rows - first_row, tile));
}

void ISA(multiply_codes)(const Product *product);
void ISA(multiply_floats)(const Product *product);
void ISA(multiply_f8)(const Product *product);

INLINE void multiply(const Product *product) {
    const Format *format = product->matrix->format;
    (format_is_quantised(format) ? ISA(multiply_codes)
     : format->id == FORMAT_F8   ? ISA(multiply_f8)
                                 : ISA(multiply_floats))(product);
}

// Tiles are compiled for each number of tokens that any instruction set takes at once.
#define EACH_TOKEN_COUNT(X, ...) \
    X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__)
enum { MOST_TILE_TOKENS = 6 };

// Loops over the `shape` of the tile being compiled.
#define each_strip(s) unrolled_for (int(s) = 0; (s) < shape.strips; (s)++)
#define each_token(t) unrolled_for (int(t) = 0; (t) < shape.tokens; (t)++)
