#pragma once

#include "server/exchange.h"

typedef void Handler(Exchange *exchange);

typedef struct {
    const char *method; // GET also takes HEAD. A POST has a JSON body.
    const char *path;   // May end in *.
    Handler *handle;
    bool needs_no_key;
} Route;

// NULL, with a failure, where there is none.
const Route *route_find(Exchange *exchange, const char *method, const char *path);

Dialect dialect_of(const char *path, bool has_anthropic_version);

Handler serve_page, serve_page_file, serve_health, serve_metrics;
Handler openai_models, openai_model, openai_chat, openai_completions, openai_responses, openai_embeddings, serve_rerank;
Handler anthropic_messages, anthropic_count_tokens;
Handler ollama_chat, ollama_generate, ollama_embed, ollama_embeddings;
Handler ollama_tags, ollama_show, ollama_ps, ollama_version, ollama_pull;
