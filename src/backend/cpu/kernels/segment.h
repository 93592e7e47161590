// Attention over one segment of keys. Segments are fixed by absolute position, so a query's result does not depend on
// which other queries are worked on with it.
#pragma once

#include "backend/cpu/kernels/float_tile.h"
#include "graph/store.h"

enum { SEGMENT_KEYS = 256 };

// Σ exp(score − largest) × value, not yet divided by the total.
typedef struct {
    _Alignas(ALIGNMENT) float largest;
    float total; // 0 if the query sees no key.
    _Alignas(ALIGNMENT) float sums[];
} Partial;

INLINE size_t partial_bytes(const Store *store) {
    return sizeof(Partial) + store_value_stride(store) * sizeof(float);
}

// Queries of one sequence that share a stored head, in order of position.
typedef struct {
    const CacheLayout *cache;
    const Store *store;
    const Attend *attend;
    const Page *pages;
    int head;
    int count;
    const void *queries[FLOAT_TOKENS];
    int firsts[FLOAT_TOKENS], ends[FLOAT_TOKENS]; // The positions that each query sees.
    bool prefetches;                              // The keys are not in cache yet.
    const float *widened;                         // The segment as widen_segment left it, or NULL.
} QueryTile;

INLINE size_t widened_segment_bytes(const Store *store) {
    return SEGMENT_KEYS / PAGE_TOKENS * 2 * store_head_bytes(store);
}

// Copies to `out`, as floats, the pages of a segment that hold any of positions [first, end).
void ISA(widen_segment)(const QueryTile *tile, int index, int first, int end, float *out);

void ISA(attend_segment)(const QueryTile *tile, int index, View partials);
