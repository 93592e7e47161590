// Running a planned step, and choosing tokens from what it gives.
#include "runtime/batch/batch.h"

#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "private/clock.h"

// While others stream, a step's share of the prompts is sized to take about this long.
static const double CHUNK_SECONDS = 0.15;
enum { LEAST_CHUNK = 32, FIRST_CHUNK = 64, MOST_CHUNK = 256 };

Batch *batch_open(const BatchOptions *options, Error *error) {
    Batch *batch = malloc(sizeof *batch);
    int most = options->max_active;
    if (batch) {
        *batch = (Batch){*options,
                         .budget = SIZE_MAX,
                         .prefixes.limit = options->max_prefixes,
                         .active = calloc(most, sizeof(Choice *)),
                         .turns = calloc(most, sizeof(Turn)),
                         .feeds = calloc(most, 2 * sizeof(Feed)),
                         .drafts = calloc(most, sizeof(Draft *)),
                         .chunk = FIRST_CHUNK};
        if (options->draft_engine)
            batch->drafter =
                drafter_open(options->draft_engine, options->draft_vocabulary_size, most, options->max_prefixes, error);
        if (batch->active && batch->turns && batch->feeds && batch->drafts && flights_open(batch) && !failed(error))
            return batch;
    }
    batch_close(batch);
    fail_memory(error);
    return NULL;
}

void batch_close(Batch *batch) {
    if (!batch)
        return;
    drafter_close(batch->drafter);
    prefixes_free(&batch->prefixes);
    buffer_free(&batch->logits);
    flights_close(&batch->flights);
    free((void *)batch->active);
    free(batch->turns);
    free(batch->feeds);
    free((void *)batch->drafts);
    free(batch);
}

void batch_add(Batch *batch, Reply *reply) {
    Reply **end = &batch->replies;
    while (*end)
        end = &(*end)->next;
    *end = reply;
    reply->next = NULL;
    reply->references++;
}

void batch_publish(Batch *batch) {
    for (Reply **link = &batch->replies, *reply; (reply = *link);) {
        if (reply->has_news)
            reply_publish(reply);
        reply->has_news = false;
        if (reply->unfinished) {
            link = &reply->next;
        } else {
            *link = reply->next;
            reply_release(reply);
        }
    }
}

// The engine

static int vocabulary_size(const Batch *batch) {
    return batch->replies->request.language.vocabulary_size;
}

static bool place_logits(Batch *batch, Error *error) {
    size_t rows = 0, width = vocabulary_size(batch);
    for (int i = 0; i < batch->turn_count; i++)
        rows += batch->feeds[i].wanted;
    buffer_truncate(&batch->logits, 0);
    batch->logits.failed = false;
    float *logits = buffer_extend(&batch->logits, rows * width * sizeof(float));
    for (int i = 0; logits && i < batch->turn_count; logits += batch->feeds[i++].wanted * width)
        batch->feeds[i].logits = logits;
    return logits || fail_memory(error);
}

// A step that serves one reply ends with it, unless that would cost a recurrent model its committed state.
static const atomic_bool *cancel_flag(const Batch *batch) {
    Reply *reply = batch->turns[0].choice->reply;
    for (int i = 0; i < batch->turn_count; i++)
        if (batch->turns[i].choice->reply != reply || (batch->feeds[i].commits && batch->options.sizes.state))
            return NULL;
    return &reply->cancelled;
}

// After a step has failed, each of its parts runs alone and without guesses, so that only the cause fails. Its sequence
// may have fallen back to a checkpoint.
void batch_run_alone(Batch *batch, Turn *turn, Feed *feed) {
    Choice *choice = turn->choice;
    turn->start = sequence_length(choice->sequence);
    *feed = (Feed){choice->sequence, generation_tokens(&choice->generation) + turn->start, turn->end - turn->start,
                   feed->wanted - choice->draft.used, .logits = feed->logits};
    choice->draft.used = 0;
    engine_step(batch->options.engine, feed, 1, &choice->reply->cancelled, &turn->error);
}

static bool compute(Batch *batch) {
    Error error = {0};
    bool placed = place_logits(batch, &error);
    if (placed && engine_start(batch->options.engine, batch->feeds, batch->feed_count, cancel_flag(batch), &error))
        return true;
    for (int i = 0; i < batch->turn_count; i++) {
        if (placed && (batch->feed_count > 1 || batch->turns[i].choice->draft.used))
            batch_run_alone(batch, &batch->turns[i], &batch->feeds[i]);
        else
            batch->turns[i].error = error;
    }
    return false;
}

// Tokens

