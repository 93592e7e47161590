// Granite 3, with or without experts, and the dense Granite 4: Llama with factors on the embeddings, scores, sub-layers
// and logits.
#include "models/architectures.h"

static Value granite(Net *net) {
    Block top = net->top;
    Value x = scale(top, embed(net, "token_embd"), positive_setting(top, "embedding_scale", 1));
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.score_scale = (float)positive_setting(b, "attention.scale", b.score_scale);
        b.residual_scale = (float)positive_setting(b, "residual_scale", 1);
        // The converter's way to say that a model has no positions.
        if (is_gguf(b) && !flag_setting(b, "rope.scaling.finetuned", true))
            b.rope = ROPE_NONE;
        x = llama_layer(b, x);
    }
    x = rms_norm(top, "output_norm", wanted(net, x));
    return logits(net, scale(top, x, 1 / positive_setting(top, "logit_scale", 1)));
}

static const TensorName tensors[] = {
    INTERLEAVED_QUERIES_AND_KEYS,
    {"blk.#.ffn_gate_inp", "layers.#.block_sparse_moe.router.layer", UNCHANGED},
    {"blk.#.ffn_gate_exps", "layers.#.block_sparse_moe.input_linear", FIRST_HALF},
    {"blk.#.ffn_up_exps", "layers.#.block_sparse_moe.input_linear", SECOND_HALF},
    {"blk.#.ffn_down_exps", "layers.#.block_sparse_moe.output_linear", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"embedding_scale", "embedding_multiplier"},
    {"attention.scale", "attention_multiplier"},
    {"residual_scale", "residual_multiplier"},
    {"logit_scale", "logits_scaling"},
    {0},
};

static const char defaults[] = JSON({
    "max_position_embeddings" : 2048,
    "attention_multiplier" : 1,
    "rms_norm_eps" : 1e-6,
    "tie_word_embeddings" : false
});

const Architecture granite_architecture = {
    .name = "granite",
    .model_types = STRINGS("granite"),
    .record = granite,
    .naming = {tensors, keys},
    .defaults = defaults,
};

const Architecture granite_moe_architecture = {
    .name = "granitemoe",
    .model_types = STRINGS("granitemoe"),
    .record = granite,
    .naming = {tensors, keys},
    .defaults = defaults,
};
