// The grammar that holds a reply to its plan: thinking, and then forced or strict calls, or an answer in a schema.
#pragma once

#include "text/grammar/grammar.h"
#include "text/tools/plan.h"

// A reply with strict tools need not call one, which a grammar alone cannot always say.
typedef enum {
    REACH_WHOLE,      // The grammar is the whole reply.
    REACH_FREE_END,   // The reply may also end anywhere outside a call.
    REACH_FROM_BRACE, // The grammar is a call, and applies only if the answer begins with a brace.
} GrammarReach;

typedef struct {
    Grammar *grammar; // NULL if the reply is free.
    GrammarReach reach;
} ReplyGrammar;

// The plan is that of `request`, and rendered unless its prompt is raw. The caller closes the grammar, even on failure.
bool reply_grammar_build(ReplyGrammar *built, const ReplyPlan *plan, json_object *request, const Tokenizer *tokenizer,
                         Error *error);