// A guess is accepted only if it is the token chosen, and then the next row of logits is the right one too.
static void choose_tokens(const void *job, int first, int end, int worker) {
    (void)worker;
    const Batch *batch = job;
    for (int i = first; i < end; i++) {
        Turn *turn = &batch->turns[i];
        const Feed *feed = &batch->feeds[i];
        Generation *generation = &turn->choice->generation;
        Draft *draft = &turn->choice->draft;
        size_t width = vocabulary_size(batch), scored = 0, wanted = feed->wanted;
        while (scored < wanted && generation_is_scoring(generation) && !failed(&turn->error))
            generation_score(generation, feed->logits + scored++ * width, &turn->error);
        for (bool goes_on = scored < wanted && !failed(&turn->error); goes_on;) {
            int row = turn->chosen_count;
            if (!generation_advance(generation, feed->logits + (scored + row) * width, &turn->error))
                break;
            turn->chosen_count += generation->chosen_count > 0; // A reply may have room for none.
            goes_on = !generation->finish && row < draft->used &&
                      generation_tokens(generation)[turn->end + row] == draft->tokens[row];
        }
    }
}

static void commit(Batch *batch, Turn *turn, const Feed *feed) {
    Choice *choice = turn->choice;
    int accepted = (int)larger(0, turn->chosen_count - 1), count = turn->end - turn->start + accepted;
    choice->reply->usage.drafted_tokens += choice->draft.used;
    choice->reply->usage.accepted_tokens += accepted;
    draft_learn(&choice->draft, generation_tokens(&choice->generation) + turn->end, turn->chosen_count);
    // Recurrent state exists only at a step's ends. The next step catches up, which spares a pass over the weights.
    if (count < feed->count && batch->options.sizes.state)
        count = 0;
    if (!feed->commits && !sequence_commit(choice->sequence, count, &turn->error))
        return;
    if (turn->is_prompt && engine_needs_checkpoints(batch->options.engine) && batch_is_marked(batch, choice, turn->end))
        sequence_checkpoint(choice->sequence);
}

static void note_time(Batch *batch, const Turn *turn, double seconds) {
    Reply *reply = turn->choice->reply;
    bool in_prompt = turn->end <= request_length(&reply->request);
    if (reply->timed_step != batch->counters.steps)
        *(in_prompt ? &reply->usage.prompt_seconds : &reply->usage.generate_seconds) += turn->earlier_seconds + seconds;
    reply->timed_step = batch->counters.steps;
    reply->has_news = true;
}

static void settle(Batch *batch, double seconds) {
    for (int i = 0; i < batch->turn_count; i++) {
        Turn *turn = &batch->turns[i];
        note_time(batch, turn, seconds);
        batch->counters.completion_tokens += turn->chosen_count;
        if (failed(&turn->error))
            sequence_rewind(turn->choice->sequence, sequence_length(turn->choice->sequence));
        else
            commit(batch, turn, &batch->feeds[i]);
    }
    // Only now, since a failure ends the other choices of its reply too.
    for (Turn *turn = batch->turns; turn < batch->turns + batch->turn_count; turn++) {
        Choice *choice = turn->choice;
        if (failed(&turn->error) && !choice->reply->cancelled)
            batch_fail(batch, choice->reply, &turn->error);
        else if (choice->generation.finish && !choice->is_retired)
            batch_retire(batch, choice);
    }
}

static void learn_costs(Batch *batch, int size, bool has_prompt, double seconds) {
    if (!has_prompt)
        step_costs_observe(&batch->costs, size, seconds);
    else if (size >= LEAST_CHUNK)
        batch->chunk = (int)fmin(fmax((batch->chunk + CHUNK_SECONDS * size / seconds) / 2, LEAST_CHUNK), MOST_CHUNK);
}

bool batch_step(Batch *batch) {
    double start = seconds_now();
    bool had_work = batch->active_count > 0;
    int size = batch_plan(batch);
    if (!size && !batch->flights.count)
        return had_work;
    double planned = seconds_now();
    bool has_started = size && compute(batch);
    bool has_prompt = size && batch->turns[batch->turn_count - 1].is_prompt;
    flights_exchange(batch, has_started, start);
    if (has_started) {
        learn_costs(batch, size, has_prompt, seconds_now() - planned);
        batch->counters.computed_tokens += size;
    }
    engine_share_out(batch->options.engine, choose_tokens, batch, batch->turn_count);
    double seconds = seconds_now() - start;
    batch->counters.steps++;
    batch->counters.step_seconds += seconds;
    settle(batch, seconds);
    return true;
}
