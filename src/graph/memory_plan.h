// Places a graph's values in one stretch of memory, reusing it by lifetime. A slice is a view of its input.
#pragma once

#include "graph/graph.h"

// 0 for a value that lives elsewhere. `capacities` are the rows of each kind; a tensor needs none.
size_t value_bytes(const Node *node, const int *capacities);

// `sizes` and `offsets` are indexed by Value. Offsets are sums of sizes, so they keep the sizes' alignment.
bool plan_memory(const Graph *graph, const size_t *sizes, size_t *offsets, size_t *total, Error *error);
