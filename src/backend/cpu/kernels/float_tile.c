#include "backend/cpu/kernels/float_tile.h"
#include "backend/cpu/kernels/typed.h"

typedef struct {
    FormatId type;
    int strips, tokens;
} TileShape;

typedef Floats Sums[FLOAT_STRIPS][MOST_TILE_TOKENS];

INLINE void add_column(TileShape shape, Sums sums, const uint8_t *weights, const float *const *inputs, size_t column,
                       bool second) {
    Floats values[MOST_TILE_TOKENS];
    each_token (t)
        values[t] = splat(inputs[t][column + second]);
    each_strip (s) {
        Floats weight = widen_strip(shape.type, weights, s, second);
        each_token (t)
            sums[s][t] = multiply_add(weight, values[t], sums[s][t]);
    }
}

INLINE void add_word(TileShape shape, Sums sums, const uint8_t *weights, const float *const *inputs, size_t column) {
    Words strips[FLOAT_STRIPS];
    each_strip (s)
        strips[s] = load_words(weights + s * sizeof(Words));
    each_token (t) {
        Words value = splat_word((const uint8_t *)inputs[t] + column * sizeof(float));
        each_strip (s)
            sums[s][t] = (Floats)add_byte_products((Words)sums[s][t], value, strips[s]);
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

#else

INLINE void add_pair(TileShape shape, Sums sums, const uint8_t *weights, const float *const *inputs, size_t column,
                     bool whole) {
    add_column(shape, sums, weights, inputs, column, false);
    if (whole)
        add_column(shape, sums, weights, inputs, column, true);
}

#endif

INLINE void add_step(TileShape shape, Sums sums, const uint8_t *weights, const float *const *inputs, size_t column) {
    if (shape.type == FORMAT_BF16)
        add_pair(shape, sums, weights, inputs, column, true);
    else if (shape.type == TILE_BYTES)
        add_word(shape, sums, weights, inputs, column);
    else
        add_column(shape, sums, weights, inputs, column, false);
}

// Whether the weights are multiplied as they are stored.
INLINE bool is_plain(TileShape shape) {
    return shape.type == FORMAT_F32 || shape.type == TILE_BYTES;
}

INLINE void store_results(TileShape shape, Sums sums, Results results) {
    each_strip (s) {
        const Channels channels = results.channels[s];
        each_token (t) {
            if (shape.type == TILE_BYTES)
                sums[s][t] =
                    __builtin_convertvector((Ints)((Words)sums[s][t] + channels.offset), Floats) * channels.scale;
            sums[s][t] += channels.bias;
        }
    }
    const int last = shape.strips - 1, last_rows = results.rows - last * LANES;
    each_token (t) {
        float *out = results.values + t * results.token_step;
        unrolled_for (int s = 0; s < last; s++)
            store(out + s * LANES, sums[s][t]);
        store_bytes(out + last * LANES, (Words)sums[last][t], last_rows * (int64_t)sizeof(float));
    }
}

INLINE void end_tile(TileShape shape, Sums sums, const Ending ending) {
    const bool bytes = shape.type == TILE_BYTES;
    const Type type = bytes ? INLAY_U8 : INLAY_F32;
    each_strip (s) {
        const EndingStrip strip = ending_strip(type, &ending, s * LANES, LANES);
        each_token (t)
            end_vector(type, &ending, strip, bytes ? __builtin_convertvector((Ints)sums[s][t], Floats) : sums[s][t],
                       bytes, t * ending.token_bytes + (size_t)s * LANES * type_bytes(type));
    }
}

INLINE void prefetch_inputs(TileShape shape, const FloatTile *tile, const float *const *inputs, size_t column) {
    if (is_plain(shape) && column % (ALIGNMENT / sizeof(float)) == 0 && tile->inputs_ahead)
        each_token (t)
            prefetch(beyond(inputs[t] + column, tile->inputs_ahead));
}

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
    if ((shape.strips == FLOAT_STRIPS || (is_plain(shape) && shape.tokens + 1 >= FLOAT_TOKENS)) && tile->upcoming) {
        const uint8_t *upcoming = tile->upcoming;
        const size_t step = FLOAT_STRIPS * strip_bytes(shape.type);
        for (; column + ROUND_STEPS * columns <= end; column += ROUND_STEPS * columns, weights += ROUND_STEPS * step) {
            for (int line = 0; line < tile->upcoming_lines; line++, upcoming = beyond(upcoming, ALIGNMENT))
                prefetch(upcoming);
            prefetch_inputs(shape, tile, inputs, column);
            unrolled_for (size_t i = 0; i < ROUND_STEPS; i++)
                add_step(shape, sums, weights + i * step, inputs, column + i * columns);
        }
    }
    for (; column + columns <= end; column += columns, weights += tile->column_step) {
        unrolled_for (size_t line = 0; line < shape.strips * strip_bytes(shape.type); line += ALIGNMENT)
            __builtin_prefetch(beyond(weights + line, tile->ahead));
        prefetch_inputs(shape, tile, inputs, column);
        add_step(shape, sums, weights, inputs, column);
    }
    if (shape.type == FORMAT_BF16 && column < end)
        add_pair(shape, sums, weights, inputs, column, false);
    if (is_plain(shape) && tile->ending) {
        end_tile(shape, sums, *tile->ending);
        return;
    }
    if (is_plain(shape) && tile->results.values) {
        store_results(shape, sums, tile->results);
        return;
    }
    each_token (t)
        each_strip (s)
            store(tile->sums + t * tile->token_step + s * LANES, sums[s][t]);
}

#define DEFINE_TILE(tokens, name, type, strips)                  \
    static void name##_##tokens(const FloatTile *tile) {         \
        if ((tokens) <= FLOAT_TOKENS)                            \
            float_tile((TileShape){type, strips, tokens}, tile); \
    }
#define DEFINE_WIDTHS(name, type)                                  \
    EACH_TOKEN_COUNT(DEFINE_TILE, name##_wide, type, FLOAT_STRIPS) \
    EACH_TOKEN_COUNT(DEFINE_TILE, name##_half, type, 2)            \
    EACH_TOKEN_COUNT(DEFINE_TILE, name##_narrow, type, 1)
DEFINE_WIDTHS(f32, FORMAT_F32)
DEFINE_WIDTHS(f16, FORMAT_F16)
DEFINE_WIDTHS(bytes, TILE_BYTES)
EACH_TOKEN_COUNT(DEFINE_TILE, f32_three, FORMAT_F32, 3)
EACH_TOKEN_COUNT(DEFINE_TILE, bytes_three, TILE_BYTES, 3)
EACH_TOKEN_COUNT(DEFINE_TILE, bf16_wide, FORMAT_BF16, FLOAT_STRIPS)

#define TILE_ENTRY(tokens, name) name##_##tokens,
#define TILES(name) \
    { EACH_TOKEN_COUNT(TILE_ENTRY, name) }

FloatTileFunction *const ISA(float_tiles)[4][FLOAT_STRIPS][MOST_TILE_TOKENS] = {
    {TILES(f32_narrow), TILES(f32_half), TILES(f32_three), TILES(f32_wide)},
    {TILES(f16_narrow), TILES(f16_half), [3] = TILES(f16_wide)},
    {[3] = TILES(bf16_wide)},
    {TILES(bytes_narrow), TILES(bytes_half), TILES(bytes_three), TILES(bytes_wide)},
};
