// Granite 3 and 4: Llama with factors on the embeddings, scores, sub-layers and logits. Some have experts, and the
// hybrids have Mamba 2 in place of most of the attention.
#include "models/architectures.h"
#include "models/net/mamba.h"

static Value record_layers(Net *net, Value (*layer)(Block b, Value x)) {
    Block top = net->top;
    Value x = scale(top, embed(net, "token_embd"), positive_setting(top, "embedding_scale", 1));
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.score_scale = (float)positive_setting(b, "attention.scale", b.score_scale);
        b.residual_scale = (float)positive_setting(b, "residual_scale", 1);
        // The converter's way to say that a model has no positions.
        if (is_gguf(b) && !flag_setting(b, "rope.scaling.finetuned", true))
            b.rope = ROPE_NONE;
        x = layer(b, x);
    }
    state_real(top, "logit_scale", positive_setting(top, "logit_scale", 1));
    x = rms_norm(top, "output_norm", wanted(net, x));
    return logits(net, scale(top, x, 1 / positive_setting(top, "logit_scale", 1)));
}

static Value hybrid_layer(Block b, Value x) {
    b.rope_neighbours = true;
    if (!is_gguf(b) && !text_is(text_setting(b, "position_embedding_type", ""), "rope"))
        b.rope = ROPE_NONE;
    state_flag(b.net->top, "rope.scaling.finetuned", b.rope != ROPE_NONE);
    if (layer_recurs(b))
        x = add(b, x, scale(b, mamba2_mixer(b, rms_norm(b, "attn_norm", x)), b.residual_scale));
    else
        x = attention_sublayer(biased_if(b, "attention_bias"), x);
    if (!size_setting(b, "expert_count", 0))
        b.ffn_width = size_setting(b, "expert_shared_feed_forward_length", b.ffn_width);
    return ffn_sublayer(b, x);
}

static Value granite(Net *net) {
    return record_layers(net, llama_layer);
}

static Value granite_hybrid(Net *net) {
    return record_layers(net, hybrid_layer);
}

static const TensorName tensors[] = {
    INTERLEAVED_QUERIES_AND_KEYS,
    {"blk.#.ffn_gate_inp", "layers.#.block_sparse_moe.router.layer", UNCHANGED},
    {"blk.#.ffn_gate_exps", "layers.#.block_sparse_moe.input_linear", FIRST_HALF},
    {"blk.#.ffn_up_exps", "layers.#.block_sparse_moe.input_linear", SECOND_HALF},
    {"blk.#.ffn_down_exps", "layers.#.block_sparse_moe.output_linear", UNCHANGED},
    MAMBA_TENSORS("mamba"),
    {"blk.#.ffn_gate", "layers.#.shared_mlp.input_linear", FIRST_HALF},
    {"blk.#.ffn_up", "layers.#.shared_mlp.input_linear", SECOND_HALF},
    {"blk.#.ffn_down", "layers.#.shared_mlp.output_linear", UNCHANGED},
    {"blk.#.ffn_gate_shexp", "layers.#.shared_mlp.input_linear", FIRST_HALF},
    {"blk.#.ffn_up_shexp", "layers.#.shared_mlp.input_linear", SECOND_HALF},
    {"blk.#.ffn_down_shexp", "layers.#.shared_mlp.output_linear", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"embedding_scale", "embedding_multiplier"},
    {"attention.scale", "attention_multiplier"},
    {"residual_scale", "residual_multiplier"},
    {"logit_scale", "logits_scaling"},
    HYBRID_MAMBA_KEYS,
    {"ssm.activation", "hidden_act"},
    {"ssm.time_step_rank", "mamba_n_heads"},
    {"use_bias", "mamba_proj_bias"},
    {"layer_types", "layers_block_type"},
    {"expert_shared_feed_forward_length", "shared_intermediate_size"},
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

const Architecture granite_hybrid_architecture = {
    .name = "granitehybrid",
    .model_types = STRINGS("granitemoehybrid"),
    .record = granite_hybrid,
    .naming = {tensors, keys},
    .defaults = JSON({
        "max_position_embeddings" : 2048,
        "attention_multiplier" : 1,
        "rms_norm_eps" : 1e-6,
        "tie_word_embeddings" : false,
        "num_local_experts" : 8,
        "num_experts_per_tok" : 2,
        "shared_intermediate_size" : 1024,
        "mamba_n_heads" : 128,
        "mamba_n_groups" : 1,
        "mamba_d_state" : 256,
        "mamba_d_conv" : 4,
        "mamba_conv_bias" : true
    }),
};
