// Chooses one reply's tokens within its request's grammar, if it has one.
#pragma once

#include "runtime/generation/sampler.h"
#include "runtime/input/request.h"
#include "text/tools/parser.h"

// Zeroed, it is ready to use.
typedef struct {
    GrammarMatcher *matcher; // From the first token that the grammar governs.
} Constraint;

// The parser has seen the reply so far.
bool constraint_choose(Constraint *constraint, const Request *request, const ReplyParser *parser, Sampler *sampler,
                       const float *logits, int32_t *token, Error *error);

// Moves past a token that was not the model's choice.
static inline bool constraint_impose(Constraint *constraint, int32_t token, Error *error) {
    return !constraint->matcher || grammar_accept(constraint->matcher, token, error);
}

static inline bool constraint_is_complete(const Constraint *constraint) {
    return constraint->matcher && grammar_must_end(constraint->matcher);
}

void constraint_free(Constraint *constraint);
