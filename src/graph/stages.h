// Cuts a model's graph into stages that run one after another, each with only its own weights and cache.
// A cut is the last value before it. The values that cross it lie side by side, in one row for each token.
#pragma once

#include "graph/graph.h"

// Ends `count` stages, whose weights are in the proportion of `shares`, where few values cross. The last ends
// before the last norm and the output matrix, with which the first shares its machine. A stage may be empty.
bool stages_choose(const Graph *graph, int layer_count, const double *shares, int count, Value *cuts, Error *error);

// Makes the empty graph `stage` compute what lies after cut `from`, up to `to`. It takes the crossing values as
// OP_INPUT unless `from` is 0, and its output is those that cross `to`, or else the model's. The caller frees it.
bool stage_make(const Graph *graph, Value from, Value to, Graph *stage, Error *error);

// Of the matrices that lie after cut `from`, up to `to`.
size_t stage_weight_bytes(const Graph *graph, Value from, Value to);
