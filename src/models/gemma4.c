// Gemma 4: full layers have larger heads than sliding ones, the last layers attend to earlier layers' keys and values,
// and each layer may take an embedding of its own.
#include <math.h>

#include "models/architectures.h"

static bool slides(Block b) {
    return b.rope == ROPE_SLIDING;
}

static bool shares_cache(Block b) {
    return b.layer >= b.net->layer_count - size_setting(b.net->top, "attention.shared_kv_layers", 0);
}

static Block gemma4_block(Net *net, int layer) {
    Block b = block(net, layer);
    b.rope = layer_slides(b, 6) && layer < net->layer_count - 1 ? ROPE_SLIDING : ROPE_FULL;
    b.score_scale = 1;
    if (slides(b)) {
        b.window = count_setting(b, "attention.sliding_window", REQUIRED);
        b.head_size = count_setting(b, "attention.key_length_swa", REQUIRED);
    } else if (!is_gguf(b) && !has_setting(b, "per_layer_config")) {
        b.head_size = count_setting(b, "global_head_dim", 512);
        if (flag_setting(b, "attention_k_eq_v", false))
            b.kv_head_count = count_setting(b, "num_global_key_value_heads", b.kv_head_count);
    }
    if (shares_cache(b) && flag_setting(b, "use_double_wide_mlp", false) && b.ffn_width <= MAX_WIDTH)
        b.ffn_width *= 2;
    forget_setting(b, "use_double_wide_mlp");
    state_flag(b, "attention.sliding_window_pattern", slides(b));
    return b;
}

static Projections own_projections(Block b, Value x) {
    bool keys_are_values = is_gguf(b) ? !has_weight(b, "attn_v") && !has_weight(b, "attn_qkv")
                                      : !slides(b) && flag_setting(b, "attention_k_eq_v", false);
    if (!keys_are_values)
        return queries_keys_values(b, x);
    Value queries = heads(b, "attn_q", x, b.head_count), keys = heads(b, "attn_k", x, b.kv_head_count);
    return (Projections){queries, keys, keys};
}

// `cache` is that of the latest layer of this one's type.
static Value attention(Block b, Value x, Value *cache) {
    Value queries;
    if (shares_cache(b)) {
        if (!*cache)
            refuse(b, "layer %d shares keys and values, but no earlier layer of its type has any", b.layer);
        for (const char *const *name = STRINGS("attn_k", "attn_v", "attn_k_norm"); *name; name++)
            ignore_weight(b, *name);
        queries = heads(b, "attn_q", x, b.head_count);
    } else {
        Projections p = own_projections(b, x);
        Value keys = rope(b, head_norm(b, "attn_k_norm", p.keys));
        *cache = remember(b, keys, head_norm(b, NULL, p.values));
        queries = p.queries;
    }
    return linear(b, "attn_output", attend_to(b, rope(b, head_norm(b, "attn_q_norm", queries)), *cache));
}

static Value gemma4_experts(Block b, Value x) {
    Experts e = experts(b);
    e.activation = configured_activation(b, ACTIVATION_GELU_TANH);
    e.gains = bind_vector(b, "ffn_down_exps.scale", "", e.count);
    Value gain = scale(b, constant(b, bind_vector(b, "ffn_gate_inp.scale", "", b.net->width)), 1 / sqrt(b.net->width));
    Value routes = route(b, e, multiply(b, rms_norm(b, NULL, x), gain));
    return routed_ffn(b, e, rms_norm(b, "pre_ffw_norm_2", x), routes);
}

// Experts work beside the plain FFN, not in its place.
static Value ffn(Block b, Value x) {
    Value plain = gated_ffn(b, ACTIVATION_GELU_TANH, rms_norm(b, "ffn_norm", x));
    if (!flag_setting(b, "enable_moe_block", is_gguf(b) && has_weight(b, "ffn_gate_inp")))
        return plain;
    plain = rms_norm(b, "post_ffw_norm_1", plain);
    return add(b, plain, rms_norm(b, "post_ffw_norm_2", gemma4_experts(b, x)));
}

// Every layer's embedding, `size` wide, side by side: from the token itself, and from its ordinary embedding `x`.
static Value embed_for_layers(Block b, Value x, int size) {
    int64_t width = (int64_t)size * b.net->layer_count;
    const Weight *table =
        bind_matrix(b, "per_layer_token_embd", b.net->embeddings ? b.net->embeddings->rows : 0, width);
    Value own = scale(b, emit(b, (Node){.op = OP_LOOKUP, .lookup = {.table = table}}), sqrt(size));
    Value projected = scale(b, project(b, "per_layer_model_proj", x, width), 1 / sqrt(b.net->width));
    b.head_size = size;
    return scale(b, add(b, head_norm(b, "per_layer_proj_norm", projected), own), M_SQRT1_2);
}

