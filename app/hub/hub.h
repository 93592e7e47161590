// Turns a model's name into a path that inlay_model_open() takes. docs/hub.md lists the forms of name.
// Every function may be called from many threads, and many processes, at once. None prints.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

typedef enum {
    HUB_OK,
    HUB_BAD_NAME,  // Malformed, or it fits several models.
    HUB_NOT_FOUND, // No such file, repository or variant.
    HUB_DENIED,    // Gated, or the token was refused.
    HUB_BUSY,      // Rate-limited.
    HUB_CANCELLED,
    HUB_FAILED,
} HubStatus;

// Pass it zeroed.
typedef struct {
    HubStatus status;
    char message[1024];
} HubError;

typedef struct {
    const char *file;     // Being fetched; NULL while the hub is asked what there is.
    uint64_t done, total; // Bytes, over all the files that the cache lacked.
    uint64_t received;    // Bytes taken from the network since `total` was set.
    bool waiting;         // For another download of the same file, or to try again.
} HubProgress;

// `report` runs on the caller's thread, at least once a second even while nothing arrives. Returning false cancels the
// download, which keeps its bytes for the next try.
typedef struct {
    bool (*report)(void *context, const HubProgress *progress);
    void *context;
} HubWatcher;

// These three return a path to free(), or NULL. `watcher` may be NULL.

// A path, or else a name that is cached, or else a download. Only the last touches the network.
char *hub_resolve(const char *model, const HubWatcher *watcher, HubError *error);

// Looks in Hugging Face's cache and Ollama's store. `name` is never taken as a path, so it may come from a stranger.
char *hub_find(const char *name, HubError *error);

// Brings the cache up to the repository's latest commit. `name` is never taken as a path either.
char *hub_pull(const char *name, const HubWatcher *watcher, HubError *error);

typedef struct {
    char *name; // That hub_find() takes.
    char *path;
    const char *store; // "huggingface" or "ollama"
    uint64_t bytes;
    time_t modified;
} HubModel;

typedef struct {
    HubModel *models; // Sorted by name.
    size_t count;
} HubList;

// Every whole model in the two stores. Free the list even after a failure.
bool hub_list(HubList *list, HubError *error);
void hub_list_free(HubList *list);
