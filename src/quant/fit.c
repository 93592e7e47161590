// A run is stored as scale × level − min, and the aim is the least weighted squared error. Given a scale and a min, the
// best levels are the nearest; given the levels, the best scale and min are a linear regression. The error has many
// local minima, so the search takes one such step from each of many starts, and keeps the best.
//
// Where a block's runs have only integer factors of one scale and one min, the factors around each run's own best are
// tried, and the block's two numbers are then a regression again.
#include "quant/fit.h"

#include <math.h>

#include "tensor/half.h"

// The loops are compiled for each width of vectors, and the loader takes the widest that runs. No sum crosses lanes, so
// all give the same bits.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define FOR_WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FOR_WIDEST_VECTORS
#endif

#define each_run(r) for (int r = 0; r < FIT_RUNS; r++) // NOLINT(bugprone-macro-parentheses)

enum { TABLE_SIZE = 16, SUMMED_AT_ONCE = 16 };

typedef float Lanes[FIT_RUNS];

// A candidate for each run, with the weighted sums of its levels: alone, squared, and times the values.
typedef struct {
    _Alignas(64) Lanes scale;
    Lanes min, error, level, square, product;
} Fit;

typedef struct {
    _Alignas(64) Lanes values[FIT_LONGEST_RUN];
    Lanes weights[FIT_LONGEST_RUN], levels[FIT_LONGEST_RUN];
    Lanes total, value, least, most; // The weights' sum, the values' weighted sum, and their range.
    Fit trial, best;
    const Format *format;
    int length, zero;
    float lowest, highest; // Of the levels.
    float table[TABLE_SIZE];
    float least_min;
    bool has_table;
} Search;

static inline float at_least(float x, float bound) {
    return x > bound ? x : bound;
}

static inline float at_most(float x, float bound) {
    return x < bound ? x : bound;
}

static inline float nearest_within(float x, float lowest, float highest) {
    return at_most(at_least(x, lowest), highest) + 0x1.8p23f - 0x1.8p23f;
}

static inline float ratio(float above, float below) {
    return fabsf(below) > 1e-30f ? above / below : 0;
}

static float as_half(float x) {
    return f16_to_float(f16_from_float(at_most(at_least(x, -65504), 65504)));
}

// A model depends on its large weights more than their squared error says, so they count for more.
FOR_WIDEST_VECTORS static void weigh(Search *restrict s, const Runs *restrict runs) {
    Lanes power = {0};
    each_run (r) {
        s->least[r] = s->most[r] = runs->values[0][r];
        s->total[r] = s->value[r] = 0;
    }
    for (int i = 0; i < s->length; i++)
        each_run (r) {
            float x = s->values[i][r] = runs->values[i][r];
            power[r] += x * x;
            s->least[r] = at_most(s->least[r], x);
            s->most[r] = at_least(s->most[r], x);
        }
    each_run (r)
        power[r] = ratio((float)s->length, power[r]);
    for (int i = 0; i < s->length; i++)
        each_run (r) {
            float x = s->values[i][r], weight = runs->importance[i][r] * (1 + 0.25f * x * x * power[r]);
            s->weights[i][r] = weight;
            s->total[r] += weight;
            s->value[r] += weight * x;
        }
}

// Takes the trial's nearest levels. For a table it writes their `names`, which are the levels or else their codes.
FOR_WIDEST_VECTORS static void take_nearest(Search *restrict s, const float *names) {
    Lanes inverse;
    float lowest = s->lowest, highest = s->highest, borders[TABLE_SIZE];
    each_run (r)
        inverse[r] = ratio(1, s->trial.scale[r]);
    if (!s->has_table) {
        for (int i = 0; i < s->length; i++)
            each_run (r)
                s->levels[i][r] = nearest_within((s->values[i][r] + s->trial.min[r]) * inverse[r], lowest, highest);
        return;
    }
    // A sum of the steps that a value has passed has no branches, which a chain of choices would be turned into.
    float first = names[0], steps[TABLE_SIZE];
    for (int code = 1; code < TABLE_SIZE; code++) {
        borders[code] = (s->table[code - 1] + s->table[code]) / 2;
        steps[code] = names[code] - names[code - 1];
    }
    for (int i = 0; i < s->length; i++)
        each_run (r) {
            float x = s->values[i][r] * inverse[r], level = first;
#pragma GCC unroll 16
            for (int code = 1; code < TABLE_SIZE; code++)
                level += float_from_bits(float_bits(steps[code]) & -(uint32_t)(x > borders[code]));
            s->levels[i][r] = level;
        }
}

