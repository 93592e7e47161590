// Qwen 1.5, 2 and 2.5: biases on the queries, keys and values.
#include "models/architectures.h"

static Value qwen2(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = optional_window(b);
        x = add(b, x, linear(b, "attn_output", self_attention(biased(b), rms_norm(b, "attn_norm", x))));
        x = ffn_sublayer(b, x);
    }
    return normed_logits(net, x);
}

const Architecture qwen2_architecture = {
    .name = "qwen2",
    .model_types = STRINGS("qwen2"),
    .record = qwen2,
    .defaults = JSON({
        "max_position_embeddings" : 32768,
        "rms_norm_eps" : 1e-6,
        "sliding_window" : 4096,
        "max_window_layers" : 28,
        "tie_word_embeddings" : false
    }),
    .unused = STRINGS("*.rotary_emb.inv_freq"),
};
