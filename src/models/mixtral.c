// Mixtral: Llama's layers with eight experts. Its GGUF files are `llama` ones.
#include "models/architectures.h"

static Value mixtral(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = count_setting(b, "attention.sliding_window", 0);
        x = llama_layer(b, x);
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {
    INTERLEAVED_QUERIES_AND_KEYS,
    {"blk.#.ffn_gate_inp", "layers.#.block_sparse_moe.gate", UNCHANGED},
    {"blk.#.ffn_gate_exps", "layers.#.block_sparse_moe.experts.*.w1", UNCHANGED},
    {"blk.#.ffn_down_exps", "layers.#.block_sparse_moe.experts.*.w2", UNCHANGED},
    {"blk.#.ffn_up_exps", "layers.#.block_sparse_moe.experts.*.w3", UNCHANGED},
    {0},
};

const Architecture mixtral_architecture = {
    .name = "llama",
    .model_types = STRINGS("mixtral"),
    .record = mixtral,
    .naming.tensors = tensors,
    .defaults = JSON({
        "max_position_embeddings" : 131072,
        "num_key_value_heads" : 8,
        "num_local_experts" : 8,
        "num_experts_per_tok" : 2,
        "rms_norm_eps" : 1e-5,
        "rope_theta" : 1e6,
        "tie_word_embeddings" : false
    }),
};
