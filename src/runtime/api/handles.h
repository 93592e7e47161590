// What lies behind the public handles, and what the functions of inlay.h share.
#pragma once

#include <inlay/inlay.h>
#include <pthread.h>

#include "backend/backend.h"
#include "base/report.h"
#include "models/model.h"
#include "runtime/batch/scheduler.h"
#include "runtime/engine/gallery.h"
#include "runtime/ranks/relay.h"

// The parts of a model that are read when first needed.
enum {
    PART_GRAPH = 1,
    PART_TOKENIZER = 2,
    PART_TEMPLATE = 4,
    PART_CONFIG = 8,
    PART_MEMORY = 16,
    PART_ENGINE = 32,
    PART_DRAFT = 64,
    ALL_PARTS = 127, // That preloading reads.
    PART_TOKEN_INDEX = 128
};

typedef struct {
    int64_t budget;
    Footprint footprint; // With the image encoder's and the draft model's.
    size_t cache_room;   // What the weights leave for the cache, at least,
    int cache_tokens;    // which is for a sequence of this length.
} MemoryPlan;

struct inlay_model {
    atomic_int references;
    json_object *options; // Holds the backend's name.
    EngineOptions engine_options;
    CacheType cache_type;
    Spread spread; // Comes with the graph, if the model is distributed.
    Source *source;
    const struct Mix *mix;       // To quantise to, or NULL.
    struct Quantised *quantised; // With a mix, it comes with the graph.
    const Source *weights;       // What the graph is recorded from: that, or else the source.

    pthread_mutex_t loading;
    atomic_int loaded; // Parts, each of which never changes once it is here.
    Model recorded;
    struct Gallery *gallery; // Comes with the graph.
    Tokenizer *tokenizer;
    TokenIndex *token_index;
    ChatTemplate *chat;
    ChatStyle style; // Comes with the template.
    GenerationConfig config;
    MemoryPlan memory;
    Engine *engine;
    inlay_model *draft; // May be NULL. It is opened with the model, and checked and loaded as a part.
};

struct inlay_session {
    int references;
    inlay_model *model;
    Sequence *sequence;
    Buffer pictures; // Picture*, from inlay_session_add_image.
    Batch *batch;    // Made for its first reply.
    Reply *reply;    // The one that is using it, or NULL.
};

struct inlay_scheduler {
    atomic_int references;
    inlay_model *model;
    Scheduler *scheduler;
    CacheSizes sizes;
};

struct inlay_reply {
    Reply *reply;
    // It holds a reference to one of these.
    inlay_session *session;
    inlay_scheduler *scheduler;
};

// Loads these parts, and those that they need. A NULL model fails.
bool model_load(inlay_model *model, int parts, Error *error);

// Gives the graph its budget. It reads no matrix.
bool model_plan_memory(inlay_model *model, Error *error);
// Only a budget that the caller chose is a reason to refuse.
bool model_check_memory(const inlay_model *model, Error *error);

size_t stored_bytes(const Source *source); // Of its tensors; 0 for NULL.
size_t encoder_bytes(const Source *source, const ImageEncoder *encoder, size_t *parameters);

// Once its graph is recorded, sets a model that is to be distributed up for that.
bool model_spread(inlay_model *model, Error *error);

// Loads the graph, and fails if the model is for something else.
bool model_check_task(inlay_model *model, ModelTask task, Error *error);

// Once both have their tokenizers. The error speaks of `other`.
bool check_same_tokens(const inlay_model *model, const inlay_model *other, Error *error);

Batch *model_open_batch(inlay_model *model, int max_active, int max_prefixes, Error *error);

// A reply that nothing computes yet. It sets the refusal's sizes, and its kind if they are the cause of a failure.
inlay_reply *reply_handle_open(inlay_model *model, const char *text, inlay_refusal *refusal, Error *error);

// Fails if the session is NULL or a reply is using it.
bool session_check_idle(const inlay_session *session, Error *error);

static inline json_object *parse_request(const char *request, Error *error) {
    return check_given(request, "request", error) ? json_parse_object(text_of(request), error) : NULL;
}
