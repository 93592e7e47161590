#include "runtime/ranks/relay.h"

#include <stdlib.h>

#include "graph/stages.h"
#include "runtime/ranks/division.h"
#include "runtime/ranks/identity.h"
#include "runtime/ranks/parcel.h"
#include "runtime/ranks/stage.h"

// Steps under way for each rank: one that it computes, and one that is ready for it.
enum { STEPS_A_RANK = 2 };

typedef struct {
    Backend backend;
    Team *team;
    Portion *portions;
    Cache *cache;
    Buffer changes;       // The cache's, since the last step that was sent.
    Stage layers, output; // The model's two ends.
    int64_t sent, finished;
    Error error;
    Buffer awaited[]; // For each step under way, the Spans of the output stage.
} Relay;

static int window(const Team *team) {
    return STEPS_A_RANK * team->count;
}

static bool check(const Relay *relay, Error *error) {
    return !failed(&relay->error) || fail(error, "%s", relay->error.message);
}

// Steps

static bool finish_next(Relay *relay, Error *error) {
    const Buffer *awaited = &relay->awaited[relay->finished++ % window(relay->team)];
    const Span *spans = BUFFER_ITEMS(awaited, Span);
    Stage *stage = &relay->output;
    size_t count = BUFFER_COUNT(awaited, Span), rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += spans[i].count;
    Message *message = courier_expect(relay->team->courier, TAG_ROWS, rows * stage->input_width * sizeof(float), error);
    bool done = message && stage_begin(stage, (int)rows, NULL, error);
    for (size_t i = 0; done && i < count; i++) {
        Span span = spans[i];
        span.inputs =
            (float *)(void *)message->bytes + (size_t)stage->step.row_counts[ROWS_TOKENS] * stage->input_width;
        step_add(&stage->step, span);
    }
    done = done && (!count || stage_run(stage, error));
    free(message);
    return done;
}

bool relay_finish(Backend *backend, int64_t count, Error *error) {
    Relay *relay = (Relay *)backend;
    while (relay->finished < count && !failed(&relay->error))
        finish_next(relay, &relay->error);
    return check(relay, error);
}

static bool note_wanted(Relay *relay, const Step *step, Error *error) {
    Buffer *awaited = &relay->awaited[relay->sent % window(relay->team)];
    buffer_truncate(awaited, 0);
    awaited->failed = false;
    for (const Span *span = step->spans; span < step->spans + step->span_count; span++) {
        if (span->image_keys)
            return fail(error, "a model that sees images by cross-attention cannot take them across several ranks");
        Span rows = {.count = span->wanted, .wanted = span->wanted, .output = span->output};
        if (span->wanted && !buffer_append(awaited, &rows, sizeof rows))
            return fail_memory(error);
    }
    return true;
}

static bool run_layers(Stage *stage, const Step *step, float *rows, Error *error) {
    if (!stage_begin(stage, step->row_counts[ROWS_TOKENS], step->cancel, error))
        return false;
    for (int i = 0; i < step->span_count; i++)
        rows = stage_add_whole(stage, step->spans[i], rows);
    return stage_run(stage, error);
}

static bool run(Backend *backend, const Step *step, Error *error) {
    Relay *relay = (Relay *)backend;
    if (relay->changes.failed)
        fail_memory(&relay->error); // The other ranks' caches can no longer follow this one.
    courier_check(relay->team->courier, &relay->error);
    if (!relay_finish(backend, relay->sent + 1 - window(relay->team), error) || !note_wanted(relay, step, error))
        return false;
    Message *message = parcel_pack(step, &relay->changes, relay->layers.output_width, error);
    if (!message || !run_layers(&relay->layers, step, parcel_in(message).rows, error)) {
        free(message);
        return false;
    }
    courier_send(relay->team->courier, 1, TAG_STEP, message);
    buffer_truncate(&relay->changes, 0);
    relay->sent++;
    return true;
}

int relay_rank_count(const Backend *backend) {
    return ((const Relay *)backend)->team->count;
}

int64_t relay_step_count(const Backend *backend) {
    return ((const Relay *)backend)->sent;
}

size_t relay_cache_limit(const Backend *backend) {
    const Relay *relay = (const Relay *)backend;
    return division_cache_limit(relay->team, relay->portions, &relay->cache->layout);
}

void relay_describe(const Backend *backend, Buffer *out) {
    const Relay *relay = (const Relay *)backend;
    buffer_print(out, ",\"ranks\":");
    division_describe(relay->team, relay->portions, out);
}

