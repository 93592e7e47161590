#include "runtime/generation/constraint.h"

static bool begins_call(const Request *request, const ReplyParser *parser, int32_t token) {
    Text text = text_trim(tokenizer_bytes(request->language.tokenizer, token, false));
    bool is_leading = parser->state == PARSE_OPENING || parser->state == PARSE_LEADING;
    return parser->state == PARSE_CALL || (is_leading && text_starts_with(text, text_of("{")));
}

static bool choose_within(GrammarMatcher *matcher, const Request *request, const ReplyParser *parser, Sampler *sampler,
                          const float *logits, int32_t *token, Error *error) {
    const uint64_t *mask = grammar_mask(matcher, error);
    if (!mask)
        return false;
    sampler_restrict(sampler, mask);
    bool may_end = !request->ignore_eos && (grammar_may_end(matcher) ||
                                            (request->grammar.reach == REACH_FREE_END && parser->state != PARSE_CALL));
    for (size_t i = 0; may_end && i < BUFFER_COUNT(&request->end_tokens, int32_t); i++)
        sampler_permit(sampler, BUFFER_ITEMS(&request->end_tokens, int32_t)[i]);
    if ((*token = sampler_choose(sampler, logits)) < 0)
        return fail(error, "no token that the format allows has a finite score");
    return !mask_has(mask, *token) || grammar_accept(matcher, *token, error);
}

bool constraint_choose(Constraint *constraint, const Request *request, const ReplyParser *parser, Sampler *sampler,
                       const float *logits, int32_t *token, Error *error) {
    const ReplyGrammar *grammar = &request->grammar;
    if (!constraint->matcher && (!grammar->grammar || grammar->reach == REACH_FROM_BRACE)) {
        if ((*token = sampler_choose(sampler, logits)) < 0)
            return fail(error, "no token has a finite score");
        if (!grammar->grammar || !begins_call(request, parser, *token))
            return true;
    }
    if (!constraint->matcher)
        constraint->matcher = grammar_matcher_open(grammar->grammar, request->language.token_index, error);
    return constraint->matcher && choose_within(constraint->matcher, request, parser, sampler, logits, token, error);
}

void constraint_free(Constraint *constraint) {
    grammar_matcher_close(constraint->matcher);
    constraint->matcher = NULL;
}
