// Nemotron-H and Nemotron 3: each layer is just one of a Mamba 2 mixer, attention without positions, an FFN or experts.
#include "base/sizes.h"
#include "models/architectures.h"
#include "models/net/mamba.h"

// The letters of "hybrid_override_pattern".
enum { MAMBA = 'M', ATTENTION = '*', FFN = '-', EXPERTS = 'E' };

static char layer_kind(Block b) {
    if (is_gguf(b) && b.ffn_width)
        return size_setting(b, "expert_count", 0) ? EXPERTS : FFN;
    if (is_gguf(b) || has_setting(b, "layer_types")) {
        Text type = text_setting(b, "layer_types", "");
        return text_is(type, "moe") ? EXPERTS : text_is(type, "mlp") ? FFN : layer_recurs(b) ? MAMBA : ATTENTION;
    }
    Text pattern = text_setting(b, "hybrid_override_pattern", "");
    if (pattern.length == (size_t)b.net->layer_count && strspn(pattern.data, "M*-E") == pattern.length)
        return pattern.data[b.layer];
    refuse(b, "\"hybrid_override_pattern\" must have one of M, *, - and E for each of %d layers", b.net->layer_count);
    return FFN;
}

// The routed experts may work in a narrower space than the router and the shared one.
static Value mixture(Block b, Value x) {
    Experts e = grouped_experts(b, true);
    e.gated = false;
    e.activation = configured_activation(b, ACTIVATION_RELU_SQUARED);
    Block outer = biased_if(b, "mlp_bias");
    int stored = is_gguf(b) ? (int)smaller(stored_rows(b, "ffn_latent_down"), MAX_WIDTH + 1) : 0;
    int latent = size_setting(b, "moe_latent_size", stored);
    state_size(b, "feed_forward_length", e.width);
    if (transcribes(b))
        b.net->transcript->architecture = nemotron_h_moe_architecture.name;
    Value routes = route(b, e, x);
    Value routed = routed_ffn(b, e, latent ? project(outer, "ffn_latent_down", x, latent) : x, routes);
    routed = latent ? linear(outer, "ffn_latent_up", routed) : routed;
    return add(b, routed, shared_ffn(outer, e, x));
}

static Value mix(Block b, Value x) {
    // GGUF tells a layer's kind by which of these it has.
    state_size(b, "attention.head_count_kv", 0);
    state_size(b, "feed_forward_length", 0);
    switch (layer_kind(b)) {
    case MAMBA:
        return mamba2_mixer(b, x);
    case ATTENTION:
        b.rope = ROPE_NONE;
        return linear(b, "attn_output", self_attention(b, x));
    case EXPERTS:
        return mixture(b, x);
    default:
        return plain_ffn(biased_if(b, "mlp_bias"), ACTIVATION_RELU_SQUARED, x);
    }
}

static Value nemotron_h(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0, count = without_prediction_layers(net); i < count; i++) {
        Block b = block(net, i);
        x = add(b, x, mix(b, rms_norm(b, "attn_norm", x)));
    }
    const char *epsilon = "attention.layer_norm_rms_epsilon"; // llama.cpp wants it under both keys.
    state_real(net->top, "attention.layer_norm_epsilon", positive_setting(net->top, epsilon, REQUIRED));
    return normed_logits(net, x);
}

static const TensorName tensors[] = {
    {"token_embd", "embeddings", UNCHANGED},
    {"token_embd", "embedding", UNCHANGED},
    {"blk.#.attn_norm", "layers.#.norm", UNCHANGED},
    MAMBA_TENSORS("mixer"),
    {"blk.#.attn_q", "layers.#.mixer.q_proj", UNCHANGED},
    {"blk.#.attn_k", "layers.#.mixer.k_proj", UNCHANGED},
    {"blk.#.attn_v", "layers.#.mixer.v_proj", UNCHANGED},
    {"blk.#.attn_output", "layers.#.mixer.o_proj", UNCHANGED},
    {"blk.#.ffn_up", "layers.#.mixer.up_proj", UNCHANGED},
    {"blk.#.ffn_down", "layers.#.mixer.down_proj", UNCHANGED},
    {"blk.#.ffn_gate_inp", "layers.#.mixer.gate", UNCHANGED},
    {"blk.#.exp_probs_b", "layers.#.mixer.gate.e_score_correction_bias", UNCHANGED},
    {"blk.#.ffn_up_exps", "layers.#.mixer.experts.*.up_proj", UNCHANGED},
    {"blk.#.ffn_down_exps", "layers.#.mixer.experts.*.down_proj", UNCHANGED},
    {"blk.#.ffn_up_shexp", "layers.#.mixer.shared_experts.up_proj", UNCHANGED},
    {"blk.#.ffn_down_shexp", "layers.#.mixer.shared_experts.down_proj", UNCHANGED},
    {"blk.#.ffn_latent_down", "layers.#.mixer.fc1_latent_proj", UNCHANGED},
    {"blk.#.ffn_latent_up", "layers.#.mixer.fc2_latent_proj", UNCHANGED},
    {"output_norm", "norm_f", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    HYBRID_MAMBA_KEYS,
    {"layer_types", "layers_block_type"},
    {"attention.layer_norm_rms_epsilon", "layer_norm_epsilon"},
    {"attention.key_length", "head_dim"},
    {"attention.key_length", "attention_head_dim"},
    {"hidden_act", "mlp_hidden_act"},
    {"ssm.activation", "mamba_hidden_act"},
    {"ssm.conv_kernel", "conv_kernel"},
    {"ssm.state_size", "ssm_state_size"},
    {"ssm.group_count", "n_groups"},
    {"ssm.time_step_rank", "mamba_num_heads"},
    {"ssm.head_size", "mamba_head_dim"},
    {"time_step_limit", "mamba_dt_limit"},
    {"expert_shared_feed_forward_length", "moe_shared_expert_intermediate_size"},
    {0},
};

const Architecture nemotron_h_architecture = {
    .name = "nemotron_h",
    .model_types = STRINGS("nemotron_h"),
    .record = nemotron_h,
    .naming = {tensors, keys},
    .defaults = JSON({
        "max_position_embeddings" : 4096,
        "num_key_value_heads" : 8,
        "head_dim" : 128,
        "layer_norm_epsilon" : 1e-5,
        "ssm_state_size" : 128,
        "mamba_num_heads" : 128,
        "mamba_head_dim" : 64,
        "n_groups" : 8,
        "conv_kernel" : 4,
        "use_conv_bias" : true,
        "num_experts_per_tok" : 2,
        "topk_group" : 1,
        "norm_topk_prob" : true,
        "tie_word_embeddings" : false
    }),
    .unused = STRINGS("mtp.*"),
};

static const Alias aliases[] = {
    {"blk.#.ffn_latent_down", "blk.#.ffn_latent_in"},
    {"blk.#.ffn_latent_up", "blk.#.ffn_latent_out"},
    {0},
};

// GGUF's name for those with experts.
const Architecture nemotron_h_moe_architecture = {
    .name = "nemotron_h_moe",
    .record = nemotron_h,
    .naming = {tensors, keys, .aliases = aliases},
    .unused = STRINGS("mtp.*"),
};