FOR_WIDEST_VECTORS static void sum_levels(Search *restrict s) {
    Fit *fit = &s->trial;
    each_run (r)
        fit->level[r] = fit->square[r] = fit->product[r] = 0;
    for (int first = 0; first < s->length; first += SUMMED_AT_ONCE)
        each_run (r) {
#pragma GCC unroll 16
            for (int i = 0; i < SUMMED_AT_ONCE; i++) {
                float level = s->levels[first + i][r], weighted = level * s->weights[first + i][r];
                fit->level[r] += weighted;
                fit->square[r] += weighted * level;
                fit->product[r] += weighted * s->values[first + i][r];
            }
        }
}

typedef struct {
    float total, value, level, square, product;
} Sums;

static inline void regress(Sums sums, bool has_min, float least_min, float *scale, float *min) {
    float determinant = sums.total * sums.square - sums.level * sums.level;
    float slope = ratio(sums.total * sums.product - sums.level * sums.value, determinant);
    float offset = ratio(slope * sums.level - sums.value, sums.total);
    bool is_free = has_min & (determinant > 1e-5f * sums.total * sums.square) & (offset >= least_min);
    *min = is_free ? offset : at_least(*min * (float)(offset >= least_min), least_min);
    *scale = is_free ? slope : ratio(sums.product + *min * sums.level, sums.square);
}

FOR_WIDEST_VECTORS static void regress_runs(Search *restrict s) {
    Fit *fit = &s->trial;
    bool has_min = s->format->has_min;
    each_run (r)
        regress((Sums){s->total[r], s->value[r], fit->level[r], fit->square[r], fit->product[r]}, has_min, s->least_min,
                &fit->scale[r], &fit->min[r]);
}

// The error leaves out the values' own squares, which no candidate changes.
FOR_WIDEST_VECTORS static void keep_better(Search *restrict s) {
    Fit *trial = &s->trial, *best = &s->best;
    each_run (r) {
        float scale = trial->scale[r], min = trial->min[r], level = trial->level[r];
        float square = trial->square[r], product = trial->product[r];
        float error =
            scale * (scale * square - 2 * (product + min * level)) + min * (min * s->total[r] + 2 * s->value[r]);
        if (error < best->error[r]) {
            best->error[r] = error;
            best->scale[r] = scale;
            best->min[r] = min;
            best->level[r] = level;
            best->square[r] = square;
            best->product[r] = product;
        }
    }
}

static void attempt(Search *s, bool regresses) {
    take_nearest(s, s->table);
    sum_levels(s);
    if (regresses)
        regress_runs(s);
    keep_better(s);
}

// Puts each run's value of largest magnitude at the level `reach`.
FOR_WIDEST_VECTORS static void start_at_peak(Search *restrict s, float reach) {
    each_run (r) {
        s->trial.scale[r] = (s->most[r] > -s->least[r] ? s->most[r] : s->least[r]) / reach;
        s->trial.min[r] = 0;
    }
}

// Puts each run's least and greatest values at these two levels.
FOR_WIDEST_VECTORS static void start_at_range(Search *restrict s, float bottom, float top) {
    each_run (r) {
        float least = at_most(s->least[r], -s->least_min), scale = (s->most[r] - least) / (top - bottom);
        s->trial.scale[r] = scale;
        s->trial.min[r] = at_least(bottom * scale - least, s->least_min);
    }
}

