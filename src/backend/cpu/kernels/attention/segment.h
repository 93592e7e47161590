// Attention over one segment of keys. Segments are fixed by absolute position, so a query's result does not depend on
// which other queries are worked on with it. Scores are in bits, so that a weight is a power of two.
#pragma once

#include "backend/cpu/kernels/attention/panel.h"

enum { SEGMENT_PAGES = FETCH_STREAMS, SEGMENT_KEYS = SEGMENT_PAGES * PAGE_TOKENS };

#ifndef OWN_POWERS

// The whole part of x, or for a whole number perhaps one less, with the exponent's bias in its low bits.
INLINE Floats biased_whole_part(Floats x) {
    return (at_least(x, splat(-127)) - 0.5f) + (ROUNDER + 127);
}

INLINE Floats fraction(Floats x) {
    return at_least(x, splat(-127)) - (biased_whole_part(x) - (ROUNDER + 127));
}

INLINE Floats times_whole_power(Floats factor, Floats x) {
    return factor * (Floats)((Words)biased_whole_part(x) << 23);
}

#endif

// In place, for x ≤ 0. Within 3 units in the last place, and exactly 0 for −∞. Each step waits for the last, so several
// vectors take them together.
INLINE void powers_of_two(Floats *x, int count) {
    // A minimax fit of the relative error.
    static const float terms[] = {0.00186714452f, 0.00901699972f, 0.055799935f, 0.240164444f, 0.693151312f, 1};
    Floats sums[FLOAT_STRIPS], rests[FLOAT_STRIPS];
    unrolled_for (int v = 0; v < count; v++) {
        sums[v] = splat(terms[0]);
        rests[v] = fraction(x[v]);
    }
    unrolled_for (size_t i = 1; i < COUNT_OF(terms); i++) {
        unrolled_for (int v = 0; v < count; v++) {
            sums[v] = multiply_add(sums[v], rests[v], splat(terms[i]));
            SETTLE(sums[v]);
        }
    }
    unrolled_for (int v = 0; v < count; v++)
        x[v] = times_whole_power(sums[v], x[v]);
}

// Σ 2^(score − largest) × value, not yet divided by the total of those weights.
typedef struct {
    _Alignas(ALIGNMENT) Floats largest; // In every lane.
    Floats totals;                      // Its lanes add up to the total.
    float sums[];
} Partial;

INLINE size_t partial_bytes(const Store *store) {
    return sizeof(Partial) + store_value_stride(store) * sizeof(float);
}

// Positions [first, end).
typedef struct {
    int first, end;
} Keys;

// One stored head of one sequence.
typedef struct {
    const CacheLayout *cache;
    const Store *store;
    const Page *pages;
    int head;
    Keys keys; // What any of the queries sees.
} Head;

// Queries that share a head, in order of position.
typedef struct {
    Head head;
    int count;
    Keys *seen;        // By each.
    PanelRow *queries; // [panel][count], scaled, and mixed if the keys are.
    PanelRow *scores;  // Room for [SEGMENT_PAGES][count].
    float cap;         // If not 0, a score is cap × tanh(query · key).
} QueryBlock;

// What there is to fetch of a segment.
Fetch ISA(segment_fetch)(const Head *head, int index);

// Gives a partial for each query, and meanwhile fetches `upcoming`.
void ISA(attend_segment)(const QueryBlock *block, int index, Fetch upcoming, View partials);
