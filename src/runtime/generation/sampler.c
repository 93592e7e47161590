// Nothing is sorted. The vocabulary is cut into blocks: the compiler vectorises the loops over one, and a block's
// highest score or total weight lets later steps skip most of them.
#include "runtime/generation/sampler.h"

#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"

enum { BLOCK = 64, LANES = 16 };

// A token whose logit is changed.
typedef struct {
    int32_t token;
    int last_seen; // Its latest position, counted from 1; 0 for none.
    int times_generated;
    float bias;
} Adjustment;

struct Sampler {
    Sampling sampling;
    uint64_t seed;
    int vocabulary_size, block_count;
    int position;

    Adjustment *adjustments;
    int adjustment_count;
    int *adjustment_of; // By token, counted from 1.

    uint64_t *mask; // By block.
    bool is_restricted;

    float *values;     // By token: scores, and then weights relative to the likeliest.
    float *peaks;      // By block: the highest score.
    float *masses;     // By block: the sum of its weights. Where it is 0, its `values` mean nothing.
    float *candidates; // Scratch for select_from_top.
    double total;      // Of the masses.
    Arena arena;
};

Sampler *sampler_open(const Sampling *sampling, int64_t seed, int vocabulary_size, Error *error) {
    Arena arena = {0};
    int block_count = (int)divide_up(vocabulary_size, BLOCK);
    Sampler made = {.sampling = *sampling,
                    .seed = (uint64_t)seed,
                    .vocabulary_size = vocabulary_size,
                    .block_count = block_count,
                    .adjustments = ARENA_NEW(&arena, Adjustment, vocabulary_size),
                    .adjustment_of = ARENA_NEW(&arena, int, vocabulary_size),
                    .mask = ARENA_NEW(&arena, uint64_t, block_count),
                    .values = ARENA_NEW(&arena, float, (size_t)block_count *BLOCK),
                    .peaks = ARENA_NEW(&arena, float, block_count),
                    .masses = ARENA_NEW(&arena, float, block_count),
                    .candidates = ARENA_NEW(&arena, float, (size_t)block_count *BLOCK + 1)};
    Sampler *sampler = ARENA_NEW(&arena, Sampler, 1);
    if (!sampler || !made.adjustments || !made.adjustment_of || !made.mask || !made.values || !made.peaks ||
        !made.masses || !made.candidates) {
        arena_free(&arena);
        fail_memory(error);
        return NULL;
    }
    made.arena = arena;
    *sampler = made;
    return sampler;
}

void sampler_close(Sampler *sampler) {
    if (sampler) {
        Arena arena = sampler->arena;
        arena_free(&arena);
    }
}

// Bias and penalties

static Adjustment *adjustment_for(Sampler *sampler, int32_t token) {
    if (!sampler->adjustment_of[token]) {
        sampler->adjustments[sampler->adjustment_count++].token = token;
        sampler->adjustment_of[token] = sampler->adjustment_count;
    }
    return &sampler->adjustments[sampler->adjustment_of[token] - 1];
}

void sampler_add_bias(Sampler *sampler, TokenBias bias) {
    adjustment_for(sampler, bias.token)->bias += bias.bias;
}

// Every choice visits every adjustment, so a token gets one only if a penalty can reach it.
void sampler_observe(Sampler *sampler, int32_t token, bool generated) {
    const Sampling *sampling = &sampler->sampling;
    sampler->position++;
    if (sampling->repetition_penalty == 1 &&
        !(generated && (sampling->presence_penalty || sampling->frequency_penalty)))
        return;
    Adjustment *adjustment = adjustment_for(sampler, token);
    adjustment->last_seen = sampler->position;
    adjustment->times_generated += generated;
}

void sampler_restrict(Sampler *sampler, const uint64_t *mask) {
    memcpy(sampler->mask, mask, sampler->block_count * sizeof *mask);
    sampler->is_restricted = true;
}

void sampler_permit(Sampler *sampler, int32_t token) {
    sampler->mask[token / BLOCK] |= (uint64_t)1 << token % BLOCK;
}

static float adjusted(const Sampler *sampler, const Adjustment *adjustment, float logit) {
    const Sampling *sampling = &sampler->sampling;
    float score = logit + adjustment->bias, penalty = (float)sampling->repetition_penalty;
    int age = sampler->position - adjustment->last_seen;
    if (adjustment->last_seen && (sampling->repetition_window < 0 || age < sampling->repetition_window))
        score = score < 0 ? score * penalty : score / penalty;
    if (adjustment->times_generated)
        score -= (float)(sampling->presence_penalty + sampling->frequency_penalty * adjustment->times_generated);
    return score;
}

// One block

static float *block_values(const Sampler *sampler, int block) {
    return sampler->values + (size_t)block * BLOCK;
}

static inline float higher(float a, float b) {
    return a > b ? a : b;
}

