// The float tile without its choices, in a loop of its own.
#include "backend/cpu/kernels/matmul/float_step.h"

INLINE void end_in_series(TileShape shape, Registers sums, const Ending *ending, const size_t *places, size_t row) {
    const bool integers = shape.type == TILE_BYTES;
    const size_t start = integers ? row : row * sizeof(float);
    if (integers && ending->compensation)
        CHANGE_SUMS(load_words(ending->compensation + (row + s * LANES) * sizeof(int32_t)), (Floats)((Words)sum + by))
    if (integers)
        CHANGE_SUMS(load_words(ending->scales + row + s * LANES), to_floats((Words)sum) * (Floats)by)
    if (ending->bias)
        CHANGE_SUMS(load_words(ending->bias + (row + s * LANES) * sizeof(float)), sum + (Floats)by)
    if (ending->addends)
        each_token (t)
            each_strip (s)
                sums[s][t] += load_as_floats(
                    integers ? INLAY_U8 : INLAY_F32,
                    ending->addends + places[t] + start + s * LANES * (integers ? 1 : sizeof(float)), LANES);
    if (!integers && ending->highest < INFINITY)
        CHANGE_SUMS((Words)splat(ending->highest), at_most(sum, (Floats)by))
    const Floats bound = integers ? at_most(splat(ending->highest), splat(UINT8_MAX)) : splat(ending->lowest);
    uint8_t *result = ending->result + start;
    each_token (t) {
        uint8_t *out = result + places[t];
        Floats strips[FLOAT_STRIPS];
        unrolled_for (int s = 0; s < FLOAT_STRIPS; s++)
            strips[s] =
                integers ? at_most(sums[s % shape.strips][t], bound) : at_least(sums[s % shape.strips][t], bound);
        const Words packed = integers ? pack_bytes(strips, false) : (Words){0};
        memcpy(out, &packed, integers ? shape.strips * LANES : 0);
        if (!integers)
            each_strip (s)
                store_words(out + s * sizeof(Words), (Words)strips[s]);
    }
}

// Where a series has come to. It lies in memory, which leaves the registers to the inner loop.
typedef struct {
    const void *const *inputs;
    const size_t *places;
    const uint8_t *weights, *of_inputs, *of_results;
    size_t row;
    int tiles, bands;
} Progress;

INLINE void add_runs(TileShape shape, Registers sums, const TileSeries *series, volatile Progress *progress,
                     bool fetches) {
    const void *const *listed = progress->inputs;
    const uint8_t *of_inputs = progress->of_inputs, *of_results = progress->of_results;
    Inputs inputs;
    each_token (t)
        inputs[t] = listed[t];
    for (const Run *run = series->runs; run < series->runs_end; run++) {
        const uint8_t *weights = progress->weights + run->weights;
        intptr_t at = run->first;
        do {
            if (fetches) {
                prefetch(of_inputs = beyond(of_inputs, *(const volatile intptr_t *)&series->inputs_step));
                prefetch(of_results = beyond(of_results, *(const volatile intptr_t *)&series->results_step));
            }
            add_step(shape, sums, weights, inputs, at);
            weights += shape.strips * sizeof(Words);
        } while ((at += sizeof(float)) != run->end);
    }
    if (fetches) {
        progress->of_inputs = of_inputs;
        progress->of_results = of_results;
    }
}

INLINE void tile_series(TileShape shape, const TileSeries *series, bool fetches) {
    volatile Progress progress = {series->inputs, series->places, .tiles = series->tiles};
    for (; progress.tiles; progress.tiles--, progress.inputs += shape.tokens, progress.places += shape.tokens) {
        progress.weights = series->weights;
        progress.row = series->row;
        if (fetches) {
            progress.of_inputs = beyond(progress.inputs[SERIES_AHEAD], series->runs_end[-1].first);
            progress.of_results = series->ending->result + progress.places[SERIES_AHEAD];
        }
        for (progress.bands = series->bands; progress.bands; progress.bands--) {
            Registers sums;
            each_token (t)
                each_strip (s)
                    sums[s][t] = splat(0);
            add_runs(shape, sums, series, &progress, fetches);
            end_in_series(shape, sums, series->ending, progress.places, progress.row);
            progress.weights += series->band_bytes;
            progress.row += shape.strips * LANES;
        }
    }
}

#define DEFINE_SERIES(name, type, strips)                                        \
    static void name##_series_##strips(const TileSeries *series) {               \
        if (series->results_step)                                                \
            tile_series((TileShape){type, strips, FLOAT_TOKENS}, series, true);  \
        else                                                                     \
            tile_series((TileShape){type, strips, FLOAT_TOKENS}, series, false); \
    }
#define DEFINE_BOTH_SERIES(strips) DEFINE_SERIES(f32, FORMAT_F32, strips) DEFINE_SERIES(bytes, TILE_BYTES, strips)
DEFINE_BOTH_SERIES(1)
DEFINE_BOTH_SERIES(2)
DEFINE_BOTH_SERIES(3)
DEFINE_BOTH_SERIES(4)

void ISA(run_tile_series)(FormatId type, int strips, const TileSeries *series) {
    static void (*const functions[2][FLOAT_STRIPS])(const TileSeries *) = {
        {f32_series_1, f32_series_2, f32_series_3, f32_series_4},
        {bytes_series_1, bytes_series_2, bytes_series_3, bytes_series_4}};
    functions[type == TILE_BYTES][strips - 1](series);
}
