// The state of one reply: given logits, it chooses a token and emits text. It knows nothing of the engine, so whoever
// drives it decides how its tokens are batched, cached or drafted.
#pragma once

#include "runtime/request.h"
#include "runtime/sampler.h"
#include "runtime/text_stream.h"

typedef enum { FINISH_NOT_YET, FINISH_STOP, FINISH_LENGTH, FINISH_CANCELLED, FINISH_ERROR } Finish;

typedef struct {
    Buffer tokens; // int32_t: the prompt's, then those chosen.
    int prompt_count;
    Buffer text;   // What can be shown. The driver may empty it at any time.
    Finish finish; // The driver may set it too, to end the reply.

    Language language;
    Request request;
    Sampler *sampler;
    TextStream stream;
    bool has_spoken;
} Generation;

// What `language` points to must outlive the generation. After a failure there is nothing to close.
bool generation_open(Generation *generation, json_object *request, const Language *language, Error *error);
void generation_close(Generation *generation);

// Adds a token, and any text that it completes. The logits are those of the last of `tokens`.
bool generation_advance(Generation *generation, const float *logits, Error *error);

// For a driver whose sequence holds `cached` of the tokens: gives the lengths, in order, at which it should take a
// checkpoint. Those below `cached` are to be ignored.
void generation_plan_checkpoints(const Generation *generation, int cached, int lengths[BRANCH_POINTS]);

static inline int generation_length(const Generation *generation) {
    return (int)BUFFER_COUNT(&generation->tokens, int32_t);
}

static inline const int32_t *generation_tokens(const Generation *generation) {
    return BUFFER_ITEMS(&generation->tokens, int32_t);
}
