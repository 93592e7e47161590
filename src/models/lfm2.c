// LFM2: short gated convolutions, with attention in some layers.
#include <math.h>

#include "base/sizes.h"
#include "models/architectures.h"
#include "models/net/recurrent.h"

static Value short_convolution(Block b, Value x) {
    int width = b.net->width;
    state_size(b, "attention.head_count_kv", 0);
    Value all = project(b, "shortconv.in_proj", x, 3 * (int64_t)width);
    Value before = slice(b, all, 0, width), after = slice(b, all, width, width);
    x = multiply(b, before, slice(b, all, 2 * width, width));
    x = convolve(b, "shortconv.conv", x, count_setting(b, "shortconv.l_cache", REQUIRED), ACTIVATION_NONE);
    return linear(b, "shortconv.out_proj", multiply(b, after, x));
}

static bool convolves(Block b) {
    if (is_gguf(b) || has_setting(b, "layer_types"))
        return layer_recurs(b);
    return has_setting(b, "full_attn_idxs") && !lists_layer(b, "full_attn_idxs");
}

// config.json states the width of a plain FFN, from which the gated one's is derived. Some of Ollama's files repeat it.
static int ffn_width(Block b) {
    if (is_gguf(b) && has_weight(b, "ffn_gate"))
        return (int)smaller(stored_rows(b, "ffn_gate"), MAX_WIDTH + 1);
    if (!flag_setting(b, "block_auto_adjust_ff_dim", false))
        return b.ffn_width;
    int64_t width = 2 * (int64_t)b.ffn_width / 3;
    if (!has_setting(b, "block_ffn_dim_multiplier"))
        return (int)width;
    width = (int64_t)fmin((double)width * positive_setting(b, "block_ffn_dim_multiplier", 1), MAX_WIDTH + 1);
    return (int)round_up(width, count_setting(b, "block_multiple_of", REQUIRED));
}

static Value lfm2(Net *net) {
    if (is_gguf(net->top) && size_setting(net->top, "attention.sliding_window", 0))
        refuse(net->top, "an lfm2 with \"attention.sliding_window\" is not supported");
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.head_norms = true;
        b.ffn_width = ffn_width(b);
        if (convolves(b))
            x = add(b, x, short_convolution(biased_if(b, "conv_bias"), rms_norm(b, "attn_norm", x)));
        else
            x = attention_sublayer(b, x);
        x = ffn_sublayer(b, x);
    }
    return logits(net, rms_norm(net->top, "token_embd_norm", wanted(net, x)));
}

static const TensorName tensors[] = {
    {"blk.#.attn_norm", "layers.#.operator_norm", UNCHANGED},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_layernorm", UNCHANGED},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_layernorm", UNCHANGED},
    {"blk.#.attn_output", "layers.#.self_attn.out_proj", UNCHANGED},
    {"blk.#.shortconv.in_proj", "layers.#.conv.in_proj", UNCHANGED},
    {"blk.#.shortconv.conv", "layers.#.conv.conv", UNCHANGED},
    {"blk.#.shortconv.out_proj", "layers.#.conv.out_proj", UNCHANGED},
    {"blk.#.ffn_norm", "layers.#.ffn_norm", UNCHANGED},
    {"blk.#.ffn_gate", "layers.#.feed_forward.w1", UNCHANGED},
    {"blk.#.ffn_up", "layers.#.feed_forward.w3", UNCHANGED},
    {"blk.#.ffn_down", "layers.#.feed_forward.w2", UNCHANGED},
    {"token_embd_norm", "embedding_norm", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"attention.layer_norm_rms_epsilon", "norm_eps"},
    {"feed_forward_length", "block_ff_dim"},
    {"shortconv.l_cache", "conv_L_cache"},
    {"tie_word_embeddings", "tie_embedding"},
    {0},
};

static const Alias aliases[] = {{"token_embd_norm", "output_norm"}, {0}};

const Architecture lfm2_architecture = {
    .name = "lfm2",
    .model_types = STRINGS("lfm2"),
    .record = lfm2,
    .naming = {tensors, keys, .aliases = aliases},
    .defaults = JSON({
        "max_position_embeddings" : 128000,
        "num_key_value_heads" : 8,
        "norm_eps" : 1e-5,
        "rope_theta" : 1e6,
        "conv_L_cache" : 3,
        "block_auto_adjust_ff_dim" : true,
        "block_ffn_dim_multiplier" : 1,
        "block_multiple_of" : 256
    }),
};
