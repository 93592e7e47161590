// Qwen 3: a norm on each head of the queries and keys. Its embedders and rerankers differ only in their output.
#include "models/architectures.h"
#include "models/net/embedder.h"

static Value qwen3(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = optional_window(b);
        b.head_norms = true;
        x = attention_sublayer(biased_if(b, "attention_bias"), x);
        x = ffn_sublayer(b, x);
    }
    return is_embedder(net) ? embedder_output(net, rms_norm(net->top, "output_norm", x), true) : normed_logits(net, x);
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
