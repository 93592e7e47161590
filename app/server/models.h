// The models in memory. They load when a request names them, and leave when idle or to make room, under one budget.
#pragma once

#include <inlay/inlay.h>

#include "server/exchange.h"

typedef struct Models Models;

// While an exchange holds one that is ready, only its last four fields change, and those under the lock.
typedef struct Model {
    inlay_model *handle;
    inlay_scheduler *scheduler; // NULL for an embedder or a reranker.
    bool reranks;
    char *name, *path;
    uint64_t held_bytes, mapped_bytes, least_cache_bytes, cache_bytes_per_token;
    int context, least_cache_tokens, vocabulary;
    enum { MODEL_ABSENT, MODEL_OPENING, MODEL_LOADING, MODEL_READY } state;
    int users;
    double last_used, keep_alive;
    struct Model *next;
} Model;

Models *models_open(const ServerSettings *settings);
void models_close(Models *models);

// Loads the command line's models, as many as fit together, and checks the others.
void models_load_named(Exchange *exchange);

// The path of the model with this name, to free(), or NULL with a failure. An empty name means the command line's
// first. Sets the exchange's `model_name`. The name is never taken as a path.
char *models_locate(Exchange *exchange, const char *name);

// As inlay_model_open, with the command line's options.
inlay_model *models_open_file(const ServerSettings *settings, const char *path);

// Gives the exchange the model that its body names, loading it if need be, and applies its "keep_alive".
bool models_acquire(Exchange *exchange);
void models_release(Exchange *exchange);

// The body's "keep_alive" in seconds, or NaN.
double keep_alive_asked(Exchange *exchange);

// Makes the model that the body names leave as soon as it is idle.
void models_dismiss(Exchange *exchange);

double models_next_expiry(Models *models);  // INFINITY if no idle model will leave.
bool models_unload_expired(Models *models); // True if any left.
bool models_unload_idle(Models *models);    // The one that was used longest ago. False if none is idle.

// The longest prompt whose cache fits the budget with no other model loaded.
int64_t models_most_tokens(const Models *models, const Model *model);

// Visits each loaded model, under the lock.
void models_visit(Models *models, void (*visit)(const Model *model, void *context), void *context);
uint64_t models_budget(const Models *models);
