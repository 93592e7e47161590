// OpenELM: head counts and FFN widths grow from layer to layer, and one matrix holds the queries, keys and values.
#include <math.h>

#include "models/architectures.h"

// config.json gives a multiple of the model's width. It is rounded to a divisor, but never down by more than a tenth.
static int derived_ffn_width(Block b) {
    double exact = positive_setting(b, "ffn_multipliers", REQUIRED) * b.net->width;
    double divisor = count_setting(b, "ffn_dim_divisor", 256);
    double width = fmax(floor(exact / divisor + 0.5), 1) * divisor;
    return (int)fmin(width < 0.9 * exact ? width + divisor : width, MAX_WIDTH);
}

static Value openelm(Net *net) {
    if (!flag_setting(net->top, "ffn_with_glu", true))
        refuse(net->top, "\"ffn_with_glu\": false is not supported");
    if (!text_is(text_setting(net->top, "normalization_layer_name", "rms_norm"), "rms_norm"))
        refuse(net->top, "a \"normalization_layer_name\" other than \"rms_norm\" is not supported");
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.head_norms = flag_setting(b, "normalize_qk_projections", is_gguf(b));
        if (!is_gguf(b))
            b.ffn_width = derived_ffn_width(b);
        x = ffn_sublayer(b, attention_sublayer(b, x));
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {
    {"token_embd", "token_embeddings", UNCHANGED},
    {"blk.#.attn_norm", "layers.#.attn_norm", UNCHANGED},
    {"blk.#.attn_qkv", "layers.#.attn.qkv_proj", UNCHANGED},
    {"blk.#.attn_q_norm", "layers.#.attn.q_norm", UNCHANGED},
    {"blk.#.attn_k_norm", "layers.#.attn.k_norm", UNCHANGED},
    {"blk.#.attn_output", "layers.#.attn.out_proj", UNCHANGED},
    {"blk.#.ffn_norm", "layers.#.ffn_norm", UNCHANGED},
    {"blk.#.ffn_gate", "layers.#.ffn.proj_1", FIRST_HALF},
    {"blk.#.ffn_up", "layers.#.ffn.proj_1", SECOND_HALF},
    {"blk.#.ffn_down", "layers.#.ffn.proj_2", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"block_count", "num_transformer_layers"},
    {"context_length", "max_context_length"},
    {"embedding_length", "model_dim"},
    {"attention.head_count", "num_query_heads"},
    {"attention.head_count_kv", "num_kv_heads"},
    {"rope.freq_base", "rope_freq_constant"},
    {"hidden_act", "activation_fn_name"},
    {"tie_word_embeddings", "share_input_output_layers"},
    {0},
};

const Architecture openelm_architecture = {
    .name = "openelm",
    .model_types = STRINGS("openelm"),
    .record = openelm,
    .naming = {tensors, keys},
    .defaults = JSON(
        {"max_context_length" : 2048, "head_dim" : 128, "rms_norm_eps" : 1e-6, "share_input_output_layers" : false}),
};
