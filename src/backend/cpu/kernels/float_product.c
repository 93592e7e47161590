// The float tiles, and a product of float weights cut into them.
#include "backend/cpu/kernels/float_tile.h"

enum { STREAM_AHEAD = 4096, PANEL_BYTES = 16384 };

typedef struct {
    FormatId type;
    int strips, tokens;
} TileShape;

typedef Floats Sums[FLOAT_STRIPS][MOST_TILE_TOKENS];

INLINE size_t strip_bytes(FormatId type) {
    return type == FORMAT_F16 ? sizeof(Words) / 2 : sizeof(Words);
}

// `second` chooses between the two columns of a BF16 pair.
INLINE void add_column(TileShape shape, Sums sums, const uint8_t *weights, const float *const *inputs, size_t column,
                       bool second) {
    Floats values[MOST_TILE_TOKENS];
    each_token (t)
        values[t] = splat(inputs[t][column + second]);
    each_strip (s) {
        const uint8_t *strip = weights + s * strip_bytes(shape.type);
        Floats weight = shape.type == FORMAT_F16   ? widen_halves(strip)
                        : shape.type == FORMAT_F32 ? (Floats)load_words(strip)
                        : second                   ? (Floats)(load_words(strip) & 0xffff0000)
                                                   : (Floats)(load_words(strip) << 16);
        each_token (t)
            sums[s][t] = multiply_add(weight, values[t], sums[s][t]);
    }
}

#ifdef NATIVE_BFLOATS

// Here the inputs are BF16 too, and an odd column is paired with a zero.
INLINE void add_pair(TileShape shape, Sums sums, const uint8_t *weights, const float *const *inputs, size_t column,
                     bool whole) {
    (void)whole;
    Words values[MOST_TILE_TOKENS];
    each_token (t)
        values[t] = splat_word(inputs[t] + column / 2);
    each_strip (s)
        each_token (t)
            sums[s][t] = multiply_add_pairs(load_words(weights + s * sizeof(Words)), values[t], sums[s][t]);
}

static void round_inputs(const Product *product, FloatTile *tile, const void **rounded) {
    int count = tile->end - tile->first;
    for (int t = 0; t < product->token_count; t++) {
        uint16_t *out = (uint16_t *)product->scratch + t * round_up(count, 2 * LANES);
        for (int i = 0; i < count; i += LANES)
            narrow_bfloats(out + i, keep_some(load((const float *)product->inputs[t] + tile->first + i), count - i));
        rounded[t] = out;
    }
    tile->inputs = rounded;
    tile->first = 0;
    tile->end = count;
}

#else

INLINE void add_pair(TileShape shape, Sums sums, const uint8_t *weights, const float *const *inputs, size_t column,
                     bool whole) {
    add_column(shape, sums, weights, inputs, column, false);
    if (whole)
        add_column(shape, sums, weights, inputs, column, true);
}

static void round_inputs(const Product *product, FloatTile *tile, const void **rounded) {
    (void)product, (void)tile, (void)rounded;
}

#endif

INLINE void float_tile(TileShape shape, const FloatTile *tile) {
    const size_t columns = shape.type == FORMAT_BF16 ? 2 : 1, end = tile->end;
    const float *inputs[MOST_TILE_TOKENS];
    Sums sums;
    each_token (t)
        inputs[t] = tile->inputs[t];
    each_token (t)
        each_strip (s)
            sums[s][t] = tile->resumes ? load(tile->sums + t * tile->token_step + s * LANES) : splat(0);
    const uint8_t *weights = tile->weights;
    size_t column = tile->first;
    for (; column + columns <= end; column += columns, weights += tile->column_step) {
        unrolled_for (size_t line = 0; line < shape.strips * strip_bytes(shape.type); line += ALIGNMENT)
            prefetch(beyond(weights + line, tile->ahead));
        if (shape.type == FORMAT_BF16)
            add_pair(shape, sums, weights, inputs, column, true);
        else
            add_column(shape, sums, weights, inputs, column, false);
    }
    if (shape.type == FORMAT_BF16 && column < end)
        add_pair(shape, sums, weights, inputs, column, false);
    each_token (t)
        each_strip (s)
            store(tile->sums + t * tile->token_step + s * LANES, sums[s][t]);
}

