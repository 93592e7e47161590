// Opening a model, and loading each part when it is first needed.
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/processor.h"
#include "base/sizes.h"
#include "runtime/api/handles.h"
#include "runtime/convert/at_load.h"
#include "runtime/engine/gallery.h"
#include "runtime/input/keys.h"

static bool load_graph(inlay_model *model, Error *error) {
    EngineOptions *options = &model->engine_options;
    if (model->mix && !model->quantised &&
        !(model->quantised = quantised_open(model->source, model->mix, options->threads, error)))
        return false;
    model->weights = model->quantised ? &model->quantised->source : model->source;
    if (!model_record(&model->recorded, model->weights, options->context, error))
        return false;
    options->context = model->recorded.context;
    cache_type_set(&model->recorded.graph, model->cache_type);
    const char *mmproj = json_object_get_string(json_member(model->options, "mmproj"));
    // An image encoder is not quantised, and one that GGUF keeps in a file of its own is read where it lies.
    const Source *images =
        model->quantised && blueprint_tensor_count(&model->quantised->plan.projector) ? model->source : model->weights;
    if (model_spread(model, error))
        options->gallery = model->gallery = gallery_open(&model->recorded, images, mmproj, options, error);
    if (!model->gallery)
        model_free(&model->recorded);
    return model->gallery != NULL;
}

bool check_same_tokens(const inlay_model *model, const inlay_model *other, Error *error) {
    const Tokenizer *own = model->tokenizer, *others = other->tokenizer;
    for (int32_t id = 0; id < smaller(tokenizer_size(own), tokenizer_size(others)); id++)
        if (!tokenizer_is_control(own, id) &&
            !text_equal(tokenizer_bytes(own, id, false), tokenizer_bytes(others, id, false)))
            return fail(error, "its tokenizer differs from the model's, first at token %d", id);
    return true;
}

// Its guesses could do no harm, but with other tokens they would all be wrong.
static bool load_draft(const inlay_model *model, Error *error) {
    if (!model_check_task(model->draft, TASK_GENERATE, error) || !model_load(model->draft, PART_TOKENIZER, error))
        return false;
    return check_same_tokens(model, model->draft, error) && model_load(model->draft, PART_ENGINE, error);
}

static bool load_template(inlay_model *model, Error *error) {
    if (!chat_template_open(&model->chat, model->source, model->tokenizer, error) || !model->chat)
        return !failed(error);
    model->style = chat_style(model->chat);
    if (!model->style.failed)
        return true;
    chat_template_close(model->chat);
    model->chat = NULL;
    return fail_memory(error);
}

static bool load_part(inlay_model *model, int part, Error *error) {
    switch (part) {
    case PART_GRAPH:
        return load_graph(model, error);
    case PART_TOKENIZER:
        return (model->tokenizer = tokenizer_open(model->source, error)) != NULL;
    case PART_TEMPLATE:
        return load_template(model, error);
    case PART_CONFIG:
        if (model->recorded.embedder.task != TASK_GENERATE)
            return true;
        return generation_config_read(&model->config, model->source, model->recorded.vocabulary_size, error);
    case PART_TOKEN_INDEX:
        return (model->token_index = token_index_open(model->tokenizer, model->recorded.vocabulary_size, error)) !=
               NULL;
    case PART_MEMORY:
        return model_plan_memory(model, error);
    case PART_DRAFT:
        return !model->draft || load_draft(model, error) || fail_in(error, "the draft model");
    default:
        return model_check_memory(model, error) && (!model->quantised || quantised_fill(model->quantised, error)) &&
               (model->engine = engine_open(&model->recorded.graph, &model->engine_options, error)) != NULL;
    }
}

bool model_load(inlay_model *model, int parts, Error *error) {
    if (!check_given(model, "model", error))
        return false;
    parts |= parts & PART_DRAFT && model->draft ? PART_TOKENIZER : 0;
    parts |= parts & PART_ENGINE ? PART_MEMORY : 0;
    parts |= (parts & PART_TEMPLATE ? PART_TOKENIZER : 0) | (parts & (PART_CONFIG | PART_MEMORY) ? PART_GRAPH : 0);
    if ((model->loaded & parts) == parts)
        return true;
    if (!source_check_files(model->source, error))
        return false;
    pthread_mutex_lock(&model->loading);
    for (int part = 1; part <= parts && !failed(error); part *= 2)
        if (parts & part & ~model->loaded && load_part(model, part, error))
            model->loaded |= part;
    pthread_mutex_unlock(&model->loading);
    return !failed(error);
}

