#include "backend/cpu/kernels/ops.h"

enum { VECTORS = QUANTISED_GROUP / LANES };

// Compared as integers, where a NaN is the largest of all: it then reaches the scale, and so the logits.
INLINE float largest_magnitude(const float *values) {
    Words largest = load_words(values) & 0x7fffffff;
    unrolled_for (int v = 1; v < VECTORS; v++)
        largest = larger_words(largest, load_words(values + v * LANES) & 0x7fffffff);
    unrolled_for (int distance = LANES / 2; distance >= 1; distance /= 2)
        largest = larger_words(largest, (Words)swap_lanes((Floats)largest, distance));
    return ((Floats)largest)[0];
}

INLINE void quantise_group(const float *values, Group *group) {
    float largest = largest_magnitude(values);
    Floats inverse = splat(127 / (largest + 1e-30f));
    unrolled_for (int v = 0; v < VECTORS; v++) {
        Words rounded = (Words)multiply_add(load(values + v * LANES), inverse, splat(ROUNDER));
        narrow_bytes(group->codes + v * LANES, (Ints)(rounded - (Words)splat(ROUNDER)));
    }
    CodeSum first = dot_sum_codes(group->codes), second = dot_sum_codes(group->codes + 16);
    CodeSum both = {first.lower + second.lower, first.upper + second.upper};
    group->scale = largest * (1.0f / 127);
    group->sum = group->scale * (float)(both.lower + both.upper);
    group->start_4 = dot_start(both, 8);
    group->start_5 = dot_start(both, 16);
    group->start_6[0] = dot_start(first, 32);
    group->start_6[1] = dot_start(second, 32);
    group->start_8 = dot_start(both, 128);
}

void ISA(quantise)(const float *values, int count, Group *out) {
    for (int i = 0; i < count; i += QUANTISED_GROUP)
        quantise_group(values + i, out++);
}
