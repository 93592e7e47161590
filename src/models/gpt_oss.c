// gpt-oss: attention with sinks, a window in every other layer, and experts with biases and a clamped gate.
#include "models/architectures.h"

static Value gpt_oss(Net *net) {
    if (!has_setting(net->top, "rope.scaling.type"))
        refuse(net->top, "the settings of RoPE's scaling are missing");
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = layer_slides(b, 2) ? count_setting(b, "attention.sliding_window", REQUIRED) : 0;
        b.sinks = true;
        x = attention_sublayer(biased_if(b, "attention_bias"), x);
        Experts e = experts(b);
        e.clamp.limit = (float)positive_setting(b, "swiglu_limit", 7);
        e.clamp.slope = (float)positive_setting(b, "swiglu_alpha", 1.702);
        x = add(b, x, expert_ffn(biased(b), e, rms_norm(b, "post_attention_norm", x)));
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {
    {"blk.#.post_attention_norm", "layers.#.post_attention_layernorm", UNCHANGED},
    {"blk.#.ffn_gate_inp", "layers.#.mlp.router", UNCHANGED},
    {"blk.#.ffn_gate_exps", "layers.#.mlp.experts.gate_up_proj", EVEN_OUTPUTS},
    {"blk.#.ffn_up_exps", "layers.#.mlp.experts.gate_up_proj", ODD_OUTPUTS},
    {"blk.#.ffn_down_exps", "layers.#.mlp.experts.down_proj", TRANSPOSED},
    {0},
};

// The model was trained without rounding YaRN's range, which its GGUF files do not say.
const Architecture gpt_oss_architecture = {
    .name = "gpt-oss",
    .model_types = STRINGS("gpt_oss"),
    .record = gpt_oss,
    .naming.tensors = tensors,
    .defaults = JSON({
        "max_position_embeddings" : 131072,
        "head_dim" : 64,
        "attention_bias" : true,
        "sliding_window" : 128,
        "num_experts_per_tok" : 4,
        "rms_norm_eps" : 1e-5,
        "rope_theta" : 150000,
        "tie_word_embeddings" : false,
        "gpt-oss.rope.scaling.yarn_truncate" : false
    }),
};

static const Alias aliases[] = {
    {"blk.#.attn_output", "blk.#.attn_out"},
    {"blk.#.post_attention_norm", "blk.#.ffn_norm"},
    {0},
};

const Architecture gpt_oss_ollama_architecture = {
    .name = "gptoss",
    .record = gpt_oss,
    .naming.aliases = aliases,
    .defaults = JSON({"gptoss.rope.scaling.type" : "yarn", "gptoss.rope.scaling.yarn_truncate" : false}),
};
