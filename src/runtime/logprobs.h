// What a reply says about the likelihood of one of its tokens.
#pragma once

#include "runtime/request.h"
#include "runtime/sampler.h"

// Appends the JSON of a LOGPROBS event. `first` is as in tokenizer_bytes. A prompt's first token has NULL `logits`.
void logprobs_describe(Sampler *sampler, const Request *request, const float *logits, int32_t token, bool first,
                       Buffer *out);
