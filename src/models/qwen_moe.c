// Qwen 1.5, 2 and 3 with experts, which any layer may lack. The first two add a shared expert with a gate of its own.
#include "models/architectures.h"

static Value qwen2_moe(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        if (flag_setting(b, "use_sliding_window", false) && layer_slides(b, 2) &&
            (has_setting(b, "layer_types") || i < size_setting(b, "max_window_layers", REQUIRED)))
            b.window = count_setting(b, "attention.sliding_window", 0);
        x = add(b, x, linear(b, "attn_output", self_attention(biased_if(b, "qkv_bias"), rms_norm(b, "attn_norm", x))));
        x = ffn_sublayer(b, x);
    }
    return normed_logits(net, x);
}

static Value qwen3_moe(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = flag_setting(b, "use_sliding_window", false) ? count_setting(b, "attention.sliding_window", 0) : 0;
        b.head_norms = true;
        x = ffn_sublayer(b, attention_sublayer(biased_if(b, "attention_bias"), x));
    }
    return normed_logits(net, x);
}

const Architecture qwen2_moe_architecture = {
    .name = "qwen2moe",
    .model_types = STRINGS("qwen2_moe"),
    .record = qwen2_moe,
    .defaults = JSON({
        "max_position_embeddings" : 32768,
        "rms_norm_eps" : 1e-6,
        "qkv_bias" : true,
        "sliding_window" : 4096,
        "max_window_layers" : 28,
        "num_experts_per_tok" : 4,
        "norm_topk_prob" : false,
        "tie_word_embeddings" : false,
        "qwen2moe.expert_weights_norm" : false,
        "qwen2moe.expert_feed_forward_length" : 1408,
        "qwen2moe.expert_shared_feed_forward_length" : 5632
    }),
};

const Architecture qwen3_moe_architecture = {
    .name = "qwen3moe",
    .model_types = STRINGS("qwen3_moe"),
    .record = qwen3_moe,
    .defaults = JSON({
        "max_position_embeddings" : 32768,
        "rms_norm_eps" : 1e-6,
        "sliding_window" : 4096,
        "num_experts_per_tok" : 8,
        "norm_topk_prob" : false,
        "tie_word_embeddings" : false
    }),
};
