#include "models/net/embedder.h"

#include "base/sizes.h"
#include "private/json_checked.h"

enum { MAX_MODULES = 64, NO_TRUNCATION = 1 << 30 };

// GGUF's pooling types.
enum { POOLS_NOTHING, POOLS_MEAN, POOLS_FIRST, POOLS_LAST, POOLS_FOR_RANK };

static Embedder *embedder_of(Block b) {
    return &b.net->model->embedder;
}

static json_object *side_json(Net *net, const char *name) {
    json_object *object = NULL;
    if (!net_failed(net))
        source_side_json(net->settings.source, name, &object, net->error);
    return object;
}

// sentence-transformers' list of modules, or NULL.
static json_object *read_modules(Net *net) {
    const char *path = NULL;
    Mapping file;
    if (net_failed(net) ||
        !source_side_path(net->settings.source, "modules.json", &net->model->arena, &path, net->error) || !path ||
        !mapping_open(&file, path, net->error))
        return NULL;
    json_object *modules = json_parse(mapping_text(&file), net->error);
    mapping_close(&file);
    if (json_object_is_type(modules, json_type_array) && json_object_array_length(modules) <= MAX_MODULES)
        return modules;
    json_object_put(modules);
    refuse(net->top, "it must be an array of at most %d modules", MAX_MODULES);
    error_add_scope(net->error, "modules.json");
    return NULL;
}

bool is_embedder(Net *net) {
    json_object *modules = read_modules(net);
    json_object_put(modules);
    return modules || has_weight(net->top, "cls.output") || size_setting(net->top, "pooling_type", POOLS_NOTHING);
}

// Python's classes move between packages, so only the last part of a name counts.
static Text class_name(Text path) {
    size_t start = path.length;
    while (start > 0 && path.data[start - 1] != '.')
        start--;
    return text_slice(path, start, path.length);
}

static Value pool(Block b, Text mode, Value x) {
    static const char *const modes[] = {[POOL_MEAN] = "mean", [POOL_FIRST] = "cls", [POOL_MAX] = "max"};
    for (Pooling pooling = 0; pooling < COUNT_OF(modes); pooling++)
        if (text_is(mode, modes[pooling]))
            return emit(b, (Node){.op = OP_POOL, .inputs = {x}, .pooling = pooling});
    if (!text_is(mode, "lasttoken"))
        refuse(b, "the pooling mode \"%.*s\" is not supported", TEXT_ARGUMENTS(mode));
    return wanted(b.net, x);
}

// Modules. Each has a folder with its own settings and weights.

