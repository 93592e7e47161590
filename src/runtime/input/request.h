// A request's JSON, read into what a reply needs: its settings and its prompt's tokens.
#pragma once

#include "runtime/input/sampling.h"
#include "text/tools/reply_grammar.h"

enum { MAX_STOPS = 256, MAX_STOP_BYTES = 1024, MAX_CHOICES = 128, MAX_TOP_LOGPROBS = 20, BRANCH_POINTS = 2 };

// What a model's requests are read against.
typedef struct {
    const Tokenizer *tokenizer;
    const ChatTemplate *chat; // May be NULL.
    const GenerationConfig *config;
    int vocabulary_size, context;
    bool needs_checkpoints;
    struct Gallery *gallery;
    const ChatStyle *style;        // That of `chat`.
    const TokenIndex *token_index; // The caller sets it once a request turns out to have a grammar.
} Language;

bool language_ends_turn(const Language *language, int32_t token);

typedef struct {
    Language language;
    Sampling sampling;
    int64_t seed;
    Buffer biases;  // TokenBias
    Buffer stops;   // Text, in `arena`
    int max_tokens; // No more than the context leaves.
    int max_reasoning_tokens;
    Buffer closing; // int32_t: what ends thinking that has had that many.
    int choice_count, top_logprobs;
    bool ignore_eos, logprobs, prompt_logprobs, speculates;
    Buffer prompt;    // int32_t; at least one. The caller refuses one that fills the context.
    Buffer pictures;  // Picture*: the images that its negative tokens stand for.
    bool begins_text; // The reply is a text of its own, not the rest of one.
    // Where the next prompt is likely to leave this one, in tokens: just before the last message's text, for an edit,
    // and just before its end, for a new reply or a template that rewrites the old one. 0 without `needs_checkpoints`.
    int branch_points[BRANCH_POINTS];
    ReplyPlan plan;
    ReplyGrammar grammar;
    Buffer end_tokens; // int32_t, if there is a grammar.
    Arena arena;
} Request;

// Keeps nothing of `json`, but what `language` points to must outlive it. Free it even after a failure.
bool request_read(Request *request, json_object *json, const Language *language, Error *error);
void request_free(Request *request);

static inline int request_length(const Request *request) {
    return (int)BUFFER_COUNT(&request->prompt, int32_t);
}

// What can be checked without a model or a prompt: keys, types and ranges.
bool request_check(json_object *json, Error *error);

// The chat template's prompt. Keys that shape only the reply are left unread.
bool request_render(json_object *json, const ChatTemplate *chat, const ChatStyle *style, ChatPrompt *prompt,
                    Error *error);
