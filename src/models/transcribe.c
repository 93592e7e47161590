// The model is recorded from the folder with a transcript, and then again from the transcript, which must give the same
// graph. That also tells which of the settings that GGUF has no key for are needed.
#include "models/transcribe.h"

#include <math.h>
#include <stdio.h>

#include "base/mishap.h"
#include "base/sizes.h"
#include "graph/ops.h"
#include "models/net/transcript.h"

// GGUF's keys, after the architecture's name. The last are Inlay's, and do not show in a graph.
// clang-format off
static const char *const standard_keys[] = {
    "vocab_size", "*block_count", "context_length", "embedding_length*", "*feed_forward_length", "expert_*count",
    "expert_weights_*", "expert_gating_func", "moe_latent_size", "attention.head_count*", "attention.*_length*",
    "attention.layer_norm*", "attention.sliding_window*", "attention.causal", "attention.*scale",
    "attention.*_lora_rank", "attention.*_layers", "attention.block_skip_connection.*", "rope.freq_base*",
    "rope.dimension_*", "rope.scaling.type", "rope.scaling.factor", "rope.scaling.original_context_length",
    "rope.scaling.attn_factor", "rope.scaling.finetuned", "rope.scaling.yarn_log_multiplier", "ssm.conv_kernel",
    "ssm.inner_size", "ssm.state_size", "ssm.time_step_rank", "ssm.group_count", "ssm.dt_b_c_rms",
    "*_logit_softcapping", "embedding_scale", "residual_scale", "logit_scale", "shortconv.l_cache", "wkv.head_size",
    "time_*_extra_dim", "full_attention_interval", "pooling_type", "embedder.*", "vision.*", NULL};
// clang-format on

// GGUF holds reals as f32. A pair that does not turn has a huge divisor there.
static bool near(double a, double b) {
    return fabs(a - b) <= 2e-6 * fabs(a) + 1e-25;
}

#define SAME(member) near((double)a->member, (double)b->member)

static bool ropes_agree(const Rope *a, const Rope *b) {
    bool same = SAME(head_size) && SAME(pair_count) && SAME(neighbours) && SAME(magnitude) && !a->axes == !b->axes;
    for (int i = 0; same && i < a->pair_count; i++)
        same = SAME(frequencies[i]) && (!a->axes || SAME(axes[i]));
    return same;
}

static bool routes_agree(const Route *a, const Route *b) {
    return SAME(chosen) && SAME(sigmoid) && SAME(normalised) && SAME(factor) && SAME(group_count) &&
           (!a->group_count || (SAME(open_groups) && SAME(leaders)));
}

static bool nodes_agree(const Node *a, const Node *b) {
    if (a->op != b->op || a->width != b->width)
        return false;
    switch (a->op) {
    case OP_NORM:
        return SAME(norm.span) && SAME(norm.epsilon) && SAME(norm.centred);
    case OP_ROPE:
        return ropes_agree(&a->rope, &b->rope);
    case OP_STORE:
        return SAME(store.head_count) && SAME(store.window);
    case OP_ATTEND:
        return SAME(attend.head_count) && SAME(attend.scale) && SAME(attend.cap);
    case OP_ATTEND_SPAN:
        return SAME(attend_span.head_count) && SAME(attend_span.scale);
    case OP_CONVOLVE:
        return SAME(convolve.activation);
    case OP_LINEAR_ATTEND:
        return SAME(linear_attend.head_count) && SAME(linear_attend.epsilon);
    case OP_ROUTE:
        return routes_agree(&a->route, &b->route);
    case OP_ROUTED:
        return SAME(routed.activation) && SAME(routed.clamp.limit) && SAME(routed.clamp.slope);
    case OP_SCALE:
        return SAME(factor);
    case OP_ACTIVATE:
        return SAME(activation);
    case OP_POOL:
        return SAME(pooling);
    default:
        return true;
    }
}

// Vectors may be joined in one file and apart in the other, so constants and slices are passed over.
static const Node *next_computing(const Graph *graph, Value *value) {
    while (++*value <= graph_size(graph))
        if (graph_node(graph, *value)->op != OP_CONSTANT && graph_node(graph, *value)->op != OP_SLICE)
            return graph_node(graph, *value);
    return NULL;
}

static bool graphs_agree(const Graph *original, const Graph *other, Error *error) {
    for (Value at = 0, other_at = 0;;) {
        const Node *a = next_computing(original, &at), *b = next_computing(other, &other_at);
        if (!a && !b)
            return true;
        if (!a || !b || !nodes_agree(a, b))
            return fail(error, "it would differ in a step of the kind \"%s\"", op_rule((a ? a : b)->op)->name);
    }
}

static bool gives_same_model(const Transcription *transcription, Error *error) {
    Source view;
    Model other = {0};
    bool same = blueprint_view(&transcription->text, "the result", NULL, &view, error) &&
                model_record(&other, &view, 0, error) && graphs_agree(&transcription->model.graph, &other.graph, error);
    model_free(&other);
    arena_free(&view.arena);
    return same;
}

static bool is_own(const Field *field) {
    return !text_starts_with(field->key, text_of("general.")) && !text_starts_with(field->key, text_of("tokenizer.")) &&
           !matches_any(standard_keys, strchr(field->key.data, '.') + 1);
}

