// Qwen 3: a norm on each head of the queries and keys.
#include "models/architectures.h"

static Value qwen3(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = optional_window(b);
        Block a = biased_if(b, "attention_bias");
        Value h = rms_norm(b, "attn_norm", x);
        Value q = rope(a, head_norm(a, "attn_q_norm", heads(a, "attn_q", h, a.head_count)));
        Value k = rope(a, head_norm(a, "attn_k_norm", heads(a, "attn_k", h, a.kv_head_count)));
        Value v = heads(a, "attn_v", h, a.kv_head_count);
        x = add(b, x, linear(a, "attn_output", attend(a, q, k, v)));
        x = add(b, x, gated_ffn(b, ACTIVATION_SILU, rms_norm(b, "ffn_norm", x)));
    }
    return logits(net, rms_norm(net->top, "output_norm", wanted(net, x)));
}

const Architecture qwen3_architecture = {
    .name = "qwen3",
    .model_types = STRINGS("qwen3"),
    .record = qwen3,
    .defaults = JSON({
        "max_position_embeddings" : 32768,
        "head_dim" : 128,
        "rms_norm_eps" : 1e-6,
        "sliding_window" : 4096,
        "max_window_layers" : 28,
        "tie_word_embeddings" : false
    }),
};
