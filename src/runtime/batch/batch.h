// Continuous batching: any number of replies, computed a step at a time by whichever one thread drives it. A scheduler
// does that on a thread of its own, and a session on its caller's.
#pragma once

#include "runtime/batch/drafter.h"
#include "runtime/batch/prefixes.h"
#include "runtime/batch/reply.h"

typedef struct {
    int64_t cancelled, failed;
    int64_t prompt_tokens, cached_tokens, completion_tokens, drafted_tokens, accepted_tokens;
    int64_t computed_tokens, steps, evictions, pauses;
    double step_seconds;
} Counters;

typedef struct {
    Engine *engine, *draft_engine; // The second may be NULL.
    CacheSizes sizes;
    int draft_vocabulary_size;
    int max_active, max_prefixes;
} BatchOptions;

// One choice's part in a step.
typedef struct {
    Choice *choice;
    int start, end; // Of the generation's tokens, which the draft's follow.
    bool is_prompt; // As opposed to the few tokens that a stream lacks.
    int32_t tokens[1 + MAX_DRAFT];
    int chosen_count;
    double earlier_seconds; // In flight, before the step in which it lands.
    Error error;
} Turn;

typedef struct Flight Flight;

// Turns whose logits are on their way through the ranks.
typedef struct {
    int depth;     // The most steps that are under way at once: 1 in one process.
    Flight *items; // The oldest first.
    int count;
    Buffer *logits; // Of each of the last `depth` steps.
} Flights;

typedef struct {
    BatchOptions options;
    size_t budget; // The driver may change it between steps.
    Counters counters;
    Prefixes prefixes;
    Drafter *drafter; // May be NULL.

    Reply *replies;  // In order of arrival.
    Choice **active; // In order of admission.
    int active_count;
    int most_active; // Since it last stocked up.

    Turn *turns;
    Feed *feeds; // The turns', and then those that respell replies.
    Draft **drafts;
    int turn_count, feed_count;
    Buffer logits;
    Flights flights;
    StepCosts costs;
    int chunk; // Prompt tokens that a step may have while others stream.
} Batch;

Batch *batch_open(const BatchOptions *options, Error *error);
void batch_close(Batch *batch); // It has no replies. May be NULL.

// Keeps a reference to the reply until it has published its end.
void batch_add(Batch *batch, Reply *reply);

// Ends what was cancelled, pauses what is not being read, and starts what there is room for.
void batch_admit(Batch *batch);

// Runs one step of what is active, and is false if nothing is. Failures end the replies that caused them.
bool batch_step(Batch *batch);

// Lets readers see what has happened since the last call.
void batch_publish(Batch *batch);

// Does a little of what will make likely follow-ups quicker, and is false if there is nothing to do.
bool batch_anticipate(Batch *batch, const atomic_bool *interrupt);

// Readies one more page for as many requests as lately ran together, and is false if there are enough.
bool batch_stock_up(Batch *batch);

size_t batch_cache_bytes(const Batch *batch);

// What the batch's own files share.

// Evicts idle prefixes until the cache can grow by this much. False if that is not enough.
bool batch_make_room(Batch *batch, size_t bytes);

// Takes a choice's place away, and leaves its sequence among the idle prefixes.
void batch_set_aside(Batch *batch, Choice *choice);

// For a choice whose generation has ended.
void batch_retire(Batch *batch, Choice *choice);
void batch_fail(Batch *batch, Reply *reply, const Error *error);

// Fills the turns and the feeds. Returns the step's number of tokens, or 0.
int batch_plan(Batch *batch);

// Computes a turn again, alone and without guesses.
void batch_run_alone(Batch *batch, Turn *turn, Feed *feed);

bool flights_open(Batch *batch); // False if memory runs out.
void flights_close(Flights *flights);

// Takes the turns that want logits out of a step that has started, and puts in earlier ones whose logits are there.
void flights_exchange(Batch *batch, bool has_started, double began_at);

// Drops the choice's turn, if it is in flight.
void flights_cancel(Flights *flights, Choice *choice);

// Whether a later request, or a waiting one, is likely to resume from this position of the choice's sequence.
bool batch_is_marked(const Batch *batch, const Choice *choice, int position);

// Adds feeds that compute the turns' replies as a follow-up will spell them, if the step has room to spare.
void add_respellings(Batch *batch);
void drop_respelling(Choice *choice);

// Moves to the idle prefixes whichever of the choice's sequences will serve the next request best.
void keep_for_follow_up(Batch *batch, Choice *choice);

static inline int choice_backlog(const Choice *choice) {
    return generation_length(&choice->generation) - sequence_length(choice->sequence);
}