// False without an error where the file would give another model.
static bool still_gives_same_model(const Transcription *transcription, Error *error) {
    Error difference = {0};
    bool same = gives_same_model(transcription, &difference);
    return check_no_mishap(&difference, error) && same;
}

// Usually none is needed, so that is tried first.
static bool keep_needed_keys(Transcription *transcription, Error *error) {
    Blueprint *blueprint = &transcription->text;
    size_t count = 0;
    Field *own = blueprint_allocate(blueprint, BUFFER_COUNT(&blueprint->fields, Field), sizeof *own);
    for (size_t i = 0; own && i < BUFFER_COUNT(&blueprint->fields, Field); i++)
        if (is_own(&BUFFER_ITEMS(&blueprint->fields, Field)[i]))
            own[count++] = BUFFER_ITEMS(&blueprint->fields, Field)[i];
    for (size_t i = 0; i < count; i++)
        blueprint_remove(blueprint, own[i].key);
    if (still_gives_same_model(transcription, error) || failed(error))
        return !failed(error);
    for (size_t i = 0; i < count; i++)
        blueprint_put(blueprint, own[i]);
    if (!gives_same_model(transcription, error))
        return !is_mishap(error) && fail_in(error, "GGUF cannot hold this model");
    for (size_t i = 0; i < count && !failed(error); i++) {
        blueprint_remove(blueprint, own[i].key);
        if (still_gives_same_model(transcription, error))
            continue;
        blueprint_put(blueprint, own[i]);
        buffer_print(&transcription->own_keys, "%s%s", transcription->own_keys.length ? ", " : "", own[i].key.data);
    }
    return !failed(error) && (!transcription->own_keys.failed || fail_memory(error));
}

// Other engines want these even of a model that has no use for them.
static void put_unused_sizes(Blueprint *blueprint, const char *architecture) {
    for (const char *const *key = STRINGS("attention.head_count", "feed_forward_length"); *key; key++) {
        char whole[MAX_NAME];
        snprintf(whole, sizeof whole, "%s.%s", architecture, *key);
        blueprint_put_number(blueprint, whole, FIELD_U32, 0);
    }
}

static void drop_tied_output(Blueprint *blueprint) {
    PlannedTensor *output = blueprint_find(blueprint, "output.weight");
    const PlannedTensor *embeddings = blueprint_find(blueprint, "token_embd.weight");
    if (output && embeddings && output->parts->data == embeddings->parts->data)
        blueprint_drop(blueprint, output);
}

static bool transcribe_encoder(Transcription *result, const Source *folder, Transcript *text, Error *error) {
    const Vision *vision = result->model.recorded_from->vision;
    if (!vision || !holds_encoder(folder, vision))
        return true;
    Transcript own = {.blueprint = vision->projector_type ? &result->projector : &result->text};
    bool recorded = image_encoder_transcribe(&result->encoder, &result->model, folder, &own, text, error);
    char prefix[MAX_NAME];
    snprintf(prefix, sizeof prefix, "%s.vision", vision->projector_type ? "clip" : result->model.architecture);
    if (vision->projector_type) {
        blueprint_put_text(own.blueprint, "general.architecture", text_of("clip"));
        blueprint_put_text(own.blueprint, "general.type", text_of("mmproj"));
        blueprint_put_text(own.blueprint, "clip.projector_type", text_of(vision->projector_type));
        blueprint_put_number(own.blueprint, "clip.has_vision_encoder", FIELD_BOOL, true);
        blueprint_put_number(own.blueprint, "clip.use_gelu", FIELD_BOOL, true);
    }
    transcript_finish(&own, prefix);
    return recorded;
}

// Such as a tower that Inlay does not run. Stored masks and tables of frequencies are not worth a word.
static const char *find_left_out(const Source *folder, const Architecture *architecture) {
    for (const Tensor *tensor = folder->tensors; tensor < folder->tensors + folder->tensor_count; tensor++)
        if (tensor->rank > 1 && text_ends_with(tensor->name, text_of(".weight")) &&
            matches_any(architecture->unused, tensor->name.data) &&
            matches_any(STRINGS("*vision*", "*audio*", "mtp.*"), tensor->name.data))
            return tensor->name.data;
    return NULL;
}

static bool transcribe_folder(Transcription *result, const Source *folder, Error *error) {
    Transcript transcript = {.blueprint = &result->text};
    if (!model_transcribe(&result->model, folder, &transcript, error) ||
        !transcribe_encoder(result, folder, &transcript, error)) {
        buffer_free(&transcript.notes);
        return false;
    }
    const char *architecture = transcript.architecture ? transcript.architecture : result->model.architecture;
    blueprint_put_text(&result->text, "general.architecture", text_of(architecture));
    put_unused_sizes(&result->text, architecture);
    transcript_finish(&transcript, architecture);
    drop_tied_output(&result->text);
    result->left_out = find_left_out(folder, result->model.recorded_from);
    return keep_needed_keys(result, error) || fail_in(error, "%s", folder->path);
}

bool transcribe(Transcription *result, const Source *source, Error *error) {
    *result = (Transcription){0};
    if (!source_is_gguf(source))
        return transcribe_folder(result, source, error);
    blueprint_copy(&result->text, source);
    return true;
}

void transcription_free(Transcription *transcription) {
    blueprint_free(&transcription->text);
    blueprint_free(&transcription->projector);
    image_encoder_free(&transcription->encoder);
    model_free(&transcription->model);
    buffer_free(&transcription->own_keys);
}
