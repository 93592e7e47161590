// Shares a model's memory budget between its weights and its cache.
#include "backend/backend.h"
#include "base/sizes.h"
#include "models/net/net.h"
#include "runtime/api/handles.h"
#include "runtime/engine/gallery.h"

enum { USUAL_CACHE_TOKENS = 4096 };

size_t stored_bytes(const Source *source) {
    size_t bytes = 0;
    for (size_t i = 0; source && i < source->tensor_count; i++)
        bytes += source->tensors[i].bytes;
    return bytes;
}

size_t encoder_bytes(const Source *source, const ImageEncoder *encoder, size_t *parameters) {
    const Source *files = encoder->mmproj ? encoder->mmproj : source;
    size_t bytes = *parameters = 0;
    for (const Tensor *tensor = files->tensors; tensor < files->tensors + files->tensor_count; tensor++) {
        if (encoder->mmproj || matches_any(encoder->vision->tensors, tensor->name.data)) {
            *parameters += tensor->count;
            bytes += tensor->bytes;
        }
    }
    return bytes;
}

// An image encoder and a draft model are held whole.
static size_t companion_bytes(const inlay_model *model, Error *error) {
    const ImageEncoder *encoder = gallery_encoder_if_any(model->gallery, error);
    size_t parameters;
    return (encoder ? encoder_bytes(model->source, encoder, &parameters) : 0) +
           (model->draft ? model->draft->memory.footprint.held : 0);
}

static bool plan_beside(inlay_model *model, int cache_tokens, Error *error) {
    MemoryPlan *plan = &model->memory;
    Graph *graph = &model->recorded.graph;
    const size_t companions = companion_bytes(model, error);
    if (failed(error))
        return false;
    plan->cache_tokens = cache_tokens;
    plan->cache_room = model->recorded.embedder.task == TASK_GENERATE ? cache_sizes(graph, cache_tokens).most : 0;
    graph->budget = larger(1, plan->budget - (int64_t)(plan->cache_room + companions));
    const size_t stored = stored_bytes(model->weights);
    plan->footprint = (Footprint){.held = stored, .least = stored};
    if (!backend_footprint(model->engine_options.backend, graph, model->engine_options.threads, &plan->footprint,
                           error))
        return false;
    plan->footprint.held += companions;
    plan->footprint.least += companions;
    return true;
}

// A long context is seldom filled, so it is given room only if it was asked for, weights are mapped anyway, and it
// fits.
bool model_plan_memory(inlay_model *model, Error *error) {
    const MemoryPlan *plan = &model->memory;
    const int context = model->recorded.context;
    if (model->draft && !model_load(model->draft, PART_MEMORY, error))
        return fail_in(error, "the draft model");
    if (!plan_beside(model, (int)smaller(context, USUAL_CACHE_TOKENS), error))
        return false;
    bool widens = plan->footprint.mapped && json_member(model->options, "context") &&
                  plan->footprint.least + cache_sizes(&model->recorded.graph, context).most <= (size_t)plan->budget;
    return !widens || plan_beside(model, context, error);
}

bool model_check_memory(const inlay_model *model, Error *error) {
    const MemoryPlan *plan = &model->memory;
    const size_t needed = plan->footprint.least + plan->cache_room;
    return !json_member(model->options, "memory") || needed <= (size_t)plan->budget ||
           fail(error,
                "out of memory: the model needs at least %.1f MB, with a cache of %d tokens, but the budget is %.1f "
                "MB",
                (double)needed / 1e6, plan->cache_tokens, (double)plan->budget / 1e6);
}
