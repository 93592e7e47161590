#include "models/model.h"

#include <fnmatch.h>

#include "base/sizes.h"
#include "models/architectures.h"
#include "models/net/scales.h"
#include "models/vision.h"

enum { MAX_LAYERS = 4096, ANY_CONTEXT = 1 << 20 };

#define LIST_ARCHITECTURE(name) &name##_architecture,
static const Architecture *const architectures[] = {EACH_ARCHITECTURE(LIST_ARCHITECTURE)};

static bool answers_to(const Architecture *architecture, const Source *source, Text name) {
    if (source_is_gguf(source))
        return text_is(name, architecture->name);
    for (const char *const *type = architecture->model_types; type && *type; type++)
        if (text_is(name, *type))
            return true;
    return false;
}

static const Architecture *find_architecture(const Source *source, Error *error) {
    const char *key = source_is_gguf(source) ? "general.architecture" : "model_type";
    Text name = {0};
    if (source_is_gguf(source) ? !metadata_get_text(&source->metadata, key, &name, error)
                               : !json_get_text(source->config, key, &name, error))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        if (answers_to(architectures[i], source, name))
            return architectures[i];
    if (name.data)
        error_set(error, "the architecture \"%.*s\" is not supported", TEXT_ARGUMENTS(name));
    else
        error_set(error, "the setting \"%s\" is missing", key);
    return NULL;
}

static bool read_sizes(Net *net, const Architecture *architecture, int context) {
    Model *model = net->model;
    Setting types = settings_find(&net->settings, "layer_types");
    int listed = types.is_array ? (int)smaller((int64_t)types.count, INT32_MAX) : 0;
    model->layer_count = net->layer_count = count_setting(net->top, "block_count", listed ? listed : REQUIRED);
    model->width = net->width = count_setting(net->top, "embedding_length", REQUIRED);
    bool unlimited = architecture->any_context && !source_is_gguf(net->settings.source);
    model->trained_context =
        unlimited ? ANY_CONTEXT : rope_context(net->top, count_setting(net->top, "context_length", REQUIRED));
    model->context = context ? context : model->trained_context;
    if (net->layer_count > MAX_LAYERS)
        refuse(net->top, "%d layers are past the limit of %d", net->layer_count, MAX_LAYERS);
    if (net->width > MAX_WIDTH)
        refuse(net->top, "a width of %d is past the limit of %d", net->width, MAX_WIDTH);
    if (context < 0 || context > model->trained_context)
        refuse(net->top, "a context of %d tokens was asked for, but the model was made for at most %d", context,
               model->trained_context);
    return !net_failed(net);
}

bool matches_any(const char *const *patterns, const char *name) {
    for (; patterns && *patterns; patterns++)
        if (fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

// A tensor that is left over means that the settings, or the architecture, are not the ones that it was trained with.
static bool account_for_tensors(Net *net, const Architecture *architecture) {
    const Source *source = net->settings.source;
    for (size_t i = 0; i < source->tensor_count; i++) {
        const Tensor *tensor = &source->tensors[i];
        if (net->used[i])
            net->model->parameter_count += (int64_t)tensor->count;
        else if (!matches_any(architecture->unused, tensor->name.data) && !is_spare_scale(source, tensor) &&
                 !(architecture->vision && matches_any(architecture->vision->tensors, tensor->name.data)))
            return fail(net->error, "the tensor %.*s is unused: the settings describe a %s of %d layer%s without it",
                        TEXT_ARGUMENTS(tensor->name), architecture->name, net->layer_count,
                        net->layer_count == 1 ? "" : "s");
    }
    return true;
}

static bool record(Model *model, const Source *source, const Architecture *architecture, int context,
                   Transcript *transcript, Error *error) {
    Net net = {.model = model, .settings = {source, architecture->name, &architecture->naming, NULL}, .error = error};
    net.transcript = transcript;
    net.top = (Block){.net = &net, .layer = NO_LAYER};
    net.used = net_allocate(&net, source->tensor_count, sizeof *net.used);
    if (architecture->defaults)
        net.settings.defaults = json_parse_object(text_of(architecture->defaults), error);
    model->architecture = architecture->name;
    model->recorded_from = architecture;
    if (read_sizes(&net, architecture, context))
        model->graph.output = architecture->record(&net);
    model->output_width = width_of(net.top, model->graph.output);
    model->vocabulary_size = model->embedder.task && net.embeddings ? net.embeddings->rows : model->output_width;
    state_size(net.top, "block_count", model->layer_count);
    state_size(net.top, "context_length", model->trained_context);
    state_size(net.top, "vocab_size", model->vocabulary_size);
    json_object_put(net.settings.defaults);
    buffer_free(&net.ropes);
    return !net_failed(&net) && account_for_tensors(&net, architecture);
}

static bool find_and_record(Model *model, const Source *source, int context, Transcript *transcript, Error *error) {
    *model = (Model){0};
    const Architecture *architecture = source_require_model(source, error) ? find_architecture(source, error) : NULL;
    if (architecture && require_known_quantisation(source, error) &&
        record(model, source, architecture, context, transcript, error))
        return true;
    model_free(model);
    return fail_in(error, "%s", source->path);
}

bool model_record(Model *model, const Source *source, int context, Error *error) {
    return find_and_record(model, source, context, NULL, error);
}

bool model_transcribe(Model *model, const Source *folder, Transcript *transcript, Error *error) {
    return find_and_record(model, folder, 0, transcript, error);
}

void model_free(Model *model) {
    graph_free(&model->graph);
    embedder_free(&model->embedder);
    arena_free(&model->arena);
    *model = (Model){0};
}
