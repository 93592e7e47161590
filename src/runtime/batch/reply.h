// One request while it is answered. A batch computes its choices and publishes their events; a reader, who may be on
// another thread, takes them.
#pragma once

#include <pthread.h>

#include "runtime/batch/draft.h"
#include "runtime/engine/engine.h"

// While a reader is this far behind, its reply is paused.
enum { MAX_UNREAD_BYTES = 256 << 10 };

enum { MAX_MARKS = 1 + BRANCH_POINTS };

typedef struct Reply Reply;

// Where tokenizing starts again. What the generation's tokens from `first` on become, but for the `skipped` that are
// spelled otherwise for lack of what precedes them, follows the `kept` tokens of the earlier spelling.
typedef struct {
    int first, skipped, kept;
} Seam;

// A reply in the tokenizer's spelling.
typedef struct {
    Buffer tokens;      // int32_t, the prompt's included.
    int chosen_count;   // The generation's, when they were made.
    Seam seam;          // Unless `tokens` is empty.
    Sequence *sequence; // NULL while the model has spelled it the same way.
} Respelling;

// Only the batch touches it.
typedef struct Choice {
    Reply *reply;
    Generation generation;
    bool is_active; // It has one of the batch's places.
    bool is_planned, is_retired;
    bool is_in_flight;  // Its logits are on their way through the ranks.
    Sequence *sequence; // While it is active and has no leader.
    // A choice that is computing this one's first `awaited` tokens, or NULL.
    struct Choice *leader;
    int awaited;
    int marks[MAX_MARKS]; // Positions that later requests are likely to resume from.
    Draft draft;
    Sequence *draft_sequence; // In the draft model.
    bool lacks_draft_model;
    Respelling respelling;
} Choice;

typedef struct {
    Finish finish;
    int64_t cached_tokens, completion_tokens, reasoning_tokens, drafted_tokens, accepted_tokens;
    double queue_seconds, prompt_seconds, generate_seconds;
} Usage;

struct Reply {
    atomic_int references;
    atomic_bool cancelled;
    Request request;

    // The batch's.
    Reply *next;
    Choice *choices;
    int unfinished; // Choices.
    bool has_begun, has_news;
    double opened_at;
    int64_t timed_step;
    Usage usage;
    Error error; // The reader's too, once it has ended.

    // Shared.
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Buffer published;
    Usage published_usage;
    bool has_ended;
    atomic_bool is_stalled, awaits_images;
    Reply *next_with_images; // The image queue's.

    // The reader's.
    Buffer taken, summary;
    size_t read_offset;
};

// Takes the request, even if it fails. The caller holds the one reference.
Reply *reply_open(Request *request, Error *error);
void reply_release(Reply *reply);

// For the batch: hands the reader the events so far and, once no choice is unfinished, the end.
void reply_publish(Reply *reply);

typedef enum { READ_NOTHING, READ_EVENT, READ_FAILED } ReadStatus;

// Waits up to this long for an event; -1 for ever. `*unstalled` is set if the batch can now go on with the reply.
ReadStatus reply_read(Reply *reply, inlay_event *event, int milliseconds, bool *unstalled, Error *error);

// Appends the summary of what has been published.
void reply_summarise(Reply *reply, Buffer *out);
