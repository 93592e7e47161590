// Rank 0's backend for a model that lies across the ranks. It runs the first layers of a step and sends the rows on.
// The last rank sends back the wanted rows, and the output matrix meets them here, beside the sampler, so that no
// logits cross the network. Every rank takes steps in one order, so a step may depend on one that is still under way.
#pragma once

#include "backend/backend.h"
#include "files/source.h"
#include "runtime/engine/cache.h"
#include "runtime/ranks/team.h"

// Small, so that a prompt soon reaches every rank, and yet large enough to multiply at full speed.
enum { RELAY_STEP_TOKENS = 128 };

typedef struct Spread {
    Team *team;
    const Source *source;
    int layer_count;
} Spread;

// Has every rank read its weights. The backend's `run` returns before the step's logits are written.
Backend *relay_open(const Graph *graph, const EngineOptions *options, Error *error);

// Narrows an unused cache to this rank's layers, and has the other ranks follow it from now on.
void relay_adopt_cache(Backend *backend, Cache *cache);

int relay_rank_count(const Backend *backend);

// How many steps it has been given.
int64_t relay_step_count(const Backend *backend);

// Writes the logits of the first `count` steps. After a failure it writes no more, and every step fails.
bool relay_finish(Backend *backend, int64_t count, Error *error);

// The most that cache_bytes can be before some rank runs out of memory.
size_t relay_cache_limit(const Backend *backend);

// Appends a further member of a JSON object: "ranks", with what each holds.
void relay_describe(const Backend *backend, Buffer *out);
