#include "models/net/blocks.h"

#include "base/sizes.h"
#include "models/net/experts.h"

Value embed(Net *net, const char *name) {
    Block b = net->top;
    // Of two tied matrices, a folder may keep either.
    if (!has_weight(b, name) && has_weight(b, "output") && flag_setting(b, "tie_word_embeddings", false))
        name = "output";
    int rows = count_setting(b, "vocab_size", (int)smaller(stored_rows(b, name), MAX_WIDTH));
    net->embeddings = bind_matrix(b, name, rows, net->width);
    rename_noted(b, "output.weight", "token_embd.weight");
    return emit(b, (Node){.op = OP_LOOKUP, .lookup = {.table = net->embeddings}});
}

Value embed_positions(Net *net, const char *name) {
    const Weight *table = bind_matrix(net->top, name, net->model->trained_context, net->width);
    return emit(net->top, (Node){.op = OP_LOOKUP, .lookup = {.table = table, .by_position = true}});
}

Value matmul(Block b, const Weight *weight, const Weight *bias, Value x) {
    return emit(b, (Node){.op = OP_MATMUL, .inputs = {x}, .matmul = {.projections = {{weight, bias}}, .count = 1}});
}

const Weight *output_matrix(Net *net, int columns) {
    bool is_tied = !has_weight(net->top, "output") && flag_setting(net->top, "tie_word_embeddings", true);
    return is_tied ? net->embeddings : bind_matrix(net->top, "output", net->embeddings->rows, columns);
}

