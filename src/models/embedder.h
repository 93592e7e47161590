// What a model is for and, for an embedder or a reranker, how texts go in and results come out.
#pragma once

#include "base/buffer.h"
#include "files/json.h"

typedef enum { TASK_GENERATE, TASK_EMBED, TASK_RERANK } ModelTask;

// The graph of an embedder or a reranker gives one row for a text: that of its last token.
typedef struct {
    ModelTask task;
    bool normalises;       // Unless asked otherwise: an embedding to length 1, and a score by the sigmoid.
    bool is_causal;        // So each text needs a sequence.
    int truncation;        // The length that texts were cut to in training; 0 where that is the context.
    bool lowercases;       // Before the tokenizer.
    bool pools_prompt;     // A prompt's tokens count like the text's.
    bool uses_chat;        // Texts go through the chat template, as messages.
    bool asks_for_reply;   // That template gets add_generation_prompt.
    Text pair_template;    // Or through this, at its {query} and {document}.
    json_object *settings; // config_sentence_transformers.json, which holds the prompts. May be NULL.
    Buffer modules;        // The Sources of the modules' folders.
} Embedder;

void embedder_free(Embedder *embedder);
