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
    Pool *pool; // Its threads, which are free between steps. May be NULL.
};

// `name` and `threads` are as in EngineOptions. The graph must outlive the backend.
Backend *backend_open(const char *name, const Graph *graph, int threads, Error *error);
