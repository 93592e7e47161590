// Which part of a model each rank holds.
#pragma once

#include "graph/store.h"
#include "runtime/ranks/team.h"

typedef struct {
    Value cuts[2];
    size_t weight_bytes;
    size_t budget;     // Its part of the graph's.
    CacheLayout cache; // Without offsets.
    int width;         // Of the rows that it sends on.
} Portion;

// One for each rank, in proportion to its memory. The caller frees them.
Portion *division_make(const Team *team, const Graph *graph, int layer_count, Error *error);

// The most bytes of the whole model's cache of which every rank can hold its part.
size_t division_cache_limit(const Team *team, const Portion *portions, const CacheLayout *whole);

void division_describe(const Team *team, const Portion *portions, Buffer *out);
