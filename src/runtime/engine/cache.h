// The cache: pages and recurrent states, shared by reference, and what each sequence holds of them.
// The caller holds the engine's lock.
#pragma once

#include "base/buffer.h"
#include "graph/step.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/stock.h"

enum { MAX_CHECKPOINTS = 8 };

// A call of one of the functions below that change a history, for other ranks to repeat.
typedef struct {
    enum { CACHE_EXTEND, CACHE_RELEASE, CACHE_SETTLE, CACHE_CHECKPOINT, CACHE_SHARE } kind;
    int position, count, unused; // No padding, which would go out unset.
    uint64_t history, copy;      // Their addresses, which name them.
} CacheChange;

typedef struct {
    CacheLayout layout;
    Stock parts[RETENTION_COUNT], states;
    float *first_state; // Zeros.
    int checkpoint_limit;
    Buffer *changes; // Receives each CacheChange. May be NULL.
} Cache;

// A position from which a sequence can resume. It holds the state there, and keeps the window before it from being
// dropped.
typedef struct {
    int position;
    float *state; // NULL at position 0, and for a graph that has none.
    bool asked;   // A checkpoint that the caller chose.
} Moment;

// A zeroed History is empty.
typedef struct {
    Buffer pages; // From position 0. The windows' parts are NULL where no moment needs them.
    Moment committed, latest;
    Moment checkpoints[MAX_CHECKPOINTS + 1]; // By position.
    int checkpoint_count;
    float *reading; // The state that the latest span starts from, where it writes another.
} History;

bool cache_open(Cache *cache, const Graph *graph, Pool *pool, Error *error); // The pool may be NULL.
void cache_close(Cache *cache);

// Has an unused cache hold only the stores and states of `own`. It still decides and counts for the whole graph.
void cache_narrow(Cache *cache, const CacheLayout *own);

size_t cache_bytes(const Cache *cache);
bool cache_tend_spares(Cache *cache, int wanted, size_t room); // See engine_tend_spares.

// Gives its pages and states to a span that starts at the latest moment, and moves that to the span's end.
// The history's previous span must have run.
bool cache_extend(Cache *cache, History *history, Span *span, Error *error);

// Lets the next spans overwrite the committed state.
void cache_release_committed(Cache *cache, History *history);

// Commits the latest position, at or before `position`, from which every store can resume, drops what follows, and
// returns it.
int cache_settle(Cache *cache, History *history, int position);

// The position that cache_settle would return.
int cache_resumable(const Cache *cache, const History *history, int position);

// The most bytes that `count` tokens after the committed ones can add.
size_t cache_growth(Cache *cache, const History *history, int count);

// Makes the committed moment a checkpoint. Nothing may be pending.
void cache_checkpoint(Cache *cache, History *history);

// Gives the empty history `copy` what `history` has committed.
bool cache_share(Cache *cache, const History *history, History *copy, Error *error);
