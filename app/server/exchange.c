#include "server/exchange.h"

#include <stdio.h>
#include <stdlib.h>

#include "private/mishap.h"
#include "private/system.h"
#include "server/privacy.h"

enum { CLIENT_LEFT = 499, MAX_HELD_BYTES = 1 << 30 };

void reject(Exchange *exchange, int status, const char *format, ...) {
    if (rejected(exchange))
        return;
    exchange->failure.status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(exchange->failure.message, sizeof exchange->failure.message, format, arguments);
    va_end(arguments);
    // A client does not send a bad request again.
    if (status == 400 && message_is_mishap(exchange->failure.message))
        exchange->failure.status = message_lacks_memory(exchange->failure.message) ? 503 : 500;
    hide_model_paths(exchange);
}

void reject_for_memory(Exchange *exchange) {
    reject(exchange, 503, "out of memory");
}

static const char *anthropic_type(int status) {
    switch (status) {
    case 401:
        return "authentication_error";
    case 403:
        return "permission_error";
    case 404:
        return "not_found_error";
    case 413:
        return "request_too_large";
    case 503:
        return "overloaded_error";
    default:
        return status < 500 ? "invalid_request_error" : "api_error";
    }
}

void emit_failure(Exchange *exchange) {
    int status = exchange->failure.status;
    const char *message = exchange->failure.message;
    if (exchange->dialect == DIALECT_OLLAMA)
        emit(&exchange->out, "{'error':%s}", message);
    else if (exchange->dialect == DIALECT_ANTHROPIC)
        emit(&exchange->out, "{'type':'error','error':{'type':%s,'message':%s}}", anthropic_type(status), message);
    else
        emit(&exchange->out, "{'error':{'message':%s,'type':%s,'param':null,'code':%s}}", message,
             status < 500 ? "invalid_request_error" : "server_error", exchange->failure.code);
}

bool exchange_hold(Exchange *exchange, size_t bytes) {
    if (rejected(exchange))
        return false;
    exchange->held_bytes += bytes;
    if (atomic_fetch_add(&exchange->server->held_bytes, bytes) + bytes > MAX_HELD_BYTES)
        reject(exchange, 503, "the requests in progress already hold %d MiB", MAX_HELD_BYTES >> 20);
    return !rejected(exchange);
}

bool exchange_is_wanted(Exchange *exchange) {
    if (exchange->server->stopping)
        reject(exchange, 503, "the server is shutting down");
    else if (socket_peer_has_closed(exchange->socket))
        reject(exchange, CLIENT_LEFT, "the client closed its side of the connection");
    return !rejected(exchange);
}

void *exchange_start(Exchange *exchange, const Job *job, size_t state_size) {
    if ((exchange->state = calloc(1, state_size)))
        exchange->job = job;
    else
        reject_for_memory(exchange);
    return exchange->state;
}

bool among(const char *word, const char *words) {
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (strncmp(word, words, length) == 0 && !word[length])
            return true;
    }
    return false;
}
