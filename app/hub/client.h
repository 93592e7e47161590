// One pull's connection to the hub, and its progress.
#pragma once

#include "hub/support.h"

typedef struct {
    const char *repository;
    Path endpoint;
    void *curl;
    struct curl_slist *headers; // The token, if there is one.
    HubWatcher watcher;
    HubProgress progress;
} Client;

// Close it even after a failure.
bool client_open(Client *client, const char *repository, const HubWatcher *watcher, HubError *error);
void client_close(Client *client);

// Both tell the watcher, and fail if it cancels.
bool client_report(Client *client, HubError *error);
bool client_wait(Client *client, int tenths_of_a_second, HubError *error);

void client_refuse_gated(const Client *client, HubError *error);

// Where a body goes. The functions fill `error` when they fail.
typedef struct Sink {
    uint64_t length; // Held so far. A request asks for what follows.
    uint64_t size;   // Of the whole, or 0 if that is unknown.
    bool (*write)(struct Sink *sink, const char *data, size_t size, HubError *error);
    bool (*clear)(struct Sink *sink, HubError *error);
} Sink;

// Fetches one of the repository's files. Passing faults are tried again, from where they struck.
bool client_get_file(Client *client, const char *commit, const char *path, Sink *sink, HubError *error);

// Fetches api/models/REPOSITORY/`route`?`query`. Afterwards `query` is the next page's, or empty.
json_object *client_get_json(Client *client, const char *route, Path *query, HubError *error);
