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
} QueryTile;

void ISA(attend_segment)(const QueryTile *tile, int index, View partials);
