#include "backend/cpu/kernels/matmul/float_step.h"

enum { BURST_LINES = 8, UNROLLED = 4 };

// Scalar work takes the multipliers' ports, so the inner loops have next to none.
INLINE void add_run(TileShape shape, Registers sums, const FloatTile *tile, Inputs inputs, Run run,
                    const uint8_t **upcoming) {
    const intptr_t step = tile_input_step(shape.type), column_step = (intptr_t)tile->column_step;
    const uint8_t *weights = (const uint8_t *)tile->weights + run.weights;
    const bool plain = shape.type == FORMAT_F32 || shape.type == TILE_BYTES;
    intptr_t at = run.first;
    for (; !*upcoming && at < run.end; at += step, weights += column_step) {
        unrolled_for (size_t line = 0; line < shape.strips * strip_bytes(shape.type); line += ALIGNMENT)
            __builtin_prefetch(beyond(weights + line, tile->ahead));
        add_step(shape, sums, weights, inputs, at);
    }
    while (at < run.end) {
        intptr_t end = run.end;
        if (!plain || tile->upcoming_lines | tile->inputs_ahead) {
            // A long burst of prefetches would hold up the loads, so it comes in four parts.
            const int shift = !plain || tile->upcoming_lines > BURST_LINES ? 2 : 0;
            end = smaller(end, at + (ROUND_STEPS * step >> shift));
            for (int line = 0; line < tile->upcoming_lines;
                 line += 1 << shift, *upcoming = beyond(*upcoming, ALIGNMENT))
                prefetch(*upcoming);
            if (plain && tile->inputs_ahead && (at - run.first) % (ROUND_STEPS * step) == 0)
                each_token (t)
                    prefetch(beyond(inputs[t], at + tile->inputs_ahead));
        }
        const intptr_t wide = FLOAT_STRIPS * (intptr_t)strip_bytes(shape.type);
        const bool unrolls =
            shape.strips == FLOAT_STRIPS && shape.type != TILE_BYTES && shape.tokens + 2 >= FLOAT_TOKENS;
        for (; unrolls && at + UNROLLED * step <= end; at += UNROLLED * step, weights += UNROLLED * wide) {
            unrolled_for (int i = 0; i < UNROLLED; i++)
                add_step(shape, sums, weights + i * wide, inputs, at + i * step);
            __asm__("" : "+r"(weights), "+r"(at));
        }
        for (; at < end; at += step, weights += column_step) {
            add_step(shape, sums, weights, inputs, at);
            __asm__("" : "+r"(weights), "+r"(at)); // Or both are worked out afresh after each round.
        }
    }
}

// Only the last strip may lack some rows.
INLINE Words load_strip(TileShape shape, const FloatTile *tile, const void *words, int strip) {
    return load_bytes((const uint32_t *)words + tile->row + strip * LANES,
                      4 * (int64_t)(strip < shape.strips - 1 ? LANES : tile->row_count - strip * LANES));
}

INLINE Floats byte_addends(TileShape shape, const FloatTile *tile, const uint8_t *bytes, int strip, uint32_t mask) {
    const int row = strip * LANES;
    const Words last = strip < shape.strips - 1
                           ? (Words){0}
                           : load_first(bytes + tile->row + row, (int)smaller(tile->row_count - row, LANES));
    return to_floats((Words)widen_bytes(strip < shape.strips - 1 ? (const void *)(bytes + tile->row + row) : &last) &
                     mask);
}

// Each part of the formula is a pass over the registers, so that one that is missing costs nothing.
INLINE void apply_ending(TileShape shape, Registers sums, const FloatTile *tile, const Ending *ending, Type type) {
    const bool integers = shape.type == TILE_BYTES;
    if (integers && ending->compensation)
        CHANGE_SUMS(load_strip(shape, tile, ending->compensation, s), (Floats)((Words)sum + by))
    if (integers && ending->bias_type == INLAY_S32)
        CHANGE_SUMS(load_strip(shape, tile, ending->bias, s), (Floats)((Words)sum + by))
    if (integers)
        CHANGE_SUMS((Words){0}, to_floats((Words)sum + by))
    if (ending->scales)
        CHANGE_SUMS(load_strip(shape, tile, ending->scales, s), sum * (Floats)by)
    if (ending->bias_type == INLAY_F32)
        CHANGE_SUMS(load_strip(shape, tile, ending->bias, s), sum + (Floats)by)
    if (!integers && ending->addends)
        each_token (t)
            each_strip (s)
                sums[s][t] += (Floats)load_strip(shape, tile, ending->addends + tile->places[t], s);
    if (integers && ending->addends)
        each_token (t)
            each_strip (s)
                sums[s][t] +=
                    byte_addends(shape, tile, ending->addends + tile->places[t], s, type == INLAY_U8 ? 0xff : -1);
    if (type != INLAY_U8 && ending->lowest > -INFINITY)
        CHANGE_SUMS((Words)splat(ending->lowest), at_least(sum, (Floats)by))
    const float most = type == INLAY_F32 ? INFINITY : type == INLAY_U8 ? UINT8_MAX : INT8_MAX;
    if (type != INLAY_F32 || ending->highest < INFINITY)
        CHANGE_SUMS((Words)at_most(splat(ending->highest), splat(most)), at_most(sum, (Floats)by))
}

INLINE void store_results(TileShape shape, Registers sums, const FloatTile *tile, uint8_t *result, Type type) {
    const size_t *places = tile->places;
    const int rows = (int)smaller(tile->row_count, (int64_t)shape.strips * LANES), last = shape.strips - 1;
    result += (size_t)tile->row * (type == INLAY_F32 ? sizeof(float) : 1);
    if (type == INLAY_F32)
        each_token (t) {
            uint8_t *out = result + places[t];
            each_strip (s)
                store_bytes(out + s * sizeof(Words), (Words)sums[s][t],
                            4 * (int64_t)(s < last ? LANES : rows - last * LANES));
        }
    else
        each_token (t) {
            const Floats strips[] = {sums[0][t], sums[last > 0][t], sums[last > 1 ? 2 : 0][t], sums[last][t]};
            store_bytes(result + places[t], pack_bytes(strips, type == INLAY_S8), rows);
        }
}

INLINE void float_tile(TileShape shape, const FloatTile *tile) {
    const intptr_t step = tile_input_step(shape.type), column_bytes = step / (shape.type == FORMAT_BF16 ? 2 : 1);
    const int odd = shape.type == FORMAT_BF16 && (tile->end - tile->first) % 2;
    const Run own = {tile->first * column_bytes, (tile->end - odd) * column_bytes, 0},
              *run = tile->runs ? tile->runs : &own;
    const uint8_t *upcoming = tile->upcoming;
    Inputs inputs;
    Registers sums;
    each_token (t)
        inputs[t] = tile->inputs[t];
    each_token (t)
        each_strip (s)
            sums[s][t] = tile->resumes ? load(tile->sums + t * tile->token_step + s * LANES) : splat(0);
    for (const Run *end = run + (tile->runs ? tile->run_count : 1); run < end; run++)
        add_run(shape, sums, tile, inputs, *run, &upcoming);
    if (odd)
        add_pair(shape, sums, (const uint8_t *)tile->weights + (own.end - own.first) / step * tile->column_step, inputs,
                 own.end, false);
    if ((shape.type == FORMAT_F32 || shape.type == TILE_BYTES) && tile->ending) {
        const Type type = shape.type == TILE_BYTES ? tile->ending->type : INLAY_F32;
        apply_ending(shape, sums, tile, tile->ending, type);
        store_results(shape, sums, tile, tile->ending->result, type);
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
