// The threaded backend, on whichever instruction set this processor has.
#pragma once

#include "backend/backend.h"

// `name` is such as "cpu:avx2", or NULL for the fastest.
Backend *cpu_open(const char *name, const Graph *graph, int threads, Error *error);
bool cpu_footprint(const char *name, const Graph *graph, int threads, Footprint *footprint, Error *error);

// For a model's graph, on threads that the caller keeps.
Backend *cpu_open_on(Pool *pool, const Graph *graph, Error *error);

// What the passes know of that instruction set.
const GraphTarget *cpu_target(const char *name, Error *error);

// The names that this processor can run, fastest first; NULL past the last.
const char *cpu_name(int index);
