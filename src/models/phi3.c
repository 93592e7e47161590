// Phi 3, 3.5 and 4: one matrix for the queries, keys and values, and one for the gate and the widening.
#include "models/architectures.h"

static Value phi3(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = size_setting(b, "attention.sliding_window", 0);
        b.gate_in_up = true;
        x = ffn_sublayer(b, attention_sublayer(b, x));
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {
    {"blk.#.attn_qkv", "layers.#.self_attn.qkv_proj", UNCHANGED},
    {"blk.#.ffn_up", "layers.#.mlp.gate_up_proj", UNCHANGED},
    {0},
};

const Architecture phi3_architecture = {
    .name = "phi3",
    .model_types = STRINGS("phi3"),
    .record = phi3,
    .naming.tensors = tensors,
    .defaults = JSON({
        "max_position_embeddings" : 4096,
        "original_max_position_embeddings" : 4096,
        "rms_norm_eps" : 1e-5,
        "tie_word_embeddings" : false
    }),
};
