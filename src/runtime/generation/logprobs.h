// What a reply says about the likelihood of one of its tokens.
#pragma once

#include "runtime/generation/sampler.h"
#include "runtime/input/request.h"

// Appends the JSON of a LOGPROBS event. `first` is as in tokenizer_bytes. A prompt's first token has NULL `logits`.
void logprobs_describe(Sampler *sampler, const Request *request, const float *logits, int32_t token, bool first,
                       Buffer *out);
