#include "models/net/blocks.h"

#include "base/sizes.h"

Value embed(Net *net, const char *name) {
    Block b = net->top;
    // Of two tied matrices, a folder may keep either.
    if (!has_weight(b, name) && has_weight(b, "output") && flag_setting(b, "tie_word_embeddings", false))
        name = "output";
    int rows = count_setting(b, "vocab_size", (int)smaller(stored_rows(b, name), MAX_WIDTH));
    net->embeddings = bind_matrix(b, name, rows, net->width);
    return emit(b, (Node){.op = OP_LOOKUP, .lookup = {.table = net->embeddings}});
}

Value embed_positions(Net *net, const char *name) {
    const Weight *table = bind_matrix(net->top, name, net->model->trained_context, net->width);
    return emit(net->top, (Node){.op = OP_LOOKUP, .lookup = {.table = table, .by_position = true}});
}

static Value matmul(Block b, const Weight *weight, const Weight *bias, Value x) {
    return emit(b, (Node){.op = OP_MATMUL, .inputs = {x}, .matmul = {.projections = {{weight, bias}}, .count = 1}});
}

Value logits(Net *net, Value x) {
    Block b = net->top;
    if (net_failed(net))
        return NO_VALUE;
    const Weight *weight = net->embeddings;
    if (has_weight(b, "output") || !flag_setting(b, "tie_word_embeddings", true))
        weight = bind_matrix(b, "output", weight->rows, width_of(b, x));
    return matmul(b, weight, bind_bias(b, "output", net->embeddings->rows), x);
}

Value project(Block b, const char *name, Value x, int64_t width) {
    const Weight *weight = bind_matrix(b, name, width, width_of(b, x));
    return matmul(b, weight, bind_bias(b, name, width), x);
}

Value linear(Block b, const char *name, Value x) {
    return project(b, name, x, b.net->width);
}

Value heads(Block b, const char *name, Value x, int count) {
    if (count == 0)
        size_setting(b, "attention.head_count", REQUIRED);
    return project(b, name, x, (int64_t)count * b.head_size);
}

static Value constant(Block b, const Weight *vector) {
    return vector ? emit(b, (Node){.op = OP_CONSTANT, .weight = vector}) : NO_VALUE;
}

static Value normalise(Block b, const char *name, Value x, int span, bool centred) {
    const char *key = centred ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
    Norm norm = {.span = span, .epsilon = (float)positive_setting(b, key, REQUIRED), .centred = centred};
    Value gain = constant(b, bind_vector(b, name, ".weight", span));
    Value bias = constant(b, bind_bias(b, name, span));
    return emit(b, (Node){.op = OP_NORM, .inputs = {x, gain, bias}, .norm = norm});
}

Value rms_norm(Block b, const char *name, Value x) {
    b.bias = BIAS_NEVER;
    return normalise(b, name, x, width_of(b, x), false);
}

Value head_norm(Block b, const char *name, Value x) {
    b.bias = BIAS_NEVER;
    return normalise(b, name, x, b.head_size, false);
}

Value layer_norm(Block b, const char *name, Value x) {
    return normalise(b, name, x, width_of(b, x), true);
}

Value attend(Block b, Value queries, Value keys, Value values) {
    if (!flag_setting(b, "attention.causal", true))
        refuse(b, "attention that is not causal is not supported");
    Store store = {.head_count = b.kv_head_count, .window = b.window};
    Value cache = emit(b, (Node){.op = OP_STORE, .inputs = {keys, values}, .store = store});
    Attend attention = {.head_count = b.head_count, .scale = b.score_scale};
    return emit(b, (Node){.op = OP_ATTEND, .inputs = {queries, cache}, .attend = attention});
}

int optional_window(Block b) {
    if (!flag_setting(b, "use_sliding_window", false))
        return 0;
    bool slides = has_setting(b, "layer_types") ? text_is(text_setting(b, "layer_types", ""), "sliding_attention")
                                                : b.layer >= size_setting(b, "max_window_layers", REQUIRED);
    return slides ? count_setting(b, "attention.sliding_window", 0) : 0;
}

static Activation configured_activation(Block b, Activation usual) {
    static const struct {
        const char *name;
        Activation activation;
    } known[] = {{"silu", ACTIVATION_SILU},
                 {"swish", ACTIVATION_SILU},
                 {"gelu", ACTIVATION_GELU},
                 {"gelu_new", ACTIVATION_GELU_TANH},
                 {"gelu_fast", ACTIVATION_GELU_TANH},
                 {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
                 {"relu", ACTIVATION_RELU}};
    Text name = text_setting(b, "hidden_act", "");
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (text_is(name, known[i].name))
            return known[i].activation;
    if (name.length)
        refuse(b, "unknown activation \"%.*s\"", TEXT_ARGUMENTS(name));
    return usual;
}

static Value widen(Block b, const char *name, Value x) {
    return project(b, name, x, b.ffn_width ? b.ffn_width : size_setting(b, "feed_forward_length", REQUIRED));
}

Value gated_ffn(Block b, Activation usual, Value x) {
    Value gate = widen(b, "ffn_gate", x);
    Value up = widen(b, "ffn_up", x);
    return linear(b, "ffn_down", multiply(b, activate(b, configured_activation(b, usual), gate), up));
}

Value plain_ffn(Block b, Activation usual, Value x) {
    Value up = widen(b, "ffn_up", x);
    return linear(b, "ffn_down", activate(b, configured_activation(b, usual), up));
}
