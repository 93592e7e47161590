// Each pass copies one graph into the next, with the same output.
#pragma once

#include "graph/graph.h"

typedef struct Rewrite Rewrite;

typedef struct {
    const char *name;
    void (*survey)(Rewrite *rewrite);              // Looks the old graph over first. May be NULL.
    Value (*visit)(Rewrite *rewrite, Value value); // Gives an old value's place in the new graph.
} Pass;

extern const Pass pass_fold, pass_simplify, pass_prune, pass_wanted, pass_fuse, pass_merge, pass_lower, pass_narrow;
extern const Pass pass_layout, pass_tile, pass_align;

// The passes of a model's graph, in order. NULL ends them.
extern const Pass *const model_passes[];

// `to` starts empty, and the caller frees it whatever happens. New constants live in `arena`.
bool pass_run(const Pass *pass, const Graph *from, Graph *to, Arena *arena, Error *error);
bool passes_run(const Graph *from, Graph *to, Arena *arena, Error *error);

// Stops after the pass with this name. "simplify2" is the second of that name, "none" runs none, and NULL all.
bool passes_run_until(const char *last, const Graph *from, Graph *to, Arena *arena, Error *error);
