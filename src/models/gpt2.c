// GPT-2: learnt positions, layer norms, one matrix for the queries, keys and values, and biases throughout.
#include "models/architectures.h"

static Value gpt2(Net *net) {
    Value x = embed(net, "token_embd");
    x = add(net->top, x, embed_positions(net, "position_embd"));
    for (int i = 0, width = net->width; i < net->layer_count; i++) {
        Block b = biased(block(net, i));
        b.ffn_width = count_setting(b, "feed_forward_length", 4 * width);
        if (!flag_setting(b, "scale_attn_weights", true))
            b.score_scale = 1;
        if (flag_setting(b, "scale_attn_by_inverse_layer_idx", false))
            b.score_scale /= (float)(i + 1);
        Value qkv = project(b, "attn_qkv", layer_norm(b, "attn_norm", x), 3 * (int64_t)width);
        Value q = slice(b, qkv, 0, width), k = slice(b, qkv, width, width), v = slice(b, qkv, 2 * width, width);
        x = add(b, x, linear(b, "attn_output", attend(b, q, k, v)));
        x = add(b, x, plain_ffn(b, ACTIVATION_GELU_TANH, layer_norm(b, "ffn_norm", x)));
    }
    return logits(net, layer_norm(biased(net->top), "output_norm", wanted(net, x)));
}

static const TensorName tensors[] = {
    {"token_embd", "wte", UNCHANGED},
    {"position_embd", "wpe", UNCHANGED},
    {"blk.#.attn_norm", "h.#.ln_1", UNCHANGED},
    {"blk.#.attn_qkv", "h.#.attn.c_attn", TRANSPOSED},
    {"blk.#.attn_output", "h.#.attn.c_proj", TRANSPOSED},
    {"blk.#.ffn_norm", "h.#.ln_2", UNCHANGED},
    {"blk.#.ffn_up", "h.#.mlp.c_fc", TRANSPOSED},
    {"blk.#.ffn_down", "h.#.mlp.c_proj", TRANSPOSED},
    {"output_norm", "ln_f", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"block_count", "n_layer"},
    {"context_length", "n_positions"},
    {"embedding_length", "n_embd"},
    {"feed_forward_length", "n_inner"},
    {"attention.head_count", "n_head"},
    {"hidden_act", "activation_function"},
    {0},
};

const Architecture gpt2_architecture = {
    .name = "gpt2",
    .model_types = STRINGS("gpt2"),
    .record = gpt2,
    .naming = {tensors, keys},
    .defaults = JSON({"n_positions" : 1024, "layer_norm_epsilon" : 1e-5, "tie_word_embeddings" : true}),
    .unused = STRINGS("*.attn.bias", "*.attn.masked_bias"),
};