// Starts lie a fraction of a step apart. Finer formats gain from looking further inside their range.
static void try_peaks(Search *s) {
    float step = s->has_table ? 4 : s->format->code_bits > 5 ? 0.5f : 0.25f;
    int inside = s->has_table ? 5 : s->format->code_bits > 5 ? 14 : 6, outside = s->format->code_bits > 5 ? 1 : 4;
    for (int i = -inside; i <= outside; i++) {
        start_at_peak(s, s->lowest - (float)i * step);
        attempt(s, true);
    }
    // The other sign suits a run that reaches far both ways, and a table, whose two halves differ.
    for (int i = -2; i <= 3 && s->format->code_bits <= 5; i++) {
        start_at_peak(s, s->highest + (float)i * step);
        attempt(s, true);
    }
}

static void try_ranges(Search *s) {
    static const float overhangs[] = {-0.45f, -0.15f, 0.15f, 0.5f};
    for (int below = 0; below < 4; below++)
        for (int above = 0; above < 4; above++) {
            start_at_range(s, -overhangs[below], s->highest + overhangs[above]);
            attempt(s, true);
        }
}

// Stores each run's largest value exactly. For Q4_0, an uncalibrated search lowers the squared error and yet can move a
// model further: by 15% in KL divergence on SmolLM2-1.7B.
static void keep_peaks(Search *s) {
    s->best = (Fit){0};
    start_at_peak(s, s->lowest);
    attempt(s, false);
}

static void fit_freely(Search *s) {
    s->best = (Fit){0};
    (s->format->has_min ? try_ranges : try_peaks)(s);
    for (int round = 0; round < 1 + s->format->has_min; round++) {
        s->trial = s->best;
        attempt(s, true);
    }
}

// Each run's copy of its block's scale and min, and its own factors for them.
typedef struct {
    Lanes scale, min, scale_factor, min_factor;
    float least_factor, most_factor;
} Blocks;

static void choose_block_scales(const Search *s, int block_runs, Blocks *blocks) {
    float reach = s->format->has_min ? blocks->most_factor : blocks->least_factor;
    for (int first = 0; first < FIT_RUNS; first += block_runs) {
        float peak = 0, min = 0;
        for (int r = first; r < first + block_runs; r++) {
            peak = fabsf(s->best.scale[r]) > fabsf(peak) ? s->best.scale[r] : peak;
            min = at_least(min, s->best.min[r]);
        }
        peak = as_half(peak / reach);
        min = as_half(min / reach);
        for (int r = first; r < first + block_runs; r++) {
            blocks->scale[r] = peak;
            blocks->min[r] = min;
        }
    }
}

// Starts at the factors nearest to the aim, moved by these steps. The min makes up for the change of scale.
FOR_WIDEST_VECTORS static void start_at_factors(Search *restrict s, const Blocks *restrict blocks,
                                                const Fit *restrict aim, float scale_step, float min_step) {
    each_run (r) {
        float factor = ratio(aim->scale[r], blocks->scale[r]) + scale_step;
        float scale = blocks->scale[r] * nearest_within(factor, blocks->least_factor, blocks->most_factor);
        float min = aim->min[r] + (scale - aim->scale[r]) * ratio(aim->level[r], s->total[r]);
        s->trial.scale[r] = scale;
        s->trial.min[r] =
            blocks->min[r] * nearest_within(ratio(min, blocks->min[r]) + min_step, 0, blocks->most_factor);
    }
}

static void choose_factors(Search *s, Blocks *blocks) {
    Fit aim = s->best;
    each_run (r)
        s->best.error[r] = INFINITY;
    for (int scale_step = -1; scale_step <= 1; scale_step++)
        for (int half = 0; half <= s->format->has_min; half++) {
            start_at_factors(s, blocks, &aim, (float)scale_step, (float)half - 0.5f);
            attempt(s, false);
        }
    each_run (r) {
        blocks->scale_factor[r] =
            nearest_within(ratio(s->best.scale[r], blocks->scale[r]), blocks->least_factor, blocks->most_factor);
        blocks->min_factor[r] = nearest_within(ratio(s->best.min[r], blocks->min[r]), 0, blocks->most_factor);
    }
}

