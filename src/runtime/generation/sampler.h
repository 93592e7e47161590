// Chooses tokens from logits. The steps come in transformers' order: bias, penalties, temperature, top-k, top-p, min-p.
#pragma once

#include "runtime/input/sampling.h"

typedef struct Sampler Sampler;

Sampler *sampler_open(const Sampling *sampling, int64_t seed, int vocabulary_size, Error *error);
void sampler_close(Sampler *sampler);

// The tokens given to these two lie in the vocabulary. A bias of -INFINITY forbids its token.
void sampler_add_bias(Sampler *sampler, TokenBias bias);
// Tells it the sequence's next token, from the prompt or the reply.
void sampler_observe(Sampler *sampler, int32_t token, bool generated);

// Keeps the next choice to the tokens whose bits are set, and to any that are then permitted one by one.
void sampler_restrict(Sampler *sampler, const uint64_t *mask);
void sampler_permit(Sampler *sampler, int32_t token);

// The token to follow those observed, or -1 if none is possible. The draw depends on the seed and their number alone.
int32_t sampler_choose(Sampler *sampler, const float *logits);

// Whatever the settings: finds the `count` highest logits' tokens, highest first, and returns what to subtract from a
// logit to make it a log probability. It forgets the latest choice.
double sampler_rank(Sampler *sampler, const float *logits, int32_t *top, int count);

// The chance that the latest choice gave this token, for tests to compare with other samplers.
double sampler_probability(const Sampler *sampler, int32_t token);
