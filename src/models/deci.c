// DeciLM and Llama-Nemotron: Llama, after a search has shrunk or dropped each layer's attention and FFN.
#include <math.h>

#include "models/architectures.h"

#define ATTENTION "block_configs.#.attention."
#define FFN "block_configs.#.ffn."

static int described_kv_heads(Block b) {
    int group = count_setting(b, ATTENTION "n_heads_in_group", REQUIRED);
    if (b.head_count % group)
        refuse(b, "layer %d has %d heads, which do not form groups of %d", b.layer, b.head_count, group);
    return b.head_count / group;
}

static int described_ffn_width(Block b) {
    if (has_setting(b, FFN "intermediate_size"))
        return count_setting(b, FFN "intermediate_size", REQUIRED);
    double exact = floor(2 * positive_setting(b, FFN "ffn_mult", REQUIRED) * b.net->width / 3);
    return (int)fmin(ceil(exact / 256) * 256, MAX_WIDTH);
}

// Turns config.json's description of a layer into GGUF's sizes.
static Block described(Block b) {
    expect_every_layer(b, "block_configs");
    if (has_setting(b, ATTENTION "window_length"))
        refuse(b, "layer %d: \"window_length\" is not supported", b.layer);
    if (flag_setting(b, FFN "replace_with_linear", false))
        refuse(b, "layer %d: \"replace_with_linear\" is not supported for an FFN", b.layer);
    if (flag_setting(b, ATTENTION "no_op", false))
        b.head_count = b.kv_head_count = 0;
    else
        b.kv_head_count = flag_setting(b, ATTENTION "replace_with_linear", false) ? 0 : described_kv_heads(b);
    b.ffn_width = flag_setting(b, FFN "no_op", false) ? 0 : described_ffn_width(b);
    return b;
}

static Value deci(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = biased_if(block(net, i), "attention_bias");
        b.rope_neighbours = true;
        if (has_setting(b, "block_configs"))
            b = described(b);
        state_size(b, "attention.head_count", b.head_count);
        state_size(b, "attention.head_count_kv", b.kv_head_count);
        state_size(b, "feed_forward_length", b.ffn_width);
        if (b.kv_head_count)
            x = attention_sublayer(b, x);
        else if (b.head_count)
            x = add(b, x, linear(b, "attn_output", rms_norm(b, "attn_norm", x)));
        if (b.ffn_width)
            x = ffn_sublayer(biased_if(b, "mlp_bias"), x);
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {
    INTERLEAVED_QUERIES_AND_KEYS,
    {"blk.#.attn_output", "layers.#.self_attn.o_proj", UNCHANGED},
    {"blk.#.attn_output", "layers.#.self_attn.linear_attn", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"attention.head_count_kv", "num_key_value_heads_per_layer"},
    {0},
};

const Architecture deci_architecture = {
    .name = "deci",
    .model_types = STRINGS("deci", "nemotron-nas"),
    .record = deci,
    .naming = {tensors, keys},
    .defaults = JSON({"max_position_embeddings" : 2048, "rms_norm_eps" : 1e-6, "tie_word_embeddings" : false}),
    .unused = STRINGS("*.rotary_emb.inv_freq"),
};
