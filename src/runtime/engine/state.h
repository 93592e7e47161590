// What engine.c, feeds.c and sequence.c share.
#pragma once

#include <pthread.h>

#include "backend/backend.h"
#include "runtime/engine/cache.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/sightings.h"

struct Engine {
    pthread_mutex_t lock;
    Backend *backend;
    Cache cache;
    Gallery *gallery;
    int context, output_width, wanted_limit;
    int token_limit, type_limit; // Ids are below these; INT_MAX where the graph looks none up.
    int input_width;             // OP_INPUT's, or 0.
    bool needs_inputs, needs_sequence, reads_spans;
    bool is_spread; // The backend is a relay.
    Step step;
};

// Logits that are still on their way through the ranks.
typedef struct {
    const float *logits;
    int rows;      // 0 if there are none.
    int position;  // Of the sequence, before the step.
    int64_t steps; // Of the relay's, that must finish.
} Awaited;

struct Sequence {
    Engine *engine;
    Buffer tokens; // The committed ones, then the pending ones.
    int length;    // Of the committed ones.
    History history;
    Sightings sightings;
    Awaited awaited;
    bool in_step;
    bool replayable; // The pending tokens' ids are all that it takes to compute them again.
};

// These need the engine's lock.
bool sequence_add_pending(Sequence *sequence, const int32_t *tokens, int count, Error *error);
void sequence_truncate(Sequence *sequence, int length); // Or further, to where the cache can resume.