static float block_peak(const float *scores) {
    float lanes[LANES], quarters[4];
    for (int i = 0; i < LANES; i++)
        lanes[i] = higher(higher(scores[i], scores[i + 16]), higher(scores[i + 32], scores[i + 48]));
    for (int i = 0; i < 4; i++)
        quarters[i] = higher(higher(lanes[i], lanes[i + 4]), higher(lanes[i + 8], lanes[i + 12]));
    return higher(higher(quarters[0], quarters[1]), higher(quarters[2], quarters[3]));
}

static float block_mass(const float *weights) {
    float lanes[LANES], quarters[4];
    for (int i = 0; i < LANES; i++)
        lanes[i] = (weights[i] + weights[i + 16]) + (weights[i + 32] + weights[i + 48]);
    for (int i = 0; i < 4; i++)
        quarters[i] = (lanes[i] + lanes[i + 4]) + (lanes[i + 8] + lanes[i + 12]);
    return (quarters[0] + quarters[1]) + (quarters[2] + quarters[3]);
}

static void block_replace_below(float *values, float least, float replacement) {
    for (int i = 0; i < BLOCK; i++)
        values[i] = values[i] < least ? replacement : values[i];
}

// Most words of a mask are nearly full or empty.
static void block_keep(float *scores, uint64_t mask) {
    for (int i = 0; !mask && i < BLOCK; i++)
        scores[i] = -INFINITY;
    for (uint64_t others = mask ? ~mask : 0; others; others &= others - 1)
        scores[__builtin_ctzll(others)] = -INFINITY;
}

// Turns scores into e^((score − peak) / temperature), to a few parts in a million. Unlike expf, this is vectorised and
// gives the same bits with every C library.
static void block_weigh(float *values, float peak, float temperature) {
    const float log2_e = 1.44269504f, rounder = 0x1.8p23f + 127;
    for (int i = 0; i < BLOCK; i++)
        values[i] = (values[i] - peak) / temperature * log2_e;
    // 2^-127 comes out as 0 below, and going straight there avoids subnormal products, which are slow.
    block_replace_below(values, -100, -127);
    for (int i = 0; i < BLOCK; i++) {
        union {
            float real;
            uint32_t bits;
        } whole = {values[i] + rounder}; // Its low bits now hold the nearest integer, as a biased exponent.
        float x = (values[i] - (whole.real - rounder)) * (1 / log2_e);
        whole.bits <<= 23;
        values[i] = whole.real * (1 + x * (1 + x * (1 / 2.f + x * (1 / 6.f + x * (1 / 24.f + x * (1 / 120.f))))));
    }
}

// Filters

// SplitMix64's output function.
static uint64_t mix(uint64_t x) {
    x += 0x9E3779B97F4A7C15;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
}

// Moves the values of at least `least` to the front, and counts them.
static int partition(float *values, int count, float least) {
    int front = 0;
    for (int i = 0; i < count; i++) {
        float value = values[i];
        values[i] = values[front];
        values[front] = value;
        front += value >= least;
    }
    return front;
}

static double measure(const float *values, int count, bool by_sum) {
    double sum = 0;
    for (int i = 0; by_sum && i < count; i++)
        sum += values[i];
    return by_sum ? sum : count;
}

// Going down from the highest value, the one at which their number, or their sum, reaches the goal (or the lowest).
static float select_from_top(float *values, int count, double goal, bool by_sum) {
    float pivot = -INFINITY;
    while (count > 0) {
        pivot = values[mix(count) % count];
        int at_least = partition(values, count, pivot);
        int above = partition(values, at_least, nextafterf(pivot, INFINITY));
        double higher_ones = measure(values, above, by_sum);
        if (above > 0 && higher_ones >= goal) {
            count = above;
            continue;
        }
        goal -= higher_ones + measure(values + above, at_least - above, by_sum);
        if (goal <= 0)
            break;
        values += at_least;
        count -= at_least;
    }
    return pivot;
}

// Copies the values of at least `least` to the candidates. No value exceeds its block's bound.
static int gather(Sampler *sampler, const float *bounds, float least) {
    int count = 0;
    for (int block = 0; block < sampler->block_count; block++) {
        const float *values = block_values(sampler, block);
        for (int i = 0; bounds[block] >= least && i < BLOCK; i++) {
            sampler->candidates[count] = values[i];
            count += values[i] >= least;
        }
    }
    return count;
}

// The lowest score that top-k keeps.
static float top_k_cutoff(Sampler *sampler) {
    double k = sampler->sampling.top_k;
    float least = -INFINITY;
    if (k <= 0 || k >= sampler->vocabulary_size)
        return least;
    // At least k tokens are as high as the k-th peak.
    if (k <= sampler->block_count) {
        memcpy(sampler->candidates, sampler->peaks, sampler->block_count * sizeof(float));
        least = select_from_top(sampler->candidates, sampler->block_count, k, false);
    }
    return select_from_top(sampler->candidates, gather(sampler, sampler->peaks, least), k, false);
}

// The lowest weight that top-p keeps.
static float top_p_cutoff(Sampler *sampler) {
    double p = sampler->sampling.top_p;
    if (p >= 1)
        return 0;
    // All the tokens lighter than this cannot add up to what top-p leaves out.
    float least = fminf((float)((1 - p) * sampler->total / sampler->vocabulary_size), 1);
    return select_from_top(sampler->candidates, gather(sampler, sampler->masses, least), p * sampler->total, true);
}

