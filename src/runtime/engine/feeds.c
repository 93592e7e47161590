// Checks a step's feeds, and runs them as steps of the backend.
#include <limits.h>

#include "runtime/engine/state.h"
#include "runtime/ranks/relay.h"
#include "tensor/half.h"

static int feed_position(const Feed *feed) {
    return feed->sequence ? feed->sequence->length : 0;
}

static bool is_whole(const Engine *engine, const Feed *feed) {
    return engine->reads_spans || feed->bidirectional;
}

static bool check_rows(const Engine *engine, const Feed *feed, Error *error) {
    if (feed->inputs ? !engine->input_width : engine->needs_inputs)
        return fail(error, "the model %s rows of floats", feed->inputs ? "does not take" : "needs");
    if (!feed->tokens && (feed->sequence || engine->token_limit != INT_MAX))
        return fail(error, "the model needs tokens");
    if ((feed->bidirectional || (engine->reads_spans && feed->count > MAX_STEP_TOKENS)) &&
        engine->cache.layout.state_bytes)
        return fail(error, "the tokens of a recurrent model cannot see later ones");
    if (feed->padding < 0 || feed->padding >= feed->count)
        return fail(error, "%d of %d tokens cannot be padding", feed->padding, feed->count);
    for (int i = 0; feed->tokens && i < feed->count; i++)
        if ((feed->tokens[i] < 0 && !(engine->gallery && feed->sequence)) || feed->tokens[i] >= engine->token_limit)
            return fail(error, "token %d is outside the vocabulary of %d", feed->tokens[i], engine->token_limit);
    for (int i = 0; feed->types && i < feed->count; i++)
        if (feed->types[i] < 0 || feed->types[i] >= engine->type_limit)
            return fail(error, "token type %d is outside the model's %d", feed->types[i], engine->type_limit);
    return true;
}

static bool all_finite(const float *values, size_t count) {
    uint32_t carries = 0; // Only an exponent of all ones carries into the sign.
    for (size_t i = 0; i < count; i++)
        carries |= (float_bits(values[i]) & 0x7f800000) + 0x00800000;
    return carries >> 31 == 0;
}

static bool check_logits(const Engine *engine, const float *logits, int rows, Error *error) {
    return all_finite(logits, (size_t)rows * engine->output_width) ||
           fail(error, "the model gave logits that are not finite: its weights are damaged, or it overflows");
}

static bool await(Sequence *sequence, Error *error) {
    const Engine *engine = sequence->engine;
    const Awaited awaited = sequence->awaited;
    sequence->awaited.rows = 0;
    if (!awaited.rows || (relay_finish(engine->backend, awaited.steps, error) &&
                          check_logits(engine, awaited.logits, awaited.rows, error)))
        return true;
    sequence_truncate(sequence, (int)smaller(awaited.position, sequence->length));
    return false;
}

bool sequence_await(Sequence *sequence, Error *error) {
    pthread_mutex_lock(&sequence->engine->lock);
    bool done = await(sequence, error);
    pthread_mutex_unlock(&sequence->engine->lock);
    return done;
}

static bool admit(Engine *engine, const Feed *feed, Error *error) {
    Sequence *sequence = feed->sequence;
    if (sequence ? sequence->engine != engine || sequence->in_step : engine->needs_sequence)
        return fail(error, "a step's sequences must be distinct, and of one model");
    if (sequence && !await(sequence, error))
        return false;
    if (feed->count < 1 || feed->wanted < 0 || feed->wanted > feed->count)
        return fail(error, "cannot give logits for %d of %d tokens", feed->wanted, feed->count);
    if (feed->count > engine->context - feed_position(feed))
        return fail(error, "%lld tokens do not fit in the context of %d", (long long)feed_position(feed) + feed->count,
                    engine->context);
    if (!check_rows(engine, feed, error) ||
        !step_reserve(&engine->step, is_whole(engine, feed) ? feed->count : 0, error))
        return false;
    if (!sequence)
        return true;
    sequence->in_step = true;
    sequence->replayable = !feed->inputs && !feed->types && !feed->bidirectional;
    return sequence_add_pending(sequence, feed->tokens, feed->count, error);
}

static bool run_step(Engine *engine, Error *error) {
    Step *step = &engine->step;
    if (!engine->backend->run(engine->backend, step, error))
        return false;
    for (const Span *span = step->spans; !engine->is_spread && span < step->spans + step->span_count; span++)
        if (!check_logits(engine, span->output, span->wanted, error))
            return false;
    step_begin(step, step->cache, step->cancel);
    return true;
}

