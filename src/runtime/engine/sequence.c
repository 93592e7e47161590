#include <stdlib.h>

#include "runtime/engine/state.h"

Sequence *sequence_open(Engine *engine, Error *error) {
    Sequence *sequence = calloc(1, sizeof *sequence);
    if (sequence)
        sequence->engine = engine;
    else
        fail_memory(error);
    return sequence;
}

static bool append_tokens(Sequence *sequence, const int32_t *tokens, int count, Error *error) {
    if (count == 0 || buffer_append(&sequence->tokens, tokens, count * sizeof *tokens))
        return true;
    sequence->tokens.failed = false;
    return fail_memory(error);
}

Sequence *sequence_fork(Sequence *sequence, Error *error) {
    Engine *engine = sequence->engine;
    Sequence *fork = sequence_open(engine, error);
    if (!fork)
        return NULL;
    pthread_mutex_lock(&engine->lock);
    fork->length = sequence->length;
    bool copied = append_tokens(fork, sequence_tokens(sequence), fork->length, error) &&
                  sightings_copy(&sequence->sightings, fork->length, &fork->sightings, error) &&
                  cache_share(&engine->cache, &sequence->history, &fork->history, error);
    pthread_mutex_unlock(&engine->lock);
    if (copied)
        return fork;
    sequence_close(fork);
    return NULL;
}

void sequence_close(Sequence *sequence) {
    if (!sequence)
        return;
    sequence_await(sequence, &(Error){0});
    sequence_rewind(sequence, 0);
    buffer_free(&sequence->history.pages);
    buffer_free(&sequence->sightings.items);
    buffer_free(&sequence->tokens);
    free(sequence);
}

int sequence_length(const Sequence *sequence) {
    return sequence->length;
}

const int32_t *sequence_tokens(const Sequence *sequence) {
    return BUFFER_ITEMS(&sequence->tokens, int32_t);
}

bool sequence_add_pending(Sequence *sequence, const int32_t *tokens, int count, Error *error) {
    sequence_truncate(sequence, sequence->length);
    return sightings_add(&sequence->sightings, sequence->engine->gallery, tokens, sequence->length, count, error) &&
           append_tokens(sequence, tokens, count, error);
}

void sequence_truncate(Sequence *sequence, int length) {
    sequence->length = cache_settle(&sequence->engine->cache, &sequence->history, length);
    buffer_truncate(&sequence->tokens, sequence->length * sizeof(int32_t));
    sightings_truncate(&sequence->sightings, sequence->length);
}

bool sequence_commit(Sequence *sequence, int count, Error *error) {
    int pending = (int)BUFFER_COUNT(&sequence->tokens, int32_t) - sequence->length;
    if (count < 0 || count > pending)
        return fail(error, "cannot commit %d tokens: %d are pending", count, pending);
    if (count > 0 && count < pending && !sequence->replayable && engine_needs_checkpoints(sequence->engine))
        return fail(error, "cannot commit %d of %d tokens that were given as more than ids", count, pending);
    // Truncating may forget some of them.
    int32_t *tokens = malloc((count + 1) * sizeof *tokens);
    if (!tokens)
        return fail_memory(error);
    int start = sequence->length;
    if (count)
        memcpy(tokens, sequence_tokens(sequence) + start, count * sizeof *tokens);
    pthread_mutex_lock(&sequence->engine->lock);
    sequence_truncate(sequence, start + count);
    pthread_mutex_unlock(&sequence->engine->lock);
    int kept = sequence->length - start;
    Feed feed = {sequence, tokens + kept, .count = count - kept, .commits = true};
    bool done = kept == count || engine_step(sequence->engine, &feed, 1, NULL, error);
    free(tokens);
    return done;
}

void sequence_checkpoint(Sequence *sequence) {
    pthread_mutex_lock(&sequence->engine->lock);
    sequence_truncate(sequence, sequence->length);
    cache_checkpoint(&sequence->engine->cache, &sequence->history);
    pthread_mutex_unlock(&sequence->engine->lock);
}

int sequence_rewind(Sequence *sequence, int position) {
    pthread_mutex_lock(&sequence->engine->lock);
    sequence_truncate(sequence, (int)larger(0, smaller(position, sequence->length)));
    pthread_mutex_unlock(&sequence->engine->lock);
    return sequence->length;
}

int sequence_resumable(Sequence *sequence, int position) {
    pthread_mutex_lock(&sequence->engine->lock);
    position = cache_resumable(&sequence->engine->cache, &sequence->history, (int)smaller(position, sequence->length));
    pthread_mutex_unlock(&sequence->engine->lock);
    return position;
}

size_t sequence_growth(Sequence *sequence, int count) {
    pthread_mutex_lock(&sequence->engine->lock);
    size_t bytes = cache_growth(&sequence->engine->cache, &sequence->history, count);
    pthread_mutex_unlock(&sequence->engine->lock);
    return bytes;
}

bool sequence_needs_checkpoints(const Sequence *sequence) {
    return engine_needs_checkpoints(sequence->engine);
}