bool model_check_task(inlay_model *model, ModelTask task, Error *error) {
    static const char *const kinds[] = {[TASK_GENERATE] = "a text generator, with no pooling or classifier",
                                        [TASK_EMBED] = "an embedder",
                                        [TASK_RERANK] = "a reranker"};
    static const char *const uses[] = {
        [TASK_GENERATE] = "chat or give logits", [TASK_EMBED] = "embed texts", [TASK_RERANK] = "rerank documents"};
    if (!model_load(model, PART_GRAPH, error))
        return false;
    ModelTask own = model->recorded.embedder.task;
    return own == task || fail(error, "the model is %s: it can %s, but not %s", kinds[own], uses[own], uses[task]);
}

static bool open_draft(inlay_model *model, Error *error) {
    Text path = {0};
    if (!json_get_text(model->options, "draft", &path, error) || !path.data)
        return !failed(error);
    if (!(model->draft = inlay_model_open(path.data, model->cache_type == CACHE_Q8 ? "{\"cache\":\"q8\"}" : NULL)))
        return fail(error, "the draft model: %s", inlay_last_error());
    model->draft->engine_options.backend = model->engine_options.backend;
    model->draft->engine_options.threads = model->engine_options.threads;
    return true;
}

// The encoder is read with the first image, but a mistyped path should not wait for that.
static bool check_mmproj(const inlay_model *model, Error *error) {
    Text path = {0};
    return json_get_text(model->options, "mmproj", &path, error) &&
           (!path.data || access(path.data, R_OK) == 0 ||
            fail(error, "the mmproj file %s: %s", path.data, strerror(errno)));
}

static bool read_cache_type(inlay_model *model, Error *error) {
    Text name = text_of("f16");
    if (!json_get_text(model->options, "cache", &name, error))
        return false;
    model->cache_type = text_is(name, "q8") ? CACHE_Q8 : CACHE_F16;
    return text_is(name, "q8") || text_is(name, "f16") ||
           fail(error, "the cache is \"f16\" or \"q8\", not \"%.*s\"", TEXT_ARGUMENTS(name));
}

static bool find_mix(inlay_model *model, Error *error) {
    Text type = {0};
    return json_get_text(model->options, "quantize", &type, error) &&
           (!type.data || (model->mix = mix_find(type.data, error)));
}

static bool open_model(inlay_model *model, const char *path, const char *options, Error *error) {
    static const char *const keys[] = {"threads", "backend", "context", "cache",       "preload",  "text_only",
                                       "mmproj",  "draft",   "memory",  "distributed", "quantize", NULL};
    Text backend = {0};
    bool preload = false, text_only = false;
    model->memory.budget = usable_memory() / 4 * 3;
    if (!check_given(path, "path", error) || !(model->options = parse_options(options, keys, error)) ||
        !json_get_count(model->options, "threads", &model->engine_options.threads, error) ||
        !json_get_count(model->options, "context", &model->engine_options.context, error) ||
        !json_get_bounded(model->options, "memory", 1, INT64_MAX, &model->memory.budget, error) ||
        !json_get_text(model->options, "backend", &backend, error) || !check_mmproj(model, error) ||
        !read_cache_type(model, error) || !find_mix(model, error) ||
        !json_get_boolean(model->options, "preload", &preload, error) ||
        !json_get_boolean(model->options, "text_only", &text_only, error))
        return false;
    model->engine_options.backend = backend.data;
    model->source = source_open(path, error);
    int parts = text_only ? (preload ? PART_TEMPLATE : 0) : (preload ? ALL_PARTS : PART_GRAPH);
    return model->source && open_draft(model, error) && model_load(model, parts, error);
}

static void free_model(inlay_model *model) {
    inlay_model_close(model->draft);
    engine_close(model->engine);
    gallery_close(model->gallery);
    generation_config_free(&model->config);
    if (model->chat)
        chat_template_close(model->chat);
    token_index_close(model->token_index);
    tokenizer_close(model->tokenizer);
    if (model->loaded & PART_GRAPH)
        model_free(&model->recorded);
    quantised_close(model->quantised);
    source_close(model->source);
    json_object_put(model->options);
    pthread_mutex_destroy(&model->loading);
    free(model);
}

inlay_model *inlay_model_open(const char *path, const char *options) {
    Error error = {0};
    inlay_model *model = malloc(sizeof *model);
    if (!model) {
        fail_memory(&error);
        return report_null(&error);
    }
    *model = (inlay_model){.references = 1, .loading = PTHREAD_MUTEX_INITIALIZER};
    if (open_model(model, path, options, &error))
        return model;
    free_model(model);
    return report_null(&error);
}

void inlay_model_close(inlay_model *model) {
    if (model && --model->references == 0)
        free_model(model);
}
