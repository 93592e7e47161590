// Several ranks through the public interface.
#include "runtime/api/handles.h"
#include "runtime/input/keys.h"
#include "runtime/ranks/follower.h"

enum { DEFAULT_PATIENCE = 10 };

int32_t inlay_ranks_join(const char *options) {
    static const char *const keys[] = {"memory", "timeout", NULL};
    Error error = {0};
    TeamOptions chosen = {.patience = DEFAULT_PATIENCE};
    json_object *json = parse_options(options, keys, &error);
    bool joined = json && json_get_bounded(json, "memory", 1, INT64_C(1) << 50, &chosen.memory, &error) &&
                  json_get_count(json, "timeout", &chosen.patience, &error) && team_join(&chosen, &error);
    json_object_put(json);
    return joined ? team_find()->rank : report_status(&error);
}

uint64_t inlay_ranks_memory(void) {
    return team_find() ? team_memory(team_find()) : 0;
}

int32_t inlay_ranks_watch(void) {
    Error error = {0};
    return team_watch(&error) ? 0 : report_status(&error);
}

int32_t inlay_ranks_follow(inlay_model *model) {
    Error error = {0};
    Team *team = team_find();
    bool followed =
        ((team && team->rank > 0) || fail(&error, "only a rank that has joined, and is not 0, can follow")) &&
        model_load(model, PART_GRAPH, &error) &&
        follow(team, model->source, &model->recorded.graph, &model->engine_options, &error);
    return followed ? !team->is_dismissed : report_status(&error);
}

void inlay_ranks_leave(void) {
    team_leave();
}

bool model_spread(inlay_model *model, Error *error) {
    bool is_distributed = false;
    if (!json_get_boolean(model->options, "distributed", &is_distributed, error) || !is_distributed)
        return !failed(error);
    Team *team = team_find();
    if (!team)
        return fail(error, "a distributed model needs inlay_ranks_join first");
    if (model->recorded.embedder.task != TASK_GENERATE)
        return fail(error, "an embedder or reranker cannot be distributed: run a copy on each machine");
    if (model->mix)
        return fail(error, "a distributed model cannot be quantised at load: convert it first");
    EngineOptions *options = &model->engine_options;
    options->threads = options->threads ? options->threads : team->threads;
    model->memory.budget = team_memory(team);
    model->spread = (Spread){team, model->source, model->recorded.layer_count};
    options->spread = team->rank == 0 && team->count > 1 ? &model->spread : NULL;
    return true;
}
