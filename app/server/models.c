#include "server/models.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "cli/console.h"
#include "cli/model.h"
#include "cli/size.h"
#include "hub/hub.h"
#include "private/json_checked.h"
#include "private/system.h"
#include "server/body.h"
#include "server/privacy.h"

enum { KEEP_ALIVE_SECONDS = 300, ROOM_SECONDS = 30, PAGE_TOKENS = 64 };

struct Models {
    const ServerSettings *settings;
    uint64_t budget;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Model *first; // One for each path that was ever asked for.
};

Models *models_open(const ServerSettings *settings) {
    Models *models = malloc(sizeof *models);
    if (models)
        *models = (Models){settings, settings->memory ? settings->memory : inlay_machine_memory() / 4 * 3,
                           PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL};
    return models;
}

static void close_handles(Model *model) {
    inlay_scheduler_close(model->scheduler);
    inlay_model_close(model->handle);
    model->scheduler = NULL;
    model->handle = NULL;
    model->state = MODEL_ABSENT;
}

void models_close(Models *models) {
    for (Model *model = models->first, *next; model; model = next) {
        next = model->next;
        close_handles(model);
        free(model->name);
        free(model->path);
        free(model);
    }
    free(models);
}

// Names

// Ollama's clients add ":latest" to a name that has no tag.
static const NamedModel *find_named(const ServerSettings *settings, const char *name) {
    for (const NamedModel *named = settings->models; named < settings->models + settings->model_count; named++) {
        size_t length = strlen(named->name);
        if (!*name || (strncmp(name, named->name, length) == 0 && (!name[length] || same(name + length, ":latest"))))
            return named;
    }
    return NULL;
}

char *models_locate(Exchange *exchange, const char *name) {
    if (rejected(exchange))
        return NULL;
    const NamedModel *named = find_named(exchange->server->settings, name);
    exchange->model_name = named && !*name ? named->name : name;
    HubError error = {0};
    char *path = named ? strdup(named->path) : *name ? hub_find(name, &error) : NULL;
    if (path) {
        snprintf(exchange->model_path, sizeof exchange->model_path, "%s", path);
        return path;
    }
    if (named) {
        reject_for_memory(exchange);
    } else if (!*name) {
        reject(exchange, 400, "the request needs a \"model\"");
    } else if (error.status == HUB_NOT_FOUND) {
        reject(exchange, 404, "model \"%.200s\" not found: /v1/models lists those that are here", name);
        exchange->failure.code = "model_not_found";
    } else {
        reject_for_hub(exchange, error.status == HUB_BAD_NAME ? 400 : 500, &error);
    }
    return NULL;
}

inlay_model *models_open_file(const ServerSettings *settings, const char *path) {
    if (settings->model_count && same(settings->models[0].path, path))
        return inlay_model_open(path, settings->first_options);
    inlay_model *model = inlay_model_open(path, settings->options);
    // An embedder, say, may have been made for less than --context.
    return model ? model : inlay_model_open(path, settings->options_without_context);
}

static Model *entry_for(Models *models, const char *path, const char *name) {
    Model **link = &models->first;
    while (*link && !same((*link)->path, path))
        link = &(*link)->next;
    if (*link)
        return *link;
    Model entry = {.name = strdup(name), .path = strdup(path)};
    if (entry.name && entry.path && (*link = malloc(sizeof entry))) {
        **link = entry;
        return *link;
    }
    free(entry.name);
    free(entry.path);
    return NULL;
}

static double usual_keep_alive(const ServerSettings *settings, const Model *model) {
    if (!isnan(settings->keep_alive))
        return settings->keep_alive;
    for (int i = 0; i < settings->model_count; i++)
        if (same(settings->models[i].path, model->path))
            return INFINITY;
    return KEEP_ALIVE_SECONDS;
}

// The budget. These run under the lock.

static uint64_t need_of(const Model *model) {
    return model->held_bytes + model->least_cache_bytes;
}

static uint64_t bytes_promised(const Models *models) {
    uint64_t bytes = 0;
    for (const Model *model = models->first; model; model = model->next)
        bytes += model->state >= MODEL_LOADING ? need_of(model) : 0;
    return bytes;
}

// What the weights leave goes to the caches, in equal parts.
static void share_budget(Models *models) {
    uint64_t promised = bytes_promised(models), caches = 0;
    for (const Model *model = models->first; model; model = model->next)
        caches += model->state >= MODEL_LOADING && model->least_cache_bytes;
    uint64_t share = promised < models->budget && caches ? (models->budget - promised) / caches : 0;
    for (const Model *model = models->first; model; model = model->next)
        if (model->state == MODEL_READY && model->scheduler)
            inlay_scheduler_set_budget(model->scheduler, model->least_cache_bytes + share);
    pthread_cond_broadcast(&models->changed);
}

