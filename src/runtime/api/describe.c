// Facts about a model and the machine.
#include <inttypes.h>

#include "backend/openvino/openvino.h"
#include "base/mishap.h"
#include "models/net/net.h"
#include "runtime/api/handles.h"
#include "runtime/engine/gallery.h"
#include "runtime/generation/text_stream.h"

static bool is_first_of_type(const Source *source, size_t index) {
    for (size_t i = index; i-- > 0;)
        if (strcmp(source->tensors[i].type_name, source->tensors[index].type_name) == 0)
            return false;
    return true;
}

static void describe_type(const Source *source, const char *name, Buffer *out) {
    size_t tensors = 0, parameters = 0, bytes = 0;
    for (const Tensor *tensor = source->tensors; tensor < source->tensors + source->tensor_count; tensor++) {
        if (strcmp(tensor->type_name, name) == 0) {
            tensors++;
            parameters += tensor->count;
            bytes += tensor->bytes;
        }
    }
    buffer_print(out, "\"%s\":{\"tensors\":%zu,\"parameters\":%zu,\"bytes\":%zu}", name, tensors, parameters, bytes);
}

static void describe_types(const Source *source, Buffer *out) {
    buffer_print(out, ",\"tensor_types\":{");
    for (size_t i = 0; i < source->tensor_count; i++) {
        if (is_first_of_type(source, i)) {
            buffer_print(out, "%s", i ? "," : "");
            describe_type(source, source->tensors[i].type_name, out);
        }
    }
    buffer_print(out, "}");
}

static void describe_memory(const inlay_model *model, const ImageEncoder *encoder, Buffer *out) {
    CacheSizes cache = cache_sizes(&model->recorded.graph, model->recorded.context);
    size_t weights = stored_bytes(model->weights) + stored_bytes(encoder ? encoder->mmproj : NULL) +
                     stored_bytes(model->draft ? model->draft->source : NULL);
    buffer_print(out, ",\"weight_bytes\":%zu,\"cache_bytes_per_token\":%zu,\"full_context_bytes\":%zu", weights,
                 cache.per_token, weights + cache.most);
    buffer_print(out, ",\"window\":%d,\"window_bytes_per_token\":%zu,\"state_bytes\":%zu", cache.window,
                 cache.window_per_token, cache.state);
    const MemoryPlan *plan = &model->memory;
    buffer_print(out, ",\"memory\":%" PRId64 ",\"held_bytes\":%zu,\"mapped_bytes\":%zu", plan->budget,
                 plan->footprint.held, plan->footprint.mapped);
    buffer_print(out, ",\"cache_room_bytes\":%zu,\"cache_room_tokens\":%d,\"least_memory\":%zu", plan->cache_room,
                 plan->cache_tokens, plan->footprint.least + plan->cache_room);
}

typedef struct {
    int64_t int8, bf16, floats;
    size_t bytes;
} Work;

static void add_work(Work *work, const Node *node, const Weight *weight, int times) {
    int64_t *operations = format_is_quantised(weight->format) ? &work->int8
                          : weight->format->id == FORMAT_BF16 ? &work->bf16
                                                              : &work->floats;
    if (node->rows == ROWS_TOKENS)
        *operations += 2 * (int64_t)weight->rows * weight->columns * times;
    work->bytes += weight_bytes(weight) * times;
}

// What a token costs at least. It reads only the experts that it chose, and a prompt's tokens skip the matrices that
// only give logits.
static void describe_work(const Graph *graph, Buffer *out) {
    Work work = {0};
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        for (int i = 0; node->op == OP_MATMUL && i < node->matmul.count; i++)
            add_work(&work, node, node->matmul.projections[i].weight, 1);
        for (int i = 0; node->op == OP_ROUTED && i < routed_stack_count(&node->routed); i++)
            add_work(&work, node, node->routed.stacks[i]->weight, node->routed.slots);
    }
    buffer_print(out,
                 ",\"per_token\":{\"int8_operations\":%" PRId64 ",\"bf16_operations\":%" PRId64
                 ",\"float_operations\":%" PRId64 ",\"read_bytes\":%zu}",
                 work.int8, work.bf16, work.floats, work.bytes);
}