static Value take_embedding(Block b, Value x, Value embeddings, int size) {
    Value gate = activate(b, configured_activation(b, ACTIVATION_GELU_TANH), project(b, "inp_gate", x, size));
    Value h = linear(b, "proj", multiply(b, gate, slice(b, embeddings, b.layer * size, size)));
    return add(b, x, rms_norm(b, "post_norm", h));
}

static Value gemma4(Net *net) {
    if (text_is(text_setting(net->top, "use_bidirectional_attention", ""), "all"))
        refuse(net->top, "\"use_bidirectional_attention\": \"all\" is not supported");
    positive_setting(net->top, "rope.freq_base", REQUIRED);
    Value x = scale(net->top, embed(net, "token_embd"), sqrt(net->width)), caches[2] = {0};
    int size = size_setting(net->top, "embedding_length_per_layer_input",
                            has_weight(net->top, "per_layer_token_embd") ? 256 : 0);
    state_size(net->top, "embedding_length_per_layer_input", size);
    Value embeddings = size ? embed_for_layers(net->top, x, size) : NO_VALUE;
    for (int i = 0; i < net->layer_count; i++) {
        Block b = gemma4_block(net, i);
        Value h = attention(biased_if(b, "attention_bias"), rms_norm(b, "attn_norm", x), &caches[slides(b)]);
        x = add(b, x, rms_norm(b, "post_attention_norm", h));
        x = add(b, x, rms_norm(b, "post_ffw_norm", ffn(b, x)));
        if (embeddings)
            x = take_embedding(b, x, embeddings, size);
        if (has_weight(b, "layer_output_scale"))
            x = scale(b, x, stored_scalar(b, "layer_output_scale", ".weight"));
    }
    return capped_logits(net, x, optional_setting(net->top, "final_logit_softcapping"));
}

static const TensorName tensors[] = {
    {"per_layer_token_embd", "embed_tokens_per_layer", UNCHANGED},
    {"per_layer_model_proj", "per_layer_model_projection", UNCHANGED},
    {"per_layer_proj_norm", "per_layer_projection_norm", UNCHANGED},
    {"blk.#.post_attention_norm", "layers.#.post_attention_layernorm", UNCHANGED},
    {"blk.#.ffn_norm", "layers.#.pre_feedforward_layernorm", UNCHANGED},
    {"blk.#.post_ffw_norm", "layers.#.post_feedforward_layernorm", UNCHANGED},
    {"blk.#.pre_ffw_norm_2", "layers.#.pre_feedforward_layernorm_2", UNCHANGED},
    {"blk.#.post_ffw_norm_1", "layers.#.post_feedforward_layernorm_1", UNCHANGED},
    {"blk.#.post_ffw_norm_2", "layers.#.post_feedforward_layernorm_2", UNCHANGED},
    {"blk.#.ffn_gate_inp", "layers.#.router.proj", UNCHANGED},
    {"blk.#.ffn_gate_inp.scale", "layers.#.router.scale", UNCHANGED},
    {"blk.#.ffn_gate_up_exps", "layers.#.experts.gate_up_proj", UNCHANGED},
    {"blk.#.ffn_down_exps", "layers.#.experts.down_proj", UNCHANGED},
    {"blk.#.ffn_down_exps.scale", "layers.#.router.per_expert_scale", UNCHANGED},
    {"blk.#.inp_gate", "layers.#.per_layer_input_gate", UNCHANGED},
    {"blk.#.proj", "layers.#.per_layer_projection", UNCHANGED},
    {"blk.#.post_norm", "layers.#.post_per_layer_input_norm", UNCHANGED},
    {"blk.#.layer_output_scale", "layers.#.layer_scalar", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"hidden_act", "hidden_activation"},
    {"expert_used_count", "top_k_experts"},
    {"expert_feed_forward_length", "expert_intermediate_size"},
    {"attention.key_length_swa", "head_dim"},
    {"attention.shared_kv_layers", "num_kv_shared_layers"},
    {"embedding_length_per_layer_input", "hidden_size_per_layer_input"},
    {0},
};

static const Alias aliases[] = {{"blk.#.ffn_down_exps.scale", "blk.#.ffn_gate_inp.per_expert_scale"}, {0}};

const Architecture gemma4_architecture = {
    .name = "gemma4",
    .model_types = STRINGS("gemma4", "gemma4_text", "gemma4_unified", "gemma4_unified_text"),
    .record = gemma4,
    .naming = {tensors, keys, .aliases = aliases},
    .defaults = JSON({
        "max_position_embeddings" : 131072,
        "num_attention_heads" : 8,
        "num_key_value_heads" : 4,
        "head_dim" : 256,
        "rms_norm_eps" : 1e-6
    }),
    .unused = STRINGS("*vision*", "*audio*", "v.*", "a.*", "mm.*"),
};
