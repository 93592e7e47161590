// `inlay serve`: the OpenAI, Anthropic and Ollama APIs over HTTP. docs/server.md describes them.
#pragma once

#include <json.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    char *name, *path;
} NamedModel;

typedef struct {
    const char *host;
    int port;            // 0 for any that is free.
    const char *api_key; // NULL for none.
    bool allows_no_key;
    json_object *allowed_hosts, *allowed_origins; // Arrays of strings, or NULL.
    const NamedModel *models;
    int model_count;
    char *first_options, *options, *options_without_context; // For inlay_model_open.
    char *draft, *mmproj;                                    // The paths among the first options, or NULL.
    uint64_t memory;   // For weights and caches together; 0 for most of the machine's.
    double keep_alive; // Seconds that an idle model stays, or INFINITY; NAN for the defaults.
    int max_running, max_waiting;
} ServerSettings;

// Serves until SIGTERM or SIGINT, and returns the exit status.
int server_run(const ServerSettings *settings);

// Reads seconds ("90") or a duration as Ollama's clients write it ("1h30m"). A negative one gives INFINITY.
bool duration_parse(const char *text, double *seconds);
