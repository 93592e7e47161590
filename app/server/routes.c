#include "server/routes.h"

static const Route routes[] = {
    {"GET", "/", serve_page, true},
    {"GET", "/web/*", serve_page_file, true},
    {"GET", "/health", serve_health, true},
    {"GET", "/metrics", serve_metrics, false},

    {"GET", "/v1/models", openai_models, false},
    {"GET", "/v1/models/*", openai_model, false},
    {"POST", "/v1/chat/completions", openai_chat, false},
    {"POST", "/v1/completions", openai_completions, false},
    {"POST", "/v1/responses", openai_responses, false},
    {"POST", "/v1/embeddings", openai_embeddings, false},
    {"POST", "/v1/rerank", serve_rerank, false},

    {"POST", "/v1/messages", anthropic_messages, false},
    {"POST", "/v1/messages/count_tokens", anthropic_count_tokens, false},

    {"POST", "/api/chat", ollama_chat, false},
    {"POST", "/api/generate", ollama_generate, false},
    {"POST", "/api/embed", ollama_embed, false},
    {"POST", "/api/embeddings", ollama_embeddings, false},
    {"POST", "/api/show", ollama_show, false},
    {"POST", "/api/pull", ollama_pull, false},
    {"GET", "/api/tags", ollama_tags, false},
    {"GET", "/api/ps", ollama_ps, false},
    {"GET", "/api/version", ollama_version, false},
    {0},
};

const Route *route_find(Exchange *exchange, const char *method, const char *path) {
    static const char *const allow_get[] = {"Allow", "GET, HEAD", NULL}, *const allow_post[] = {"Allow", "POST", NULL};
    for (const Route *route = routes; route->path; route++) {
        size_t length = strcspn(route->path, "*");
        const char *rest = strncmp(path, route->path, length) == 0 ? path + length : NULL;
        if (!rest || (*rest && !route->path[length] && !same(rest, "/")))
            continue;
        exchange->path_rest = rest;
        if (same(route->method, same(method, "HEAD") ? "GET" : method))
            return route;
        exchange->headers = same(route->method, "GET") ? allow_get : allow_post;
        reject(exchange, 405, "%.100s takes %s, not %.20s", path, route->method, method);
    }
    reject(exchange, 404, "there is no route %.100s", path);
    return NULL;
}

Dialect dialect_of(const char *path, bool has_anthropic_version) {
    if (strncmp(path, "/api/", strlen("/api/")) == 0)
        return DIALECT_OLLAMA;
    bool is_anthropic = has_anthropic_version || strncmp(path, "/v1/messages", strlen("/v1/messages")) == 0;
    return is_anthropic ? DIALECT_ANTHROPIC : DIALECT_OPENAI;
}