// As much of the feed, from token `done` on, as a step of `size` tokens still has room for.
static int next_count(const Engine *engine, const Feed *feed, int done, int size) {
    const int *rows = engine->step.row_counts;
    int64_t unwanted = larger(0, feed->count - feed->wanted - done);
    int64_t room = (is_whole(engine, feed) ? MAX_STEP_TOKENS : size) - rows[ROWS_TOKENS];
    bool whole = false;
    int left = feed->count - done;
    if (feed->sequence)
        left = sightings_stretch(&feed->sequence->sightings, feed_position(feed) + done, left, &whole);
    if (whole)
        return rows[ROWS_TOKENS] ? 0 : left;
    int64_t count = smaller(smaller(left, room), unwanted + engine->wanted_limit - rows[ROWS_WANTED]);
    if (is_whole(engine, feed) && count < feed->count)
        return rows[ROWS_TOKENS] ? 0 : feed->count;
    return (int)larger(0, count);
}

static Span next_span(const Engine *engine, const Feed *feed, int done, int size) {
    int count = next_count(engine, feed, done, size), unwanted = (int)larger(0, feed->count - feed->wanted - done);
    Span span = {.tokens = feed->tokens ? feed->tokens + done : NULL,
                 .position = feed_position(feed) + done,
                 .count = count,
                 .wanted = (int)larger(0, count - unwanted),
                 .bidirectional = feed->bidirectional,
                 .inputs = feed->inputs ? feed->inputs + (size_t)done * engine->input_width : NULL,
                 .types = feed->types ? feed->types + done : NULL,
                 .padding = feed->padding,
                 .coordinates = feed->coordinates ? feed->coordinates + done : NULL};
    if (span.wanted)
        span.output = feed->logits + (size_t)(done + unwanted - (feed->count - feed->wanted)) * engine->output_width;
    return span;
}

static bool extend_cache(Engine *engine, const Feed *feed, Span *span, Error *error) {
    History *history = &feed->sequence->history;
    sightings_apply(&feed->sequence->sightings, engine->input_width, span);
    if (feed->commits)
        cache_release_committed(&engine->cache, history);
    return cache_extend(&engine->cache, history, span, error);
}

static bool run_feeds(Engine *engine, const Feed *feeds, int count, Error *error) {
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += feeds[i].count;
    // Steps of equal size, since a short last one would read all the weights for a few tokens.
    int size = (int)divide_up(total, divide_up(total, engine->is_spread ? RELAY_STEP_TOKENS : MAX_STEP_TOKENS));
    for (const Feed *feed = feeds; feed < feeds + count; feed++) {
        for (int done = 0; done < feed->count;) {
            Span span = next_span(engine, feed, done, size);
            if (span.count > 0) {
                if (feed->sequence && !extend_cache(engine, feed, &span, error))
                    return false;
                step_add(&engine->step, span);
                done += span.count - span.ahead;
            }
            if (done < feed->count && !run_step(engine, error))
                return false;
        }
    }
    return run_step(engine, error);
}

// After a failure, what was sent before it must still not write its logits later.
static bool expect_logits(Engine *engine, const Feed *feeds, int count, bool waits, Error *error) {
    const int64_t steps = relay_step_count(engine->backend);
    if (failed(error))
        relay_finish(engine->backend, steps, error);
    for (const Feed *feed = feeds; feed < feeds + count && !failed(error); feed++) {
        feed->sequence->awaited = (Awaited){feed->logits, feed->wanted, feed->sequence->length, steps};
        if (waits)
            await(feed->sequence, error);
    }
    return !failed(error);
}

static bool start(Engine *engine, const Feed *feeds, int count, bool waits, const atomic_bool *cancel, Error *error) {
    if (count < 1)
        return fail(error, "a step needs at least one span");
    bool done = true;
    for (const Feed *feed = feeds; done && engine->gallery && feed < feeds + count; feed++)
        done = !feed->tokens || gallery_encode(engine->gallery, feed->tokens, feed->count, cancel, error);
    pthread_mutex_lock(&engine->lock);
    step_begin(&engine->step, &engine->cache.layout, cancel);
    for (int i = 0; done && i < count; i++)
        done = admit(engine, &feeds[i], error);
    done = done && run_feeds(engine, feeds, count, error);
    if (engine->is_spread)
        done = expect_logits(engine, feeds, count, waits, error);
    for (int i = 0; i < count; i++) {
        Sequence *sequence = feeds[i].sequence;
        if (!sequence || sequence->engine != engine)
            continue;
        sequence->in_step = false;
        if (!done)
            sequence_truncate(sequence, sequence->length);
        else if (feeds[i].commits)
            sequence_truncate(sequence, sequence->length + feeds[i].count);
    }
    pthread_mutex_unlock(&engine->lock);
    return done;
}

bool engine_step(Engine *engine, const Feed *feeds, int count, const atomic_bool *cancel, Error *error) {
    return start(engine, feeds, count, true, cancel, error);
}

bool engine_start(Engine *engine, const Feed *feeds, int count, const atomic_bool *cancel, Error *error) {
    return start(engine, feeds, count, false, cancel, error);
}
