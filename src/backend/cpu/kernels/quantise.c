#include "backend/cpu/kernels/ops.h"

enum { VECTORS = QUANTISED_GROUP / LANES, BATCH = 32 };

// Compared as integers, where a NaN is the largest of all: it then reaches the scale, and so the logits.
INLINE float largest_magnitude(const float *values) {
    Words largest = load_words(values) & 0x7fffffff;
    unrolled_for (int v = 1; v < VECTORS; v++)
        largest = larger_words(largest, load_words(values + v * LANES) & 0x7fffffff);
    unrolled_for (int distance = LANES / 2; distance >= 1; distance /= 2)
        largest = larger_words(largest, (Words)swap_lanes((Floats)largest, distance));
    return ((Floats)largest)[0];
}

INLINE void round_codes(const float *values, float inverse, Group *group) {
    unrolled_for (int v = 0; v < VECTORS; v++) {
        Words rounded = (Words)multiply_add(load(values + v * LANES), splat(inverse), splat(ROUNDER));
        narrow_bytes(group->codes + v * LANES, (Ints)(rounded - (Words)splat(ROUNDER)));
    }
}

INLINE void sum_codes(Group *group, float largest) {
    CodeSum first = dot_sum_codes(group->codes), second = dot_sum_codes(group->codes + 16);
    CodeSum both = {first.lower + second.lower, first.upper + second.upper};
    group->scale = largest * (1.0f / 127);
    group->sum = group->scale * (float)(both.lower + both.upper);
    group->first_half_sum = group->scale * (float)(first.lower + first.upper);
    group->start_4 = dot_start(both, 8);
    group->start_5 = dot_start(both, 16);
    group->start_6[0] = dot_start(first, 32);
    group->start_6[1] = dot_start(second, 32);
    group->start_8 = dot_start(both, 128);
}

// A group's steps each wait for the last, so every step is taken for a batch of groups in turn.
void ISA(quantise)(const float *values, int count, Group *out) {
    for (int left = count / QUANTISED_GROUP; left > 0; left -= BATCH, values += BATCH * QUANTISED_GROUP, out += BATCH) {
        const int groups = (int)smaller(left, BATCH);
        float largest[BATCH], inverses[BATCH];
        for (int g = 0; g < groups; g++) {
            largest[g] = largest_magnitude(values + g * QUANTISED_GROUP);
            inverses[g] = 127 / (largest[g] + 1e-30f);
        }
        for (int g = 0; g < groups; g++)
            round_codes(values + g * QUANTISED_GROUP, inverses[g], &out[g]);
        for (int g = 0; g < groups; g++)
            sum_codes(&out[g], largest[g]);
    }
}