static bool is_idle(const Model *model) {
    return model->state == MODEL_READY && model->users == 0;
}

static void unload(Models *models, Model *model) {
    close_handles(model);
    share_budget(models);
    note("unloaded %s", model->name);
}

static void wait_briefly(Models *models) {
    condition_wait_until(&models->changed, &models->lock, seconds_now() + PATIENCE_MILLISECONDS / 1e3);
}

// A model that exceeds the default budget even with every weight mapped still runs, alone.
static bool fits(const Models *models, const Model *model) {
    uint64_t promised = bytes_promised(models);
    return promised == 0 || promised + need_of(model) <= models->budget;
}

static Model *longest_idle(const Models *models) {
    Model *oldest = NULL;
    for (Model *model = models->first; model; model = model->next)
        if (is_idle(model) && (!oldest || model->last_used < oldest->last_used))
            oldest = model;
    return oldest;
}

static void make_room(Exchange *exchange, Models *models, const Model *model) {
    for (double due = seconds_now() + ROOM_SECONDS; exchange_is_wanted(exchange) && !fits(models, model);) {
        Model *oldest = longest_idle(models);
        if (oldest)
            unload(models, oldest);
        else if (seconds_now() < due)
            wait_briefly(models);
        else
            reject(exchange, 503, "there is no room for %s while other models are busy", model->name);
    }
}

// Loading. These are called under the lock, and let go of it for the slow parts.

static void reject_unloadable(Exchange *exchange, const Model *model) {
    reject(exchange, 500, "cannot load %s: %s", model->name, inlay_last_error());
}

static void open_handle(Exchange *exchange, Models *models, Model *model) {
    model->state = MODEL_OPENING;
    pthread_mutex_unlock(&models->lock);
    model->handle = models_open_file(models->settings, model->path);
    char *description = model->handle ? inlay_model_describe(model->handle) : NULL;
    if (!description)
        reject_unloadable(exchange, model);
    json_object *facts = library_json(exchange, description);
    pthread_mutex_lock(&models->lock);
    model->context = (int)integer_at(facts, "context");
    model->vocabulary = (int)integer_at(facts, "vocabulary");
    model->reranks = same(word_at(exchange, facts, "task"), "rerank");
    model->held_bytes = integer_at(facts, "held_bytes");
    model->mapped_bytes = integer_at(facts, "mapped_bytes");
    model->least_cache_bytes = integer_at(facts, "cache_room_bytes");
    model->least_cache_tokens = (int)integer_at(facts, "cache_room_tokens");
    model->cache_bytes_per_token = integer_at(facts, "cache_bytes_per_token");
    if (models->settings->memory && need_of(model) > models->budget)
        reject(exchange, 400, "%s needs %s, but --memory allows %s", model->name, size_text(need_of(model)).text,
               size_text(models->budget).text);
    else if (facts)
        note_mapped_weights(model->name, facts);
    json_object_put(facts);
}

static void read_weights(Exchange *exchange, Models *models, Model *model) {
    model->state = MODEL_LOADING;
    share_budget(models);
    pthread_mutex_unlock(&models->lock);
    char options[96];
    snprintf(options, sizeof options, "{\"max_running\":%d,\"max_waiting\":%d}", models->settings->max_running,
             models->settings->max_waiting);
    inlay_batch *empty = NULL; // Opening one reads an embedder's weights.
    if (model->least_cache_bytes)
        model->scheduler = inlay_scheduler_open(model->handle, options);
    else if (model->reranks)
        empty = inlay_rerank_open(model->handle, &(inlay_input){.text = ""}, NULL, 0, NULL);
    else
        empty = inlay_embed_open(model->handle, NULL, 0, NULL);
    if (!model->scheduler && !empty)
        reject_unloadable(exchange, model);
    inlay_batch_close(empty);
    pthread_mutex_lock(&models->lock);
}

static void load(Exchange *exchange, Models *models, Model *model, bool only_if_free) {
    open_handle(exchange, models, model);
    bool loads = !only_if_free || fits(models, model);
    if (loads)
        make_room(exchange, models, model);
    if (loads && !rejected(exchange))
        read_weights(exchange, models, model);
    if (loads && !rejected(exchange)) {
        model->state = MODEL_READY;
        model->last_used = seconds_now();
        model->keep_alive = usual_keep_alive(models->settings, model);
        if (exchange->server->ready)
            note("loaded %s", model->name);
    } else {
        close_handles(model);
    }
    share_budget(models);
}

