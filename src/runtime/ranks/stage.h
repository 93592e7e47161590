// A stretch of a model's graph, ready to run on this rank.
#pragma once

#include "backend/backend.h"
#include "runtime/engine/engine.h"

// A zeroed Stage is closed.
typedef struct {
    Graph graph;
    CacheLayout layout; // Of its own stores and states.
    Backend *backend;
    int input_width, output_width; // The first stage has no input but its spans'.
    Step step;
} Stage;

// Reads the weights after cut `from`, up to `to`, under a budget as in Graph. The caller closes it whatever happens.
bool stage_open(Stage *stage, const Graph *graph, Value from, Value to, size_t budget, const EngineOptions *options,
                Error *error);
void stage_close(Stage *stage);

// Empties its step, with room for this many tokens.
bool stage_begin(Stage *stage, int tokens, const atomic_bool *cancel, Error *error);

// Adds a span whose every row is written to `rows`, for the next stage, and returns where the next span's go.
float *stage_add_whole(Stage *stage, Span span, float *rows);

static inline bool stage_run(Stage *stage, Error *error) {
    return stage->backend->run(stage->backend, &stage->step, error);
}