// The steps

static void load(Sampler *sampler, const float *logits) {
    memcpy(sampler->values, logits, sampler->vocabulary_size * sizeof(float));
    for (int token = sampler->vocabulary_size; token < sampler->block_count * BLOCK; token++)
        sampler->values[token] = -INFINITY;
}

// Returns the first block that holds the highest score.
static int find_peaks(Sampler *sampler) {
    int best = 0;
    for (int block = 0; block < sampler->block_count; block++) {
        sampler->peaks[block] = block_peak(block_values(sampler, block));
        if (sampler->peaks[block] > sampler->peaks[best])
            best = block;
    }
    return best;
}

static int score(Sampler *sampler, const float *logits) {
    load(sampler, logits);
    for (int i = 0; i < sampler->adjustment_count; i++) {
        const Adjustment *adjustment = &sampler->adjustments[i];
        sampler->values[adjustment->token] = adjusted(sampler, adjustment, logits[adjustment->token]);
    }
    for (int block = 0; sampler->is_restricted && block < sampler->block_count; block++)
        block_keep(block_values(sampler, block), sampler->mask[block]);
    sampler->is_restricted = false;
    return find_peaks(sampler);
}

static void keep_first_peak(Sampler *sampler, int block) {
    float *values = block_values(sampler, block);
    bool found = false;
    for (int i = 0; i < BLOCK; i++) {
        bool is_first = !found && values[i] == sampler->peaks[block];
        values[i] = is_first;
        found |= is_first;
    }
    memset(sampler->masses, 0, sampler->block_count * sizeof(float));
    sampler->total = sampler->masses[block] = 1;
}

static void weigh(Sampler *sampler, float least_score, float peak, float temperature) {
    sampler->total = 0;
    for (int block = 0; block < sampler->block_count; block++) {
        float *values = block_values(sampler, block), mass = 0;
        if (sampler->peaks[block] >= least_score) {
            block_replace_below(values, least_score, -INFINITY);
            block_weigh(values, peak, temperature);
            mass = block_mass(values);
        }
        sampler->total += sampler->masses[block] = mass;
    }
}

static void drop_lighter(Sampler *sampler, float least_weight) {
    sampler->total = 0;
    for (int block = 0; block < sampler->block_count; block++) {
        float *values = block_values(sampler, block), mass = 0;
        if (sampler->masses[block] >= least_weight) {
            block_replace_below(values, least_weight, 0);
            mass = block_mass(values);
        }
        sampler->total += sampler->masses[block] = mass;
    }
}

// The weight within which `*point` falls when they are laid end to end; `*point` becomes the way into it. Rounding can
// leave it past them all, and then it falls in the last that is not 0.
static int locate(const float *weights, int count, double *point) {
    int last = 0;
    for (int i = 0; i < count; i++) {
        if (weights[i] == 0)
            continue;
        *point -= weights[last = i];
        if (*point < 0)
            break;
    }
    *point += weights[last];
    return last;
}

int32_t sampler_choose(Sampler *sampler, const float *logits) {
    int best = score(sampler, logits);
    if (!isfinite(sampler->peaks[best]))
        return -1;
    if ((float)sampler->sampling.temperature == 0) {
        keep_first_peak(sampler, best);
    } else {
        weigh(sampler, top_k_cutoff(sampler), sampler->peaks[best], (float)sampler->sampling.temperature);
        float least_weight = higher(top_p_cutoff(sampler), (float)sampler->sampling.min_p);
        if (least_weight > 0)
            drop_lighter(sampler, least_weight);
    }
    double point = (double)(mix(mix(sampler->seed) + sampler->position) >> 11) * 0x1p-53 * sampler->total;
    int block = locate(sampler->masses, sampler->block_count, &point);
    return block * BLOCK + locate(block_values(sampler, block), BLOCK, &point);
}

// Ties go to the lower id.
static void insert_ranked(const float *logits, int32_t token, int32_t *top, int *found, int count) {
    int place = *found < count ? (*found)++ : count;
    for (; place > 0 && logits[top[place - 1]] < logits[token]; place--)
        if (place < count)
            top[place] = top[place - 1];
    if (place < count)
        top[place] = token;
}

double sampler_rank(Sampler *sampler, const float *logits, int32_t *top, int count) {
    load(sampler, logits);
    float peak = sampler->peaks[find_peaks(sampler)];
    for (int block = 0, found = 0; count && block < sampler->block_count; block++) {
        if (found == count && sampler->peaks[block] <= logits[top[count - 1]])
            continue;
        for (int token = block * BLOCK; token < (block + 1) * BLOCK && token < sampler->vocabulary_size; token++)
            insert_ranked(logits, token, top, &found, count);
    }
    weigh(sampler, -INFINITY, peak, 1);
    return peak + log(sampler->total);
}

double sampler_probability(const Sampler *sampler, int32_t token) {
    return sampler->masses[token / BLOCK] > 0 ? sampler->values[token] / sampler->total : 0;
}
