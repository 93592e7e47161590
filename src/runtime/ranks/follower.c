#include "runtime/ranks/follower.h"

#include <stdio.h>
#include <stdlib.h>

#include "runtime/ranks/division.h"
#include "runtime/ranks/identity.h"
#include "runtime/ranks/mirror.h"
#include "runtime/ranks/parcel.h"
#include "runtime/ranks/stage.h"

typedef struct {
    Team *team;
    const Source *source;
    const Graph *graph;
    const EngineOptions *options;
    Stage stage;
    Mirror mirror;
} Follower;

static bool identify(const Follower *follower, Error *error) {
    Identity identity;
    return identity_find(&identity, follower->source, follower->graph, follower->options->context, error) &&
           courier_send_copy(follower->team->courier, 0, TAG_IDENTITY, &identity, sizeof identity, error);
}

static bool load(Follower *follower, const Message *message, Error *error) {
    Portion own;
    memcpy(&own, message->bytes, sizeof own);
    if (!stage_open(&follower->stage, follower->graph, own.cuts[0], own.cuts[1], own.budget, follower->options,
                    error) ||
        !mirror_open(&follower->mirror, follower->graph, &follower->stage.layout, follower->stage.backend->pool, error))
        return false;
    char backend[MAX_RANK_NAME] = "";
    snprintf(backend, sizeof backend, "%s", follower->stage.backend->name);
    return courier_send_copy(follower->team->courier, 0, TAG_READY, backend, sizeof backend, error);
}

static Message *room_for_wanted(const Parcel *parcel, int width, Error *error) {
    size_t rows = 0;
    for (int i = 0; i < parcel->sizes->span_count; i++)
        rows += parcel->spans[i].wanted;
    return message_new(rows * width * sizeof(float), error);
}

static void add_spans(Stage *stage, Parcel parcel, const Span *cached, bool is_last, float *rows) {
    for (int i = 0; i < parcel.sizes->span_count; i++) {
        Span span = parcel_take_span(&parcel, stage->input_width);
        span.pages = cached[i].pages;
        span.state = cached[i].state;
        span.next_state = cached[i].next_state;
        if (is_last) {
            span.output = rows;
            step_add(&stage->step, span);
            rows += (size_t)span.wanted * stage->output_width;
        } else {
            rows = stage_add_whole(stage, span, rows);
        }
    }
}

static bool pass_on(Follower *follower, Message *message, Error *error) {
    Stage *stage = &follower->stage;
    const Parcel parcel = parcel_in(message);
    const ParcelSizes *sizes = parcel.sizes;
    const int next_rank = (follower->team->rank + 1) % follower->team->count;
    const Span *cached =
        mirror_replay(&follower->mirror, parcel.changes, sizes->change_count, sizes->span_count, error);
    if (!cached || !stage_begin(stage, sizes->token_count, NULL, error))
        return false;
    Message *next = next_rank ? parcel_forward(message, stage->output_width, error)
                              : room_for_wanted(&parcel, stage->output_width, error);
    if (!next)
        return false;
    add_spans(stage, parcel, cached, !next_rank, next_rank ? parcel_in(next).rows : (void *)next->bytes);
    if (!stage_run(stage, error)) {
        free(next);
        return false;
    }
    courier_send(follower->team->courier, next_rank, next_rank ? TAG_STEP : TAG_ROWS, next);
    return true;
}

static bool obey(Follower *follower, Message *message, Error *error) {
    switch (message->envelope.tag) {
    case TAG_QUESTION:
        return identify(follower, error);
    case TAG_PORTION:
        return load(follower, message, error);
    case TAG_STEP:
        return pass_on(follower, message, error);
    case TAG_UNLOAD:
        return true;
    default:
        follower->team->is_dismissed = true;
        return true;
    }
}

bool follow(Team *team, const Source *source, const Graph *graph, const EngineOptions *options, Error *error) {
    Follower *follower = calloc(1, sizeof *follower);
    if (!follower)
        return fail_memory(error);
    follower->team = team;
    follower->source = source;
    follower->graph = graph;
    follower->options = options;
    bool obeyed = true;
    for (bool is_over = team->is_dismissed; obeyed && !is_over;) {
        Message *message = courier_receive(team->courier, error);
        obeyed = message && obey(follower, message, error);
        is_over = team->is_dismissed || (obeyed && message->envelope.tag == TAG_UNLOAD);
        free(message);
    }
    mirror_close(&follower->mirror);
    stage_close(&follower->stage);
    free(follower);
    return obeyed;
}
