// Jamba: Mamba layers, with attention in a few and no positions. Some of the FFNs are experts.
#include "models/architectures.h"
#include "models/net/mamba.h"

static bool is_due(Block b, const char *period, const char *offset) {
    return b.layer % count_setting(b, period, REQUIRED) == size_setting(b, offset, REQUIRED);
}

static bool attends(Block b) {
    return is_gguf(b) ? !layer_recurs(b) : is_due(b, "attn_layer_period", "attn_layer_offset");
}

static bool has_experts(Block b) {
    if (is_gguf(b))
        return has_weight(b, "ffn_gate_inp");
    int count = size_setting(b, "expert_count", REQUIRED);
    state_size(b, "expert_count", count > 1 ? count : 0);
    return count > 1 && is_due(b, "expert_layer_period", "expert_layer_offset");
}

static Value mixture(Block b, Value x) {
    Experts e = experts(b);
    e.route.normalised = false;
    return add(b, x, expert_ffn(b, e, rms_norm(b, "ffn_norm", x)));
}

static Value jamba(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.rope = ROPE_NONE;
        if (attends(b))
            x = attention_sublayer(b, x);
        else
            x = add(b, x, mamba_mixer(b, SELECTION_NORMED_WITH_GAINS, rms_norm(b, "attn_norm", x)));
        x = has_experts(b) ? mixture(b, x) : ffn_sublayer(b, x);
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {
    MAMBA_TENSORS("mamba"),
    {"blk.#.ssm_dt_norm", "layers.#.mamba.dt_layernorm", UNCHANGED},
    {"blk.#.ssm_b_norm", "layers.#.mamba.b_layernorm", UNCHANGED},
    {"blk.#.ssm_c_norm", "layers.#.mamba.c_layernorm", UNCHANGED},
    {"blk.#.ffn_norm", "layers.#.pre_ff_layernorm", UNCHANGED},
    {"blk.#.ffn_gate", "layers.#.feed_forward.gate_proj", UNCHANGED},
    {"blk.#.ffn_up", "layers.#.feed_forward.up_proj", UNCHANGED},
    {"blk.#.ffn_down", "layers.#.feed_forward.down_proj", UNCHANGED},
    {"blk.#.ffn_gate_inp", "layers.#.feed_forward.router", UNCHANGED},
    {"blk.#.ffn_gate_exps", "layers.#.feed_forward.experts.*.gate_proj", UNCHANGED},
    {"blk.#.ffn_up_exps", "layers.#.feed_forward.experts.*.up_proj", UNCHANGED},
    {"blk.#.ffn_down_exps", "layers.#.feed_forward.experts.*.down_proj", UNCHANGED},
    {"output_norm", "final_layernorm", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    HYBRID_MAMBA_KEYS,
    {"ssm.activation", "hidden_act"},
    {"ssm.time_step_rank", "mamba_dt_rank"},
    {"use_bias", "mamba_proj_bias"},
    {0},
};

const Architecture jamba_architecture = {
    .name = "jamba",
    .model_types = STRINGS("jamba"),
    .record = jamba,
    .naming = {tensors, keys},
    .defaults = JSON({
        "max_position_embeddings" : 262144,
        "num_key_value_heads" : 8,
        "rms_norm_eps" : 1e-6,
        "num_experts" : 16,
        "num_experts_per_tok" : 2,
        "expert_layer_period" : 2,
        "expert_layer_offset" : 1,
        "attn_layer_period" : 8,
        "attn_layer_offset" : 4,
        "mamba_d_state" : 16,
        "mamba_d_conv" : 4,
        "mamba_conv_bias" : true,
        "tie_word_embeddings" : false
    }),
};
