// Constrained decoding: a grammar says what a reply may be, and a matcher says which tokens keep a reply inside it.
// What a matcher allows can always be completed, and is valid UTF-8 once it may end.
#pragma once

#include "files/json.h"
#include "text/tokenizer/tokenizer.h"

// A vocabulary, sorted for masks. Build one for each model, on first use; any number of threads may then share it.
typedef struct TokenIndex TokenIndex;

// Masks will cover `size` ids, the model's count of logits. The tokenizer must outlive the index.
TokenIndex *token_index_open(const Tokenizer *tokenizer, int32_t size, Error *error);
void token_index_close(TokenIndex *index);

typedef struct Grammar Grammar;

// A part of one grammar, which may be used in it any number of times. After a failure builders do nothing, and
// grammar_finish reports the first one. They copy what they are given.
typedef int32_t Rule;

enum { GRAMMAR_UNBOUNDED = INT32_MAX };

// The tokenizer must outlive the grammar.
Grammar *grammar_open(const Tokenizer *tokenizer, Error *error);
void grammar_close(Grammar *grammar);

// Exactly this text, in any tokens but control tokens.
Rule grammar_text(Grammar *grammar, Text text);
// Exactly this token. Control tokens and tokens that end a reply are allowed only where a grammar names them.
Rule grammar_token(Grammar *grammar, int32_t id);
// The control token that is spelled so if there is one, and otherwise the text.
Rule grammar_marker(Grammar *grammar, Text spelling);
// Free text up to and including the first `delimiter`, which is a marker. With an empty one, just any text.
Rule grammar_until(Grammar *grammar, Text delimiter);
// Nothing, a space, or one or two line breaks and a bounded indent.
Rule grammar_space(Grammar *grammar);

Rule grammar_sequence(Grammar *grammar, const Rule *rules, size_t count);
Rule grammar_choice(Grammar *grammar, const Rule *rules, size_t count);
// Unless `most` is 1, the rule must not match the empty text.
Rule grammar_repeat(Grammar *grammar, Rule rule, int32_t least, int32_t most);

#define GRAMMAR_RULES(...) (const Rule[]){__VA_ARGS__}, sizeof((const Rule[]){__VA_ARGS__}) / sizeof(Rule)
#define GRAMMAR_SEQUENCE(grammar, ...) grammar_sequence(grammar, GRAMMAR_RULES(__VA_ARGS__))
#define GRAMMAR_CHOICE(grammar, ...) grammar_choice(grammar, GRAMMAR_RULES(__VA_ARGS__))

// How a schema's values are written. Zeroed, it means JSON.
typedef struct {
    bool is_object; // Of the values that the schema allows, only objects: a tool's arguments.
    // Gemma: strings stand unescaped between two of this marker, keys are bare, and there is no white space.
    Text quote;
    // Qwen's XML: the value is an object without braces or commas, and each member is `before_key`, the bare key,
    // `after_key`, the value and `after_value`. A value that is a string is bare; any other is JSON.
    Text before_key, after_key, after_value;
} SchemaStyle;

// One value that satisfies the schema, with no space around it. docs/schemas.md lists the keywords and the limits.
Rule grammar_schema(Grammar *grammar, json_object *schema, SchemaStyle style);
Rule grammar_any_object(Grammar *grammar);

// Whether a builder has failed, and a way to say where: it puts "scope: " in front of that failure's message.
bool grammar_failed(const Grammar *grammar);
void grammar_add_scope(Grammar *grammar, Text scope);

// Makes `root` the whole reply. The grammar no longer changes, and any number of matchers and threads may share it.
bool grammar_finish(Grammar *grammar, Rule root, Error *error);

// One reply's place in a grammar, for one thread at a time. The grammar and the index must outlive it.
typedef struct GrammarMatcher GrammarMatcher;

GrammarMatcher *grammar_matcher_open(const Grammar *grammar, const TokenIndex *index, Error *error);
void grammar_matcher_close(GrammarMatcher *matcher);

// The tokens that may come next, valid until the next call on this matcher. The caller adds the tokens that end a
// reply where grammar_may_end says so. NULL if memory runs out, or the vocabulary cannot spell what must follow.
const uint64_t *grammar_mask(GrammarMatcher *matcher, Error *error);

static inline bool mask_has(const uint64_t *mask, int32_t token) {
    return mask[token / 64] >> token % 64 & 1;
}

// One bit of the mask, found without the index's shelves, so that tests can check masks against it. A failure gives
// false here, and its cause in the next mask.
bool grammar_allows(GrammarMatcher *matcher, int32_t token);
// Moves past a token. One that is not allowed is refused, and changes nothing.
bool grammar_accept(GrammarMatcher *matcher, int32_t token, Error *error);

// Whether the reply is complete as it stands, and whether besides nothing can follow.
bool grammar_may_end(const GrammarMatcher *matcher);
bool grammar_must_end(const GrammarMatcher *matcher);
