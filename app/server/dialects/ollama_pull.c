// Downloads from the configured hub, on a thread of its own, while the connection's thread reports progress.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "hub/hub.h"
#include "server/body.h"
#include "server/models.h"
#include "server/privacy.h"
#include "server/routes.h"

typedef struct {
    const char *name;
    pthread_t thread;
    bool has_thread;
    atomic_bool cancelled, ended;
    _Atomic uint64_t done, total;
    uint64_t reported;
    char *path; // With `error`, the thread's until it has ended.
    HubError error;
} Pull;

static bool watch(void *context, const HubProgress *progress) {
    Pull *pull = context;
    pull->total = progress->total;
    pull->done = progress->done;
    return !pull->cancelled;
}

static void *download(void *context) {
    Pull *pull = context;
    pull->path = hub_pull(pull->name, &(HubWatcher){watch, pull}, &pull->error);
    pull->ended = true;
    return NULL;
}

static void report(Exchange *exchange) {
    Pull *pull = exchange->state;
    pull->reported = pull->done;
    if (pull->total)
        emit(&exchange->out, "{'status':'pulling %e','digest':%s,'total':%l,'completed':%l}\n", pull->name,
             strlen(pull->name), pull->name, (int64_t)pull->total, (int64_t)pull->reported);
    else
        emit(&exchange->out, "{'status':'pulling manifest'}\n");
}

// Clients pull a model to make sure that it is there, even one that is not the hub's.
static bool is_here(const Exchange *exchange, const char *name) {
    Exchange probe = {.server = exchange->server};
    char *path = models_locate(&probe, name);
    free(path);
    return !rejected(&probe);
}

static bool advance(Exchange *exchange) {
    static const int statuses[] = {[HUB_BAD_NAME] = 400, [HUB_NOT_FOUND] = 404, [HUB_DENIED] = 403,
                                   [HUB_BUSY] = 429,     [HUB_CANCELLED] = 503, [HUB_FAILED] = 502};
    Pull *pull = exchange->state;
    bool ended = pull->ended;
    if (exchange->streams && pull->done != pull->reported)
        report(exchange);
    if (!ended)
        usleep(1000 * PATIENCE_MILLISECONDS);
    else if (pull->path || (pull->error.status == HUB_BAD_NAME && is_here(exchange, pull->name)))
        emit(&exchange->out, "{'status':'success'}\n");
    else
        reject_for_hub(exchange, statuses[pull->error.status], &pull->error);
    return !ended;
}

static void fail(Exchange *exchange) {
    emit_failure(exchange);
    emit(&exchange->out, "\n");
}

static void close_pull(Exchange *exchange) {
    Pull *pull = exchange->state;
    pull->cancelled = true;
    if (pull->has_thread)
        pthread_join(pull->thread, NULL);
    free(pull->path);
    free(pull);
}

void ollama_pull(Exchange *exchange) {
    static const Job job = {advance, report, fail, close_pull};
    const char *name = word_at(exchange, exchange->body, any_at(exchange->body, "model") ? "model" : "name");
    if (!*name)
        reject(exchange, 400, "the request needs a \"model\"");
    exchange->streams = flag_at(exchange, exchange->body, "stream", true);
    Pull *pull = rejected(exchange) ? NULL : exchange_start(exchange, &job, sizeof *pull);
    if (!pull)
        return;
    pull->name = name;
    if (exchange->streams) {
        exchange->content_type = "application/x-ndjson";
        report(exchange);
    }
    if (!(pull->has_thread = pthread_create(&pull->thread, NULL, download, pull) == 0))
        reject(exchange, 503, "cannot start a thread");
}
