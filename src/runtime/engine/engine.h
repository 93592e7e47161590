// A graph made ready to run: its backend, its cache, and steps over any number of sequences.
// Calls on one engine and its sequences may come from any thread; they take turns.
#pragma once

#include <stdatomic.h>

#include "backend/limits.h"
#include "graph/step.h"

typedef struct Engine Engine;
typedef struct Sequence Sequence;

typedef struct {
    const char *backend;         // "cpu" (also for NULL), "cpu:avx2" and the like, or "reference"
    int threads;                 // 0 for as many as this process can keep busy
    int context;                 // The most tokens in one sequence.
    struct Gallery *gallery;     // Knows the images that negative tokens stand for. May be NULL.
    const struct Spread *spread; // The ranks that share the layers, or NULL.
} EngineOptions;

// Reads the weights. What the graph points to must outlive the engine.
Engine *engine_open(const Graph *graph, const EngineOptions *options, Error *error);
void engine_close(Engine *engine);

const char *engine_backend_name(const Engine *engine); // Such as "cpu:avx2".
int engine_thread_count(const Engine *engine);

// For a model across several ranks: their number, the most that engine_cache_bytes may be, and JSON of their parts.
// In one process they give 1, SIZE_MAX and nothing.
int engine_rank_count(const Engine *engine);
size_t engine_cache_limit(const Engine *engine);
void engine_describe_ranks(const Engine *engine, Buffer *out);

// Takes a second or two, on the engine's threads.
bool engine_measure_limits(Engine *engine, MachineLimits *limits, Error *error);

// As pool_run, on the engine's threads and in its kernels' float mode. The task must not call the engine.
void engine_share_out(Engine *engine, void (*task)(const void *job, int first, int end, int worker), const void *job,
                      int item_count);

// What one sequence holds of the cache, in bytes.
typedef struct {
    size_t per_token;        // For every token.
    size_t window_per_token; // For each of the last `window` tokens.
    int window;
    size_t state;
    size_t most; // Between steps, with a full context and every checkpoint.
} CacheSizes;

CacheSizes cache_sizes(const Graph *graph, int context);

// What all of its sequences hold now. Whatever they share counts once.
size_t engine_cache_bytes(Engine *engine);

// Fresh memory costs the step that first writes it, so the cache keeps spare pages. This brings them within `room`
// bytes, and then adds one if there are fewer than `wanted`. False if it adds none.
bool engine_tend_spares(Engine *engine, int wanted, size_t room);

// Whether a sequence can resume only from checkpoints: the graph has recurrent state or windows.
bool engine_needs_checkpoints(const Engine *engine);

// Sequences are closed before their engine.
Sequence *sequence_open(Engine *engine, Error *error);
Sequence *sequence_fork(Sequence *sequence, Error *error); // Shares the committed tokens' pages.
void sequence_close(Sequence *sequence);

// The committed tokens. The pointer is valid until the sequence next changes.
int sequence_length(const Sequence *sequence);
const int32_t *sequence_tokens(const Sequence *sequence);

typedef struct {
    Sequence *sequence;    // In one feed of a step at most. NULL for a graph that keeps nothing in the cache.
    const int32_t *tokens; // May be NULL if there is no sequence and the graph looks no tokens up.
    int count;
    int wanted;    // Logits are given for this many of the last tokens.
    float *logits; // [wanted][the graph's output width]
    // The rest may be left zero.
    bool bidirectional;  // Its tokens also see the feed's later ones. It is never split, nor is any feed of an encoder.
    const float *inputs; // [count][OP_INPUT's width]
    const int32_t *types;           // Of each token.
    const Coordinates *coordinates; // Of each token.
    int padding;                    // As in Span.
    // Commits the tokens with the step, which spares a copy of recurrent state. If the step then fails, the sequence
    // may fall back to a checkpoint.
    bool commits;
} Feed;

// Runs each feed's tokens, however many, after its sequence's committed ones, and leaves them pending. It refuses ids
// outside the vocabulary, sequences past the context and logits that are not finite, and fails soon after `cancel`
// (which may be NULL) is set. After a failure nothing is pending.
bool engine_step(Engine *engine, const Feed *feeds, int count, const atomic_bool *cancel, Error *error);

// The same, but across several ranks it returns while they still work. A feed's logits must then stay in place until
// sequence_await, which writes them, or fails and takes the step back. Closing or feeding a sequence awaits it too.
bool engine_start(Engine *engine, const Feed *feeds, int count, const atomic_bool *cancel, Error *error);
bool sequence_await(Sequence *sequence, Error *error);

// Keeps the first `count` pending tokens and drops the others. Where the cache has moved past that position, it
// computes them again.
bool sequence_commit(Sequence *sequence, int count, Error *error);

// Drops pending tokens, and makes the sequence's length a position to which it can rewind. A sequence also takes
// checkpoints by itself. It keeps a few: the last two that were asked for, and others that lie further apart with age.
void sequence_checkpoint(Sequence *sequence);

// Drops everything after the latest position, at or before `position`, from which the cache can resume, and returns it.
int sequence_rewind(Sequence *sequence, int position);
int sequence_resumable(Sequence *sequence, int position); // What that would return.
bool sequence_needs_checkpoints(const Sequence *sequence);

// The most that feeding it `count` more tokens can add to engine_cache_bytes, checkpoints aside.
size_t sequence_growth(Sequence *sequence, int count);
