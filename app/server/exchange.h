// One request and its response. A route's handler writes the response, or starts a job that will.
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <string.h>

#include "private/clock.h"
#include "private/macros.h"
#include "server/server.h"
#include "server/writer.h"

enum { MAX_STATUS = 600 };

// A job looks this often at whether its client is still there.
enum { PATIENCE_MILLISECONDS = 50 };

typedef struct {
    const ServerSettings *settings;
    struct Models *models;
    struct Bell *chores; // Rung when housekeeping may have something new to do, or to wait for.
    bool is_loopback;
    atomic_bool ready, stopping;
    atomic_int exchanges;
    atomic_size_t held_bytes;                  // By all the exchanges.
    atomic_int_fast64_t responses[MAX_STATUS]; // So far, by status.
} Server;

typedef enum { DIALECT_OPENAI, DIALECT_ANTHROPIC, DIALECT_OLLAMA } Dialect;

typedef struct Exchange Exchange;

typedef struct {
    bool (*advance)(Exchange *);    // Works or waits briefly, and may write. False once the response is whole.
    void (*keep_alive)(Exchange *); // Writes something that a stream's reader ignores.
    void (*fail)(Exchange *);       // Writes the failure as a stream's last event.
    void (*close)(Exchange *);      // Stops the work and frees `state`.
} Job;

struct Exchange {
    Server *server;
    int socket;
    Dialect dialect;
    const char *path_rest; // What a route's final * stands for.
    json_object *body;
    size_t held_bytes;   // For the body, as text and parsed, and for the reply.
    struct Model *model; // Held until the job ends.
    const char *model_name;
    char model_path[PATH_MAX]; // To keep out of messages.

    Writer out;
    const char *content_type;   // JSON unless set.
    const char *const *headers; // More of them: names and values, then NULL. May be NULL.
    bool streams;
    const Job *job;
    void *state;

    struct {
        int status;       // 0 while all is well.
        const char *code; // OpenAI's, or NULL.
        char message[1280];
    } failure;
};

// Records a failure, unless an earlier one is there.
void reject(Exchange *exchange, int status, const char *format, ...) PRINTF_LIKE(3);
void reject_for_memory(Exchange *exchange);

static inline bool rejected(const Exchange *exchange) {
    return exchange->failure.status != 0;
}

// Writes the failure in the dialect's shape.
void emit_failure(Exchange *exchange);

// Counts memory that the body or the reply needs. False, with a failure, if all exchanges would hold too much.
bool exchange_hold(Exchange *exchange, size_t bytes);

// False, with a failure, once the client has left or the server is stopping.
bool exchange_is_wanted(Exchange *exchange);

// Returns the job's zeroed state, or NULL with a failure.
void *exchange_start(Exchange *exchange, const Job *job, size_t state_size);

static inline bool same(const char *first, const char *second) {
    return strcmp(first, second) == 0;
}

// Is `word` in a list with spaces between its words?
bool among(const char *word, const char *words);
