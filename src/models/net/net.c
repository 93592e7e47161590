#include "models/net/net.h"

#include <math.h>

#include "base/sizes.h"
#include "models/net/transcript.h"

Block block(Net *net, int layer) {
    Block b = net->top;
    b.layer = layer;
    b.head_count = size_setting(b, "attention.head_count", 0);
    b.kv_head_count = size_setting(b, "attention.head_count_kv", b.head_count);
    b.head_size = size_setting(b, "attention.key_length", b.head_count ? net->width / b.head_count : 0);
    b.ffn_width = size_setting(b, "feed_forward_length", 0);
    b.score_scale = b.head_size ? 1 / sqrtf((float)b.head_size) : 1;
    b.residual_scale = 1;
    if (b.kv_head_count && b.head_count % b.kv_head_count)
        refuse(b, "layer %d has %d heads, which its %d KV heads do not divide", layer, b.head_count, b.kv_head_count);
    return b;
}

// GGUF counts them among its blocks, and config.json does not.
int without_prediction_layers(Net *net) {
    const Source *source = net->settings.source;
    bool gguf = source_is_gguf(source);
    int extra = (int)smaller(size_setting(net->top, "nextn_predict_layers", 0), net->layer_count - 1);
    int count = net->model->layer_count = net->layer_count - (gguf ? extra : 0);
    forget_setting(net->top, "nextn_predict_layers");
    for (int layer = count; layer < count + extra && !net_failed(net); layer++) {
        char prefix[MAX_NAME];
        names_spell(prefix, "", gguf ? "blk.#." : "model.layers.#.", layer, "");
        for (size_t i = 0; i < source->tensor_count; i++)
            net->used[i] |= text_starts_with(source->tensors[i].name, text_of(prefix));
    }
    return count;
}

Block biased(Block b) {
    b.bias = BIAS_ALWAYS;
    return b;
}

Block biased_if(Block b, const char *key) {
    if (is_gguf(b))
        b.bias = BIAS_IF_STORED;
    else
        b.bias = flag_setting(b, key, false) ? BIAS_ALWAYS : BIAS_NEVER;
    return b;
}

void refuse(Block b, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(b.net->error, format, arguments);
    va_end(arguments);
}

Value emit(Block b, Node node) {
    if (net_failed(b.net))
        return NO_VALUE;
    Value value = graph_add(&b.net->model->graph, node, b.net->error);
    if (value == NO_VALUE && b.layer != NO_LAYER)
        error_add_scope(b.net->error, "layer %d", b.layer);
    return value;
}

int width_of(Block b, Value x) {
    return x == NO_VALUE ? 0 : graph_node(&b.net->model->graph, x)->width;
}

void *net_allocate(Net *net, size_t count, size_t size) {
    void *memory = net_failed(net) ? NULL : arena_allocate(&net->model->arena, count, size);
    if (!memory)
        fail_memory(net->error);
    return memory;
}