#define DEFINE_TILE(tokens, name, type, strips)                  \
    static void name##_##tokens(const FloatTile *tile) {         \
        if ((tokens) <= FLOAT_TOKENS)                            \
            float_tile((TileShape){type, strips, tokens}, tile); \
    }
EACH_TOKEN_COUNT(DEFINE_TILE, f32, FORMAT_F32, FLOAT_STRIPS)
EACH_TOKEN_COUNT(DEFINE_TILE, bf16, FORMAT_BF16, FLOAT_STRIPS)
EACH_TOKEN_COUNT(DEFINE_TILE, f16, FORMAT_F16, FLOAT_STRIPS)
EACH_TOKEN_COUNT(DEFINE_TILE, narrow_f16, FORMAT_F16, 1)

#define TILE_ENTRY(tokens, name) name##_##tokens,
static FloatTileFunction *const f32_tiles[] = {EACH_TOKEN_COUNT(TILE_ENTRY, f32)};
static FloatTileFunction *const bf16_tiles[] = {EACH_TOKEN_COUNT(TILE_ENTRY, bf16)};
FloatTileFunction *const ISA(f16_tiles)[] = {EACH_TOKEN_COUNT(TILE_ENTRY, f16)};
FloatTileFunction *const ISA(narrow_f16_tiles)[] = {EACH_TOKEN_COUNT(TILE_ENTRY, narrow_f16)};

// Only the first tile prefetches; the others find the panel in cache.
static void multiply_panel(const Product *product, FloatTile tile) {
    FormatId type = product->matrix->format->id;
    FloatTileFunction *const *tiles = type == FORMAT_F32 ? f32_tiles : type == FORMAT_F16 ? ISA(f16_tiles) : bf16_tiles;
    for (int left = product->token_count; left > 0; tile.ahead = 0) {
        int count = even_part(left, FLOAT_TOKENS, 1);
        tiles[count - 1](&tile);
        tile.inputs += count;
        tile.sums += count * tile.token_step;
        left -= count;
    }
}

void ISA(multiply_floats)(const Product *product) {
    const Packed *matrix = product->matrix;
    const size_t column_bytes = (size_t)FLOAT_ROWS * matrix->format->block_bytes, band = FLOAT_ROWS * matrix->row_bytes;
    const bool streams = product->token_count <= FLOAT_TOKENS;
    const int most_rounded = PRODUCT_SCRATCH_BYTES / 2 / product->token_count / ALIGNMENT * ALIGNMENT;
    const int limit = (int)smaller(streams ? matrix->columns : (int64_t)(PANEL_BYTES / column_bytes), most_rounded);
    const int depth = even_part(matrix->columns, limit, 2 * LANES);
    const void *rounded[MAX_PRODUCT_TOKENS];
    for (int first = 0; first < matrix->columns; first += depth) {
        FloatTile tile = {.column_step = FLOAT_STRIPS * strip_bytes(matrix->format->id),
                          .inputs = product->inputs,
                          .first = first,
                          .end = (int)smaller(first + depth, matrix->columns),
                          .token_step = product->row_count,
                          .resumes = first > 0};
        if (matrix->format->id == FORMAT_BF16)
            round_inputs(product, &tile, rounded);
        for (int row = 0; row < product->row_count; row += FLOAT_ROWS) {
            bool wraps = row + FLOAT_ROWS == product->row_count;
            tile.weights = matrix->data + (product->first_row + row) * matrix->row_bytes + first * column_bytes;
            tile.ahead =
                streams ? STREAM_AHEAD : (intptr_t)(wraps ? depth * column_bytes - row * matrix->row_bytes : band);
            tile.sums = product->sums + row;
            multiply_panel(product, tile);
        }
    }
}
