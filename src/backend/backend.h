// Something that runs one graph. Each kind of backend embeds this as its first member.
#pragma once

#include "backend/limits.h"
#include "base/pool.h"
#include "graph/step.h"

typedef struct Backend Backend;
struct Backend {
    const char *name;
    int thread_count;
    // The caller has checked the step's tokens and sizes, and runs one step at a time.
    bool (*run)(Backend *backend, const Step *step, Error *error);
    bool (*measure)(Backend *backend, MachineLimits *limits, Error *error); // May be NULL.
    void (*close)(Backend *backend);
    // For a graph of tensors, in place of `run`. The caller has checked the buffers; many threads may call at once.
    bool (*run_tensors)(const Backend *backend, const inlay_buffer *buffers, Error *error);
    const Graph *graph; // After the passes.
    Pool *pool;         // Its threads, which are free between steps. May be NULL.
};

// `name` and `threads` are as in EngineOptions. A model's graph must outlive the backend.
Backend *backend_open(const char *name, const Graph *graph, int threads, Error *error);

// In bytes.
typedef struct {
    size_t held;   // Packed weights, and the values and scratch of the largest step.
    size_t mapped; // Weights that stay in their file, for lack of room.
    size_t least;  // What it would hold under the smallest budget.
} Footprint;

// What that backend would hold for the graph, under its budget. One that cannot tell leaves `footprint` as it is. It
// reads no matrix.
bool backend_footprint(const char *name, const Graph *graph, int threads, Footprint *footprint, Error *error);

// Appends the graph as the passes, up to `last`, would prepare it for that backend. It reads no matrix.
bool backend_show(const char *name, const Graph *graph, const char *last, bool graphviz, Buffer *out, Error *error);
