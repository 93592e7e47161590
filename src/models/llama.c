// Llama 1 to 3, and the many models that share their shape, such as SmolLM2.
#include "models/architectures.h"

static Value llama(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++)
        x = llama_layer(block(net, i), x);
    return normed_logits(net, x);
}

static const TensorName tensors[] = {
    INTERLEAVED_QUERIES_AND_KEYS,
    {0},
};

const Architecture llama_architecture = {
    .name = "llama",
    .model_types = STRINGS("llama"),
    .record = llama,
    .naming.tensors = tensors,
    .defaults = JSON({"max_position_embeddings" : 2048, "rms_norm_eps" : 1e-6, "tie_word_embeddings" : false}),
    .unused = STRINGS("*.rotary_emb.inv_freq"),
};