void models_load_named(Exchange *exchange) {
    Models *models = exchange->server->models;
    pthread_mutex_lock(&models->lock);
    for (int i = 0; i < models->settings->model_count && !rejected(exchange); i++) {
        Model *model = entry_for(models, models->settings->models[i].path, models->settings->models[i].name);
        if (!model)
            reject_for_memory(exchange);
        else if (model->state == MODEL_ABSENT)
            load(exchange, models, model, true);
    }
    pthread_mutex_unlock(&models->lock);
}

// Holding

double keep_alive_asked(Exchange *exchange) {
    json_object *asked = any_at(exchange->body, "keep_alive");
    double seconds = NAN;
    const char *text = is_string(asked) ? json_object_get_string(asked) : print_json_checked(asked, 0);
    if (!text)
        reject_for_memory(exchange);
    else if (asked && !duration_parse(text, &seconds))
        reject(exchange, 400, "\"keep_alive\" must be seconds or a duration such as \"5m\"");
    return seconds;
}

static void hold(Exchange *exchange, Models *models, Model *model) {
    if (model->users >= (int64_t)models->settings->max_running + models->settings->max_waiting) {
        reject(exchange, 503, "the queue is full: %d requests are waiting for %s", models->settings->max_waiting,
               model->name);
        return;
    }
    model->users++;
    exchange->model = model;
    while (model->state != MODEL_READY && exchange_is_wanted(exchange)) {
        if (model->state == MODEL_ABSENT)
            load(exchange, models, model, false);
        else
            wait_briefly(models);
    }
}

// On success it returns with the lock held.
static Model *lock_entry(Exchange *exchange) {
    Models *models = exchange->server->models;
    char *path = models_locate(exchange, word_at(exchange, exchange->body, "model"));
    if (!path)
        return NULL;
    pthread_mutex_lock(&models->lock);
    Model *model = entry_for(models, path, exchange->model_name);
    free(path);
    if (!model) {
        pthread_mutex_unlock(&models->lock);
        reject_for_memory(exchange);
    }
    return model;
}

bool models_acquire(Exchange *exchange) {
    Models *models = exchange->server->models;
    double keep_alive = keep_alive_asked(exchange);
    Model *model = exchange->model ? NULL : lock_entry(exchange);
    if (model) {
        hold(exchange, models, model);
        if (!rejected(exchange) && !isnan(keep_alive))
            model->keep_alive = keep_alive;
        pthread_mutex_unlock(&models->lock);
    }
    return !rejected(exchange);
}

int64_t models_most_tokens(const Models *models, const Model *model) {
    uint64_t spare = need_of(model) < models->budget ? models->budget - need_of(model) : 0;
    if (!model->cache_bytes_per_token)
        return model->context;
    return model->least_cache_tokens + (int64_t)(spare / model->cache_bytes_per_token / PAGE_TOKENS * PAGE_TOKENS);
}

bool models_unload_idle(Models *models) {
    pthread_mutex_lock(&models->lock);
    Model *oldest = longest_idle(models);
    if (oldest)
        unload(models, oldest);
    pthread_mutex_unlock(&models->lock);
    return oldest != NULL;
}

static bool unload_if_expired(Models *models, Model *model) {
    bool expired = is_idle(model) && seconds_now() - model->last_used >= model->keep_alive;
    if (expired)
        unload(models, model);
    return expired;
}

void models_release(Exchange *exchange) {
    Models *models = exchange->server->models;
    Model *model = exchange->model;
    if (!model)
        return;
    exchange->model = NULL;
    pthread_mutex_lock(&models->lock);
    model->users--;
    model->last_used = seconds_now();
    unload_if_expired(models, model);
    pthread_mutex_unlock(&models->lock);
}

void models_dismiss(Exchange *exchange) {
    Model *model = lock_entry(exchange);
    if (!model)
        return;
    model->keep_alive = 0;
    unload_if_expired(exchange->server->models, model);
    pthread_mutex_unlock(&exchange->server->models->lock);
}

bool models_unload_expired(Models *models) {
    bool any = false;
    pthread_mutex_lock(&models->lock);
    for (Model *model = models->first; model; model = model->next)
        any |= unload_if_expired(models, model);
    pthread_mutex_unlock(&models->lock);
    return any;
}

double models_next_expiry(Models *models) {
    double next = INFINITY;
    pthread_mutex_lock(&models->lock);
    for (const Model *model = models->first; model; model = model->next)
        next = is_idle(model) ? fmin(next, model->last_used + model->keep_alive) : next;
    pthread_mutex_unlock(&models->lock);
    return next;
}

void models_visit(Models *models, void (*visit)(const Model *model, void *context), void *context) {
    pthread_mutex_lock(&models->lock);
    for (const Model *model = models->first; model; model = model->next)
        if (model->state == MODEL_READY)
            visit(model, context);
    pthread_mutex_unlock(&models->lock);
}

uint64_t models_budget(const Models *models) {
    return models->budget;
}
