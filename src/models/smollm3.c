// SmolLM3: Llama in which every fourth layer has no positions.
#include "models/architectures.h"

static Value smollm3(Net *net) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        bool rotates =
            flag_setting(b, "attention.rope_pattern", (i + 1) % count_setting(b, "no_rope_layer_interval", 4));
        b.rope = rotates ? ROPE_SHARED : ROPE_NONE;
        if (has_setting(b, "layer_types") ? layer_slides(b, 0)
                                          : !rotates && flag_setting(b, "use_sliding_window", false))
            b.window = size_setting(b, "attention.sliding_window", 0);
        x = llama_layer(b, x);
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {INTERLEAVED_QUERIES_AND_KEYS, {0}};

// Despite its name, this array has 1 for the layers that do rotate.
static const KeyName keys[] = {{"attention.rope_pattern", "no_rope_layers"}, {0}};

const Architecture smollm3_architecture = {
    .name = "smollm3",
    .model_types = STRINGS("smollm3"),
    .record = smollm3,
    .naming = {tensors, keys},
    .defaults =
        JSON({"max_position_embeddings" : 32768, "num_key_value_heads" : 4, "rms_norm_eps" : 1e-6, "rope_theta" : 2e6}),
};
