// The state of one choice of a reply: given logits, it chooses a token and emits events. It knows nothing of the
// engine, so whoever drives it decides how its tokens are batched, cached or drafted.
#pragma once

#include "runtime/generation/constraint.h"
#include "runtime/generation/events.h"
#include "runtime/generation/sampler.h"
#include "runtime/generation/text_stream.h"
#include "runtime/input/request.h"

typedef enum { FINISH_NOT_YET, FINISH_STOP, FINISH_LENGTH, FINISH_TOOL_CALLS, FINISH_CANCELLED, FINISH_ERROR } Finish;

// Zeroed but for its request, which must outlive it, and its index, it is ready to start, end or close.
typedef struct {
    const Request *request;
    int index; // Among the request's choices.

    Buffer tokens; // int32_t: the prompt's, then those chosen.
    int chosen_count, reasoning_count;
    int scored_count; // Of the prompt's tokens after the first, if the request wants their log probabilities.
    int closing_left; // Of the request's closing tokens, once they have begun.
    Buffer events;    // The driver may empty it at any time.
    Finish finish;

    Sampler *sampler;
    Constraint constraint;
    TextStream stream;
    ReplyParser parser;
    Buffer shown;         // What the stream last let out.
    Buffer held_logprobs; // Events for text that the stream holds back. Their `call` says where that text begins.
    bool has_spoken;
} Generation;

// Does nothing the second time.
bool generation_start(Generation *generation, Error *error);
// Frees its memory, and leaves its count and its finish.
void generation_close(Generation *generation);

// Adds the event of the prompt's next token, from the logits at generation_first_wanted.
bool generation_score(Generation *generation, const float *logits, Error *error);

// Adds a token, and any events that it completes. The logits are those of the last of `tokens`.
bool generation_advance(Generation *generation, const float *logits, Error *error);

// Ends it from outside, unless it has ended.
void generation_end(Generation *generation, Finish finish);

const char *finish_as_json(Finish finish);

static inline int generation_length(const Generation *generation) {
    return (int)BUFFER_COUNT(&generation->tokens, int32_t);
}

static inline const int32_t *generation_tokens(const Generation *generation) {
    return BUFFER_ITEMS(&generation->tokens, int32_t);
}

static inline bool generation_is_scoring(const Generation *generation) {
    return generation->request->prompt_logprobs && generation->scored_count < request_length(generation->request) - 1;
}

// The position of the first token whose logits it still needs.
static inline int generation_first_wanted(const Generation *generation) {
    return generation_is_scoring(generation) ? generation->scored_count : generation_length(generation) - 1;
}

// How many more tokens it may choose.
static inline int generation_room(const Generation *generation) {
    return generation->request->max_tokens - generation->chosen_count;
}