static void regress_blocks(const Search *s, int block_runs, Blocks *blocks) {
    for (int first = 0; first < FIT_RUNS; first += block_runs) {
        Sums sums = {0};
        for (int r = first; r < first + block_runs; r++) {
            float a = blocks->scale_factor[r], b = blocks->min_factor[r];
            sums.total += b * b * s->total[r];
            sums.value += b * s->value[r];
            sums.level += a * b * s->best.level[r];
            sums.square += a * a * s->best.square[r];
            sums.product += a * s->best.product[r];
        }
        float scale, min = blocks->min[first];
        regress(sums, s->format->has_min, 0, &scale, &min);
        scale = as_half(scale);
        min = as_half(min);
        for (int r = first; r < first + block_runs; r++) {
            blocks->scale[r] = scale;
            blocks->min[r] = min;
        }
    }
}

static void fit_blocks(Search *s, int factor_bits, Blocks *blocks) {
    int block_runs = s->format->block_length / s->length;
    if (!factor_bits) {
        each_run (r) {
            blocks->scale[r] = as_half(s->best.scale[r]);
            blocks->min[r] = as_half(s->best.min[r]);
            blocks->scale_factor[r] = blocks->min_factor[r] = 1;
        }
        return;
    }
    blocks->least_factor = s->format->has_min ? 0 : -(float)(1 << (factor_bits - 1));
    blocks->most_factor = blocks->least_factor + (float)((1 << factor_bits) - 1);
    choose_block_scales(s, block_runs, blocks);
    choose_factors(s, blocks);
    regress_blocks(s, block_runs, blocks);
}

static void write_out(Search *s, const Blocks *blocks, Unpacked *out) {
    static const float codes[TABLE_SIZE] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    each_run (r) {
        s->trial.scale[r] = blocks->scale[r] * blocks->scale_factor[r];
        s->trial.min[r] = blocks->min[r] * blocks->min_factor[r];
    }
    take_nearest(s, codes);
    int length = s->length, zero = s->zero;
    for (int r = 0; r < FIT_RUNS; out++)
        for (int run = 0, first = 0; first < UNPACKED_LENGTH; r++, run++, first += length) {
            for (int i = 0; i < length; i++)
                out->codes[first + i] = (uint8_t)((int)s->levels[i][r] + zero);
            out->scale_factors[run] = (int8_t)blocks->scale_factor[r];
            out->min_factors[run] = (int8_t)blocks->min_factor[r];
            int block = s->format->block_length == length ? run : 0;
            out->scales[block] = f16_from_float(blocks->scale[r]);
            out->mins[block] = f16_from_float(blocks->min[r]);
        }
}

void fit_runs(const Format *format, int factor_bits, const Runs *runs, Unpacked *out) {
    Search s;
    s.format = format;
    s.length = format->run_length;
    s.has_table = format->table && format->code_bits == 4; // With fewer bits, it only spells out even levels.
    s.zero = format->has_min || s.has_table ? 0 : 1 << (format->code_bits - 1);
    for (int code = 0; code < TABLE_SIZE; code++)
        s.table[code] = s.has_table ? (float)format->table[code] : 0;
    s.lowest = s.has_table ? s.table[0] : (float)-s.zero;
    s.highest = s.has_table ? s.table[TABLE_SIZE - 1] : (float)((1 << format->code_bits) - 1 - s.zero);
    // Factors have no sign where there is a min.
    s.least_min = format->has_min && !factor_bits ? -INFINITY : 0;
    Blocks blocks;
    weigh(&s, runs);
    if (format->id == FORMAT_Q4_0 && !runs->is_calibrated)
        keep_peaks(&s);
    else
        fit_freely(&s);
    fit_blocks(&s, factor_bits, &blocks);
    write_out(&s, &blocks, out);
}