// Opening

static bool compare_models(Team *team, const Graph *graph, const EngineOptions *options, Error *error) {
    Identity *identities = calloc(team->count, sizeof *identities);
    if (!identities)
        return fail_memory(error);
    if (team_tell_all(team, TAG_QUESTION, error)) {
        identity_find(&identities[0], options->spread->source, graph, options->context, error);
        team_gather(team, TAG_IDENTITY, identities, sizeof *identities, error);
    }
    for (int rank = 1; rank < team->count && !failed(error); rank++) {
        const char *host = team->members[rank].host;
        if (identities[rank].files != identities[0].files)
            error_set(error, "rank %d on %s has a different model file than rank 0", rank, host);
        else if (identities[rank].settings != identities[0].settings)
            error_set(error, "rank %d on %s has different options for the model than rank 0", rank, host);
    }
    free(identities);
    return !failed(error);
}

// Instruction sets round differently, and a mixture would give the bytes of neither.
static void compare_backends(const Relay *relay, char (*names)[MAX_RANK_NAME], Error *error) {
    for (int rank = 1; rank < relay->team->count && !failed(error); rank++)
        if (strncmp(names[rank], relay->layers.backend->name, MAX_RANK_NAME - 1) != 0)
            error_set(error, "rank %d on %s computes with %s, but rank 0 with %s: name a backend that all ranks have",
                      rank, relay->team->members[rank].host, names[rank], relay->layers.backend->name);
}

// Every stream's token reads the output matrix, so that has the first claim on the budget.
static bool open_ends(Relay *relay, const Graph *graph, const EngineOptions *options, Error *error) {
    const Portion *own = relay->portions;
    const Value last = own[relay->team->count - 1].cuts[1];
    size_t output = stage_weight_bytes(graph, last, graph_size(graph));
    size_t rest = own->budget ? larger(1, (int64_t)own->budget - (int64_t)output) : 0;
    return stage_open(&relay->layers, graph, NO_VALUE, own->cuts[1], rest, options, error) &&
           stage_open(&relay->output, graph, last, graph_size(graph), own->budget, options, error);
}

static bool load(Relay *relay, const Graph *graph, const EngineOptions *options, Error *error) {
    Team *team = relay->team;
    const Portion *portions = relay->portions;
    char(*names)[MAX_RANK_NAME] = calloc(team->count, MAX_RANK_NAME);
    bool asked = names || fail_memory(error);
    for (int rank = 1; asked && rank < team->count; rank++)
        asked = courier_send_copy(team->courier, rank, TAG_PORTION, &portions[rank], sizeof(Portion), error);
    bool opened = asked && open_ends(relay, graph, options, error);
    if (asked && team_gather(team, TAG_READY, names, MAX_RANK_NAME, error))
        compare_backends(relay, names, error);
    free(names);
    return opened && !failed(error);
}

static void close_relay(Backend *backend) {
    Relay *relay = (Relay *)backend;
    if (relay_finish(backend, relay->sent, &(Error){0}))
        team_tell_all(relay->team, TAG_UNLOAD, &(Error){0});
    relay->team->taken = failed(&relay->error);
    if (relay->cache)
        relay->cache->changes = NULL;
    stage_close(&relay->layers);
    stage_close(&relay->output);
    for (int i = 0; i < window(relay->team); i++)
        buffer_free(&relay->awaited[i]);
    buffer_free(&relay->changes);
    free(relay->portions);
    free(relay);
}

Backend *relay_open(const Graph *graph, const EngineOptions *options, Error *error) {
    Team *team = options->spread->team;
    Relay *relay = calloc(1, sizeof *relay + window(team) * sizeof(Buffer));
    if (!relay || atomic_exchange(&team->taken, true)) {
        error_set(error, relay ? "the ranks already hold a model" : "out of memory");
        free(relay);
        return NULL;
    }
    relay->team = team;
    if (!compare_models(team, graph, options, error) ||
        !(relay->portions = division_make(team, graph, options->spread->layer_count, error)) ||
        !load(relay, graph, options, error)) {
        close_relay(&relay->backend);
        return NULL;
    }
    const Backend *own = relay->output.backend;
    relay->backend = (Backend){own->name, own->thread_count, run, .close = close_relay, .pool = own->pool};
    return &relay->backend;
}

void relay_adopt_cache(Backend *backend, Cache *cache) {
    Relay *relay = (Relay *)backend;
    relay->cache = cache;
    cache_narrow(cache, &relay->layers.layout);
    cache->changes = &relay->changes;
}