static void describe_encoder(const Source *source, const ImageEncoder *encoder, Buffer *out) {
    size_t parameters, bytes = encoder_bytes(source, encoder, &parameters);
    buffer_print(out, ",\"image_encoder\":{\"parameters\":%zu,\"weight_bytes\":%zu,\"mmproj\":%s}", parameters, bytes,
                 encoder->mmproj ? "true" : "false");
}

static void describe_task(const inlay_model *model, Buffer *out) {
    static const char *const names[] = {[TASK_GENERATE] = "generate", [TASK_EMBED] = "embed", [TASK_RERANK] = "rerank"};
    ModelTask task = model->recorded.embedder.task;
    buffer_print(out, ",\"task\":\"%s\"", names[task]);
    if (task == TASK_GENERATE) {
        buffer_print(out, ",\"sampling\":");
        sampling_describe(&model->config.sampling, out);
    } else {
        buffer_print(out, ",\"dimensions\":%d", model->recorded.output_width);
    }
}

char *inlay_model_describe(inlay_model *model) {
    Error error = {0};
    if (!model_load(model, PART_CONFIG | PART_MEMORY, &error))
        return report_null(&error);
    const Model *facts = &model->recorded;
    Buffer out = {0};
    buffer_print(&out,
                 "{\"architecture\":\"%s\",\"format\":\"%s\",\"parameters\":%" PRId64 ",\"layers\":%d,\"width\":%d,"
                 "\"vocabulary\":%d,\"trained_context\":%d,\"context\":%d,\"file_bytes\":%zu",
                 facts->architecture, source_is_gguf(model->source) ? "gguf" : "safetensors", facts->parameter_count,
                 facts->layer_count, facts->width, facts->vocabulary_size, facts->trained_context, facts->context,
                 model->source->file_bytes);
    Error blindness = {0};
    const ImageEncoder *encoder = gallery_encoder(model->gallery, &blindness);
    check_no_mishap(&blindness, &error);
    describe_memory(model, encoder, &out);
    if (encoder) {
        describe_encoder(model->source, encoder, &out);
    } else if (facts->recorded_from->vision) {
        buffer_print(&out, ",\"image_refusal\":");
        append_mended_json_string(&out, text_of(blindness.message));
    }
    describe_types(model->weights, &out);
    describe_work(&facts->graph, &out);
    describe_task(model, &out);
    if (openvino_is_named(model->engine_options.backend)) {
        buffer_print(&out, ",\"openvino\":");
        openvino_describe(model->engine_options.backend, &facts->graph, &out, &error);
    }
    if (model->spread.team)
        buffer_print(&out, ",\"rank_count\":%d", model->spread.team->count);
    if (model->loaded & PART_ENGINE)
        buffer_print(&out, ",\"backend\":\"%s\",\"threads\":%d", engine_backend_name(model->engine),
                     engine_thread_count(model->engine));
    if (model->loaded & PART_ENGINE)
        engine_describe_ranks(model->engine, &out);
    buffer_print(&out, "}");
    return hand_over(&out, NULL, &error);
}

char *inlay_model_graph(inlay_model *model, const char *pass, int32_t graphviz) {
    Error error = {0};
    Buffer out = {0};
    if (model_load(model, PART_GRAPH, &error))
        backend_show(model->engine_options.backend, &model->recorded.graph, pass, graphviz, &out, &error);
    return hand_over(&out, NULL, &error);
}

char *inlay_model_measure(inlay_model *model) {
    Error error = {0};
    MachineLimits limits;
    if (!model_load(model, PART_ENGINE, &error) || !engine_measure_limits(model->engine, &limits, &error))
        return report_null(&error);
    Buffer out = {0};
    buffer_print(&out,
                 "{\"int8_operations\":%.0f,\"bf16_operations\":%.0f,\"float_operations\":%.0f,\"read_bytes\":%.0f}",
                 limits.int8_operations, limits.bf16_operations, limits.float_operations, limits.read_bytes);
    return hand_over(&out, NULL, &error);
}
