// Schedulers through the public interface.
#include <stdlib.h>

#include "base/mishap.h"
#include "base/processor.h"
#include "base/sizes.h"
#include "graph/step.h"
#include "runtime/api/handles.h"
#include "runtime/input/keys.h"

enum { MOST_WAITING = 1 << 20 };

typedef struct {
    int64_t max_running, max_waiting, budget;
} Options;

uint64_t inlay_machine_memory(void) {
    return usable_memory();
}

static bool read_options(Options *options, const char *text, Error *error) {
    static const char *const keys[] = {"max_running", "max_waiting", "budget", NULL};
    *options = (Options){64, 256, usable_memory() / 4};
    json_object *json = parse_options(text, keys, error);
    bool valid = json && json_get_bounded(json, "max_running", 1, MAX_STEP_TOKENS, &options->max_running, error) &&
                 json_get_bounded(json, "max_waiting", 0, MOST_WAITING, &options->max_waiting, error) &&
                 json_get_bounded(json, "budget", 0, INT64_MAX, &options->budget, error);
    json_object_put(json);
    return valid;
}

static size_t within_ranks(const inlay_model *model, uint64_t budget) {
    size_t limit = engine_cache_limit(model->engine);
    return budget < limit ? budget : limit;
}

inlay_scheduler *inlay_scheduler_open(inlay_model *model, const char *options) {
    Error error = {0};
    Options chosen;
    Batch *batch = read_options(&chosen, options, &error)
                       ? model_open_batch(model, (int)chosen.max_running, MAX_PREFIXES, &error)
                       : NULL;
    if (!batch)
        return report_null(&error);
    CacheSizes sizes = batch->options.sizes;
    size_t budget = within_ranks(model, chosen.budget);
    Scheduler *scheduler = scheduler_open(batch, (int)(chosen.max_running + chosen.max_waiting), budget, &error);
    inlay_scheduler *handle = scheduler ? malloc(sizeof *handle) : NULL;
    if (!handle) {
        if (scheduler)
            scheduler_close(scheduler);
        fail_memory(&error);
        return report_null(&error);
    }
    model->references++;
    *handle = (inlay_scheduler){1, model, scheduler, sizes};
    return handle;
}

void inlay_scheduler_close(inlay_scheduler *scheduler) {
    if (!scheduler || --scheduler->references > 0)
        return;
    scheduler_close(scheduler->scheduler);
    inlay_model_close(scheduler->model);
    free(scheduler);
}

static size_t least_bytes(const CacheSizes *sizes, int tokens) {
    return round_up(tokens, PAGE_TOKENS) * sizes->per_token +
           round_up(smaller(tokens, sizes->window), PAGE_TOKENS) * sizes->window_per_token + sizes->state;
}

static bool check_budget(inlay_scheduler *scheduler, inlay_refusal *refusal, Error *error) {
    size_t budget = scheduler_budget(scheduler->scheduler);
    size_t least = least_bytes(&scheduler->sizes, refusal->prompt_tokens);
    if (least <= budget)
        return true;
    refusal->kind = INLAY_OUT_OF_MEMORY;
    refusal->context = refusal->prompt_tokens / PAGE_TOKENS * PAGE_TOKENS;
    while (refusal->context && least_bytes(&scheduler->sizes, refusal->context) > budget)
        refusal->context -= PAGE_TOKENS;
    return fail(error, "out of memory: the prompt's %d tokens need %zu bytes of cache, but the budget is %zu",
                refusal->prompt_tokens, least, budget);
}

static bool refuse_as_full(inlay_refusal *refusal, Error *error) {
    refusal->kind = INLAY_QUEUE_FULL;
    return fail(error, "too many requests are waiting");
}

static inlay_reply *submit(inlay_scheduler *scheduler, const char *request, inlay_refusal *refusal, Error *error) {
    // Asked first too, so that a flood is not tokenized.
    if (scheduler_is_full(scheduler->scheduler)) {
        refuse_as_full(refusal, error);
        return NULL;
    }
    inlay_reply *handle = reply_handle_open(scheduler->model, request, refusal, error);
    if (handle && check_budget(scheduler, refusal, error) &&
        (scheduler_submit(scheduler->scheduler, handle->reply) || refuse_as_full(refusal, error))) {
        scheduler->references++;
        handle->scheduler = scheduler;
        return handle;
    }
    inlay_reply_close(handle);
    return NULL;
}

inlay_reply *inlay_scheduler_submit(inlay_scheduler *scheduler, const char *request, inlay_refusal *refusal) {
    Error error = {0};
    inlay_refusal why = {0};
    inlay_reply *reply = check_given(scheduler, "scheduler", &error) ? submit(scheduler, request, &why, &error) : NULL;
    if (!reply && !why.kind)
        why.kind = message_lacks_memory(error.message) ? INLAY_OUT_OF_MEMORY : INLAY_BAD_REQUEST;
    if (!reply && scheduler)
        scheduler_count_refusal(scheduler->scheduler);
    if (refusal)
        *refusal = why;
    return reply ? reply : report_null(&error);
}

int32_t inlay_scheduler_set_budget(inlay_scheduler *scheduler, uint64_t bytes) {
    Error error = {0};
    if (!check_given(scheduler, "scheduler", &error))
        return report_status(&error);
    scheduler_set_budget(scheduler->scheduler, within_ranks(scheduler->model, bytes));
    return 0;
}

char *inlay_scheduler_metrics(inlay_scheduler *scheduler) {
    Error error = {0};
    Buffer out = {0};
    if (check_given(scheduler, "scheduler", &error))
        scheduler_describe(scheduler->scheduler, &out);
    return hand_over(&out, NULL, &error);
}