static Value pooling_module(Block b, Value x) {
    static const char *const flags[][2] = {{"pooling_mode_cls_token", "cls"},
                                           {"pooling_mode_mean_tokens", "mean"},
                                           {"pooling_mode_max_tokens", "max"},
                                           {"pooling_mode_lasttoken", "lasttoken"},
                                           {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
                                           {"pooling_mode_weightedmean_tokens", "weightedmean"}};
    const char *flagged = "mean";
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (flag_setting(b, flags[i][0], false)) {
            flagged = flags[i][1];
            count++;
        }
    if (count > 1 || has_array_setting(b, "pooling_mode"))
        refuse(b, "several pooling modes at once are not supported");
    embedder_of(b)->pools_prompt = flag_setting(b, "include_prompt", true);
    return pool(b, text_setting(b, "pooling_mode", flagged), x);
}

static Activation module_activation(Block b) {
    static const struct {
        const char *name;
        Activation activation;
    } known[] = {{"Identity", ACTIVATION_NONE}, {"Tanh", ACTIVATION_TANH}, {"ReLU", ACTIVATION_RELU},
                 {"GELU", ACTIVATION_GELU},     {"SiLU", ACTIVATION_SILU}, {"Sigmoid", ACTIVATION_SIGMOID}};
    Text name = class_name(text_setting(b, "activation_function", "Tanh"));
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (text_is(name, known[i].name))
            return known[i].activation;
    refuse(b, "unknown activation \"%.*s\"", TEXT_ARGUMENTS(name));
    return ACTIVATION_NONE;
}

static Value dense_module(Block b, Value x) {
    int width = count_setting(b, "out_features", REQUIRED);
    Value y = project(flag_setting(b, "bias", true) ? biased(b) : b, "linear", x, width);
    y = activate(b, module_activation(b), y);
    if (flag_setting(b, "use_residual", false))
        y = add(b, y, width == width_of(b, x) ? x : project(b, "residual", x, width));
    return y;
}

static Value row_times(Block b, const Weight *matrix, int row, Value x) {
    return matmul(b, weight_rows(b, matrix, row, 1), NULL, x);
}

// The sigmoid of this is the softmax of the two answers.
static Value yes_over_no(Block b, const Weight *answers, int yes, int no, Value x) {
    Value first = row_times(b, answers, yes, x);
    return add(b, first, scale(b, row_times(b, answers, no, x), -1));
}

// A decoder's logit for "yes", at its last token.
static Value logit_module(Block b, Net *model, Value x) {
    const Weight *answers = output_matrix(model, model->embeddings->columns);
    int yes = size_setting(b, "true_token_id", REQUIRED), no = size_setting(b, "false_token_id", 0);
    x = wanted(model, x);
    for (int i = 0, count = 1 + has_setting(b, "false_token_id"); i < count; i++)
        note_member(model->top, "cls.output", ".weight", i, count, weight_rows(b, answers, i ? no : yes, 1));
    forget_weight(model->top, "output.weight");
    return has_setting(b, "false_token_id") ? yes_over_no(b, answers, yes, no, x) : row_times(b, answers, yes, x);
}

static const Source *open_module(Net *net, Text path) {
    if (!path.length || strstr(path.data, ".."))
        refuse(net->top, "its folder must lie inside the model's");
    const char *folder = arena_print(&net->model->arena, "%s/%s", net->settings.source->folder, path.data);
    Source *source = folder && !net_failed(net) ? source_open(folder, net->error) : NULL;
    if (source && buffer_append(&net->model->embedder.modules, (const void *)&source, sizeof(Source *)))
        return source;
    source_close(source);
    fail_memory(net->error);
    return NULL;
}

static Value apply_module(Net *net, Text type, Text path, Value x) {
    static const Naming plain = {0};
    if (!text_is(type, "Pooling") && !text_is(type, "Dense") && !text_is(type, "LogitScore"))
        refuse(net->top, "it is not supported");
    const Source *source = net_failed(net) ? NULL : open_module(net, path);
    if (!source)
        return NO_VALUE;
    Net module = {.model = net->model, .settings = {.source = source, .naming = &plain}, .error = net->error};
    Block b = module.top = (Block){.net = &module, .layer = NO_LAYER};
    module.used = net_allocate(net, source->tensor_count + 1, sizeof *module.used);
    for (size_t i = 0; i < source->tensor_count; i++)
        net->model->parameter_count += (int64_t)source->tensors[i].count;
    if (text_is(type, "Pooling"))
        return pooling_module(b, x);
    if (text_is(type, "Dense") && source_require_model(source, net->error))
        return dense_module(b, x);
    net->model->embedder.task = TASK_RERANK;
    return net_failed(net) ? NO_VALUE : logit_module(b, net, x);
}

// The first module is the transformer. Normalising is left to the caller, who may cut the embedding first.
static Value apply_modules(Net *net, json_object *modules, Value x) {
    size_t count = json_object_array_length(modules);
    for (size_t i = 1; i < count && !net_failed(net); i++) {
        json_object *module = json_object_array_get_idx(modules, i);
        Text type = class_name(json_text(json_member(module, "type")));
        if (!text_is(type, "Normalize"))
            x = apply_module(net, type, json_text(json_member(module, "path")), x);
        else if (i + 1 < count)
            refuse(net->top, "it is supported only as the last");
        else
            net->model->embedder.normalises = true;
        if (net_failed(net))
            error_add_scope(net->error, "module %zu (%.*s)", i, TEXT_ARGUMENTS(type));
    }
    if (x && graph_node(&net->model->graph, x)->rows != ROWS_WANTED)
        refuse(net->top, "modules.json has no Pooling module: an embedding for each token is not supported");
    return x;
}

// An encoder's classifier reads the first token through a pooler, and a decoder's reads the last.
static Value classify(Block b, Value x) {
    Embedder *embedder = embedder_of(b);
    embedder->task = TASK_RERANK;
    x = pool(b, text_of(embedder->is_causal ? "lasttoken" : "cls"), x);
    if (is_gguf(b) && !embedder->is_causal && !has_weight(b, "cls"))
        refuse(b, "the classifier's pooler is missing, as llama.cpp's converter leaves it out, and scores without it "
                  "are wrong: use the safetensors folder");
    if (!embedder->is_causal)
        x = activate(b, ACTIVATION_TANH, linear(biased(b), "cls", x));
    if (is_gguf(b) && embedder->is_causal && stored_rows(b, "cls.output") == 2)
        return yes_over_no(b, bind_matrix(b, "cls.output", 2, b.net->width), 0, 1, x);
    // GGUF may store one row as a vector.
    int64_t labels = stored_rows(b, "cls.output");
    b.bias = BIAS_IF_STORED;
    return project(b, "cls.output", x, labels == b.net->width ? 1 : labels);
}

// sentence-transformers' settings, under keys of Inlay's own: a transcript is given them, and a GGUF file may have
// them.
static void exchange_flag(Block b, const char *key, bool *flag) {
    *flag = flag_setting(b, key, *flag);
    state_flag(b, key, *flag);
}

static void exchange_settings(Block b) {
    Embedder *embedder = embedder_of(b);
    exchange_flag(b, "embedder.normalises", &embedder->normalises);
    exchange_flag(b, "embedder.lowercases", &embedder->lowercases);
    exchange_flag(b, "embedder.pools_prompt", &embedder->pools_prompt);
    exchange_flag(b, "embedder.uses_chat", &embedder->uses_chat);
    exchange_flag(b, "embedder.asks_for_reply", &embedder->asks_for_reply);
    embedder->truncation = size_setting(b, "embedder.truncation", embedder->truncation);
    state_size(b, "embedder.truncation", embedder->truncation);
    Text stored = text_setting(b, "embedder.settings", "");
    if (stored.length && !embedder->settings)
        embedder->settings = json_parse_object(stored, b.net->error);
    if (!transcribes(b) || !embedder->settings)
        return;
    const char *text = print_json_checked(embedder->settings, JSON_C_TO_STRING_SPACED);
    if (text)
        state_text(b, "embedder.settings", text_of(text));
    else
        fail_memory(b.net->error);
}

static int pooling_type(const Model *model, Value output) {
    const Node *last = graph_node(&model->graph, output);
    return model->embedder.task == TASK_RERANK ? POOLS_FOR_RANK
           : last->op != OP_POOL               ? POOLS_LAST
           : last->pooling == POOL_FIRST       ? POOLS_FIRST
                                               : POOLS_MEAN;
}

// GGUF does not say whether embeddings are normalised, and the engines that read it all do so.
static Value gguf_output(Block b, Value x) {
    static const char *const modes[] = {
        [POOLS_NOTHING] = "mean", [POOLS_MEAN] = "mean", [POOLS_FIRST] = "cls", [POOLS_LAST] = "lasttoken"};
    Embedder *embedder = embedder_of(b);
    int type = size_setting(b, "pooling_type", POOLS_NOTHING);
    embedder->normalises = true;
    metadata_get_text(&b.net->settings.source->metadata, "tokenizer.chat_template.rerank", &embedder->pair_template,
                      b.net->error);
    if (type == POOLS_FOR_RANK || has_weight(b, "cls.output"))
        return classify(b, x);
    if (type > POOLS_FOR_RANK)
        refuse(b, "the pooling type %d is not supported", type);
    return net_failed(b.net) ? NO_VALUE : pool(b, text_of(modes[type]), x);
}

static void read_text_settings(Net *net) {
    Embedder *embedder = &net->model->embedder;
    json_object *own = side_json(net, "sentence_bert_config.json");
    json_object *tokenizer = side_json(net, "tokenizer_config.json");
    double length = 0;
    json_get_real(tokenizer, "model_max_length", &length, net->error);
    json_get_real(own, "max_seq_length", &length, net->error);
    embedder->truncation = length >= 1 && length < NO_TRUNCATION ? (int)length : 0;
    json_get_boolean(own, "do_lower_case", &embedder->lowercases, net->error);
    embedder->uses_chat = json_member(json_member(own, "modality_config"), "message") != NULL;
    json_get_boolean(json_member(json_member(own, "processing_kwargs"), "chat_template"), "add_generation_prompt",
                     &embedder->asks_for_reply, net->error);
    json_object_put(own);
    json_object_put(tokenizer);
}

// sentence-transformers has kept this setting in three places.
static bool scores_are_squashed(Block b) {
    Text name = text_setting(b, "sbert_ce_default_activation_function", "Sigmoid");
    if (has_setting(b, "sentence_transformers.activation_fn"))
        name = text_setting(b, "sentence_transformers.activation_fn", "");
    json_get_text(embedder_of(b)->settings, "activation_fn", &name, b.net->error);
    if (!text_is(class_name(name), "Sigmoid") && !text_is(class_name(name), "Identity"))
        refuse(b, "the score's activation \"%.*s\" is not supported", TEXT_ARGUMENTS(name));
    return text_is(class_name(name), "Sigmoid");
}

// With no modules, sentence-transformers takes the mean.
static Value folder_output(Block b, Value x) {
    Embedder *embedder = embedder_of(b);
    read_text_settings(b.net);
    embedder->settings = side_json(b.net, "config_sentence_transformers.json");
    json_object *modules = read_modules(b.net);
    if (has_weight(b, "cls.output") && (!modules || json_object_array_length(modules) == 1))
        x = classify(b, x);
    else
        x = modules ? apply_modules(b.net, modules, x) : pool(b, text_of("mean"), x);
    json_object_put(modules);
    if (text_is(json_text(json_member(embedder->settings, "model_type")), "CrossEncoder"))
        embedder->task = TASK_RERANK;
    if (embedder->task == TASK_RERANK)
        embedder->normalises = scores_are_squashed(b);
    return x;
}

Value embedder_output(Net *net, Value x, bool is_causal) {
    Embedder *embedder = &net->model->embedder;
    *embedder = (Embedder){.task = TASK_EMBED, .is_causal = is_causal, .pools_prompt = true};
    if (net_failed(net))
        return NO_VALUE;
    ignore_weight(net->top, "output");
    x = is_gguf(net->top) ? gguf_output(net->top, x) : folder_output(net->top, x);
    if (x && embedder->task == TASK_RERANK && width_of(net->top, x) != 1)
        refuse(net->top, "the classifier has %d labels, but a reranker has one", width_of(net->top, x));
    exchange_settings(net->top);
    if (transcribes(net->top))
        state_size(net->top, "pooling_type", pooling_type(net->model, x));
    return x;
}

void embedder_free(Embedder *embedder) {
    for (size_t i = 0; i < BUFFER_COUNT(&embedder->modules, Source *); i++)
        source_close(BUFFER_ITEMS(&embedder->modules, Source *)[i]);
    buffer_free(&embedder->modules);
    json_object_put(embedder->settings);
}
