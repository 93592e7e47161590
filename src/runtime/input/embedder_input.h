// From a text, or a query and a document, to the tokens that an embedder or a reranker was trained on.
#pragma once

#include "models/embedder.h"
#include "text/chat_template.h"
#include "text/tokenizer/tokenizer.h"

typedef struct {
    const Embedder *embedder;
    const Tokenizer *tokenizer;
    const ChatTemplate *chat; // Where the embedder uses it.
    Text prompt;              // Goes before the text or the query.
    Text query;               // A reranker's.
} InputFormat;

// The prompt that the options' "prompt" or "prompt_name" chooses, or else the model's default one. It lives as long as
// the options and the model.
bool input_choose_prompt(InputFormat *format, json_object *options, Error *error);

// Appends int32_t ids, and as many types. A `limit` other than 0 cuts the text until that many ids remain.
bool input_encode(const InputFormat *format, Text text, int limit, Buffer *ids, Buffer *types, Error *error);
