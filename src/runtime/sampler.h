// Chooses tokens from logits. The steps come in transformers' order: bias, penalties, temperature, top-k, top-p, min-p.
#pragma once

#include "runtime/sampling.h"

typedef struct Sampler Sampler;

Sampler *sampler_open(const Sampling *sampling, int64_t seed, int vocabulary_size, Error *error);
void sampler_close(Sampler *sampler);

// The tokens given to these two lie in the vocabulary. A bias of -INFINITY forbids its token.
void sampler_add_bias(Sampler *sampler, TokenBias bias);
// Tells it the sequence's next token, from the prompt or the reply.
void sampler_observe(Sampler *sampler, int32_t token, bool generated);

// The token to follow those observed, or -1 if none is possible. The draw depends on the seed and their number alone.
int32_t sampler_choose(Sampler *sampler, const float *logits);

// The chance that the latest choice gave this token.
double sampler_probability(const Sampler *sampler, int32_t token);