Value logits(Net *net, Value x) {
    Block b = net->top;
    if (net_failed(net))
        return NO_VALUE;
    const Weight *weight = output_matrix(net, width_of(b, x));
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

static Value normalise(Block b, const char *name, Value x, int span, bool centred) {
    const char *key = centred ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
    Norm norm = {.span = span,
                 .epsilon = (float)positive_setting(b, key, b.assumed.epsilon ? b.assumed.epsilon : REQUIRED),
                 .centred = centred};
    Value gain = name ? constant(b, bind_vector(b, name, ".weight", span)) : NO_VALUE;
    Value bias = name ? constant(b, bind_bias(b, name, span)) : NO_VALUE;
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

static Value emit_store(Block b, Value keys, Value values, bool latent) {
    if (!flag_setting(b, "attention.causal", true))
        refuse(b, "attention that is not causal is not supported");
    // This key is Inlay's own, for windows that an architecture's GGUF files have no way to state.
    int window = size_setting(b, "attention.layer_windows", b.window);
    state_size(b, "attention.layer_windows", window);
    Store store = {.head_count = b.kv_head_count, .window = window, .latent = latent};
    return emit(b, (Node){.op = OP_STORE, .inputs = {keys, values}, .store = store});
}

Value remember(Block b, Value keys, Value values) {
    return emit_store(b, keys, values, false);
}

Value remember_latent(Block b, Value keys, Value latent) {
    return emit_store(b, keys, latent, true);
}

static void state_heads(Block b) {
    bool sliding = b.rope == ROPE_SLIDING;
    state_size(b, "attention.head_count_kv", b.kv_head_count);
    state_size(b.net->top, sliding ? "attention.key_length_swa" : "attention.key_length", b.head_size);
    state_size(b.net->top, sliding ? "attention.value_length_swa" : "attention.value_length", b.head_size);
}

Value attend_to(Block b, Value queries, Value cache) {
    state_heads(b);
    Attend attention = {.head_count = b.head_count, .scale = b.score_scale, .cap = b.score_cap};
    Value sinks = b.sinks ? constant(b, bind_vector(b, "attn_sinks", ".weight", b.head_count)) : NO_VALUE;
    return emit(b, (Node){.op = OP_ATTEND, .inputs = {queries, cache, sinks}, .attend = attention});
}

Value attend(Block b, Value queries, Value keys, Value values) {
    return attend_to(b, queries, remember(b, keys, values));
}

Value attend_span(Block b, Value queries, Value keys, Value values) {
    state_heads(b);
    state_flag(b.net->top, "attention.causal", false);
    AttendSpan attention = {b.head_count, b.kv_head_count, b.score_scale};
    return emit(b, (Node){.op = OP_ATTEND_SPAN, .inputs = {queries, keys, values}, .attend_span = attention});
}

bool layer_slides(Block b, int period) {
    static const char pattern[] = "attention.sliding_window_pattern";
    if (has_setting(b, "layer_types")) {
        Text type = text_setting(b, "layer_types", "");
        if (!text_is(type, "sliding_attention") && !text_is(type, "full_attention"))
            refuse(b, "layer %d has the unknown type \"%.*s\"", b.layer, TEXT_ARGUMENTS(type));
        return text_is(type, "sliding_attention");
    }
    if (has_array_setting(b, pattern))
        return flag_setting(b, pattern, false);
    period = size_setting(b, pattern, period);
    return period == 0 || (b.layer + 1) % period != 0;
}

int optional_window(Block b) {
    if (!flag_setting(b, "use_sliding_window", false))
        return 0;
    bool slides =
        has_setting(b, "layer_types") ? layer_slides(b, 0) : b.layer >= size_setting(b, "max_window_layers", REQUIRED);
    return slides ? count_setting(b, "attention.sliding_window", 0) : 0;
}

Activation configured_activation(Block b, Activation usual) {
    static const struct {
        const char *name;
        Activation activation;
    } known[] = {{"silu", ACTIVATION_SILU},           {"swish", ACTIVATION_SILU},
                 {"gelu", ACTIVATION_GELU},           {"gelu_new", ACTIVATION_GELU_TANH},
                 {"gelu_fast", ACTIVATION_GELU_TANH}, {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
                 {"relu", ACTIVATION_RELU},           {"relu2", ACTIVATION_RELU_SQUARED},
                 {"sqrelu", ACTIVATION_RELU_SQUARED}};
    Text name = text_setting(b, "hidden_act", "");
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (text_is(name, known[i].name))
            return known[i].activation;
    if (name.length)
        refuse(b, "unknown activation \"%.*s\"", TEXT_ARGUMENTS(name));
    return usual;
}

static Value widen(Block b, const char *name, Value x) {
    state_size(b, "feed_forward_length", b.ffn_width);
    return project(b, name, x, b.ffn_width ? b.ffn_width : size_setting(b, "feed_forward_length", REQUIRED));
}

Value gated_ffn(Block b, Activation usual, Value x) {
    Value gate, up;
    if (b.gate_in_up) {
        const Weight *both = bind_matrix(b, "ffn_up", 2 * (int64_t)b.ffn_width, width_of(b, x));
        gate = matmul(b, weight_rows(b, both, 0, b.ffn_width), NULL, x);
        up = matmul(b, weight_rows(b, both, b.ffn_width, b.ffn_width), NULL, x);
    } else {
        gate = widen(b, "ffn_gate", x);
        up = widen(b, "ffn_up", x);
    }
    return linear(b, "ffn_down", multiply(b, activate(b, configured_activation(b, usual), gate), up));
}

Value plain_ffn(Block b, Activation usual, Value x) {
    Value up = widen(b, "ffn_up", x);
    return linear(b, "ffn_down", activate(b, configured_activation(b, usual), up));
}

Projections queries_keys_values(Block b, Value x) {
    if (b.head_count && !b.kv_head_count)
        refuse(b, "layer %d has no KV heads", b.layer);
    if (!b.head_count && b.kv_head_count && has_setting(b, "attention.head_count"))
        refuse(b, "layer %d has KV heads but no heads", b.layer);
    Projections p;
    if (has_weight(b, "attn_qkv")) {
        Value all = project(b, "attn_qkv", x, (b.head_count + 2 * (int64_t)b.kv_head_count) * b.head_size);
        int queries = all ? b.head_count * b.head_size : 0, keys = all ? b.kv_head_count * b.head_size : 0;
        p.queries = slice(b, all, 0, queries);
        p.keys = slice(b, all, queries, keys);
        p.values = slice(b, all, queries + keys, keys);
    } else {
        p.queries = heads(b, "attn_q", x, b.head_count);
        p.keys = heads(b, "attn_k", x, b.kv_head_count);
        p.values = heads(b, "attn_v", x, b.kv_head_count);
    }
    return p;
}

static Value positioned(Block b, const char *norm, Value x) {
    return rope(b, b.head_norms ? head_norm(b, norm, x) : x);
}

Value self_attention(Block b, Value x) {
    Projections p = queries_keys_values(b, x);
    Value queries = positioned(b, "attn_q_norm", p.queries), keys = positioned(b, "attn_k_norm", p.keys);
    return attend(b, b.query_factors ? multiply(b, queries, b.query_factors) : queries, keys, p.values);
}

Value attention_sublayer(Block b, Value x) {
    Value result = linear(b, "attn_output", self_attention(b, rms_norm(b, "attn_norm", x)));
    return add(b, x, scale(b, result, b.residual_scale));
}

Value ffn_sublayer(Block b, Value x) {
    Value h = rms_norm(b, "ffn_norm", x);
    Value result = has_weight(b, "ffn_gate_inp") ? expert_ffn(b, experts(b), h) : gated_ffn(b, ACTIVATION_SILU, h);
    return add(b, x, scale(b, result, b.residual_scale));
}

Value llama_layer(Block b, Value x) {
    b.rope_neighbours = true;
    return ffn_sublayer(biased_if(b, "mlp_bias"), attention_sublayer(biased_if(b, "attention_bias"), x));
}

Value normed_logits(Net *net, Value x) {
    return logits(net, rms_norm(net->top, "output_norm", wanted(net, x)));
}

Value capped_logits(Net *net, Value x, double cap) {
    if (cap == 0)
        return normed_logits(net, x);
    // Dividing first lets the matmul take in the tanh.
    Block b = net->top;
    x = scale(b, rms_norm(b, "output_norm", wanted(net, x)), 1 / cap);
    return scale(b, activate(b, ACTIVATION_TANH, logits(net, x)), cap);
}
