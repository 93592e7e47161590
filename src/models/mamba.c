// Mamba, Falcon Mamba and Mamba 2: a selective scan in every layer, and neither attention nor FFNs.
#include "models/net/mamba.h"
#include "models/architectures.h"

static Value record_layers(Net *net, Value (*mixer)(Block b, Value x)) {
    Value x = embed(net, "token_embd");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        x = add(b, x, mixer(b, rms_norm(b, "attn_norm", x)));
    }
    return normed_logits(net, x);
}

static Value first_mixer(Block b, Value x) {
    return mamba_mixer(b, flag_setting(b, "ssm.dt_b_c_rms", false) ? SELECTION_NORMED : SELECTION_PLAIN, x);
}

static Value mamba(Net *net) {
    return record_layers(net, first_mixer);
}

static Value mamba2(Net *net) {
    return record_layers(net, mamba2_mixer);
}

static const TensorName tensors[] = {
    {"token_embd", "embeddings", UNCHANGED},
    {"token_embd", "embedding", UNCHANGED},
    {"blk.#.attn_norm", "layers.#.norm", UNCHANGED},
    MAMBA_TENSORS("mixer"),
    {"output_norm", "norm_f", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"attention.layer_norm_rms_epsilon", "layer_norm_epsilon"},
    {"ssm.activation", "hidden_act"},
    {"ssm.conv_kernel", "conv_kernel"},
    {"ssm.state_size", "state_size"},
    {"ssm.inner_size", "intermediate_size"},
    {"ssm.time_step_rank", "time_step_rank"},
    {0},
};

static const KeyName mamba2_keys[] = {
    {"attention.layer_norm_rms_epsilon", "layer_norm_epsilon"},
    {"ssm.activation", "hidden_act"},
    {"ssm.conv_kernel", "conv_kernel"},
    {"ssm.state_size", "state_size"},
    {"ssm.group_count", "n_groups"},
    {"ssm.time_step_rank", "num_heads"},
    {0},
};

const Architecture mamba_architecture = {
    .name = "mamba",
    .model_types = STRINGS("mamba"),
    .record = mamba,
    .naming = {tensors, keys},
    .defaults = JSON({"layer_norm_epsilon" : 1e-5, "conv_kernel" : 4, "use_conv_bias" : true, "state_size" : 16}),
    .any_context = true,
};

const Architecture falcon_mamba_architecture = {
    .name = "mamba",
    .model_types = STRINGS("falcon_mamba"),
    .record = mamba,
    .naming = {tensors, keys},
    .defaults = JSON({
        "layer_norm_epsilon" : 1e-5,
        "conv_kernel" : 4,
        "use_conv_bias" : true,
        "state_size" : 16,
        "mixer_rms_eps" : 1e-6,
        "ssm" : {"dt_b_c_rms" : true}
    }),
    .any_context = true,
};

const Architecture mamba2_architecture = {
    .name = "mamba2",
    .model_types = STRINGS("mamba2"),
    .record = mamba2,
    .naming = {tensors, mamba2_keys},
    .defaults = JSON({
        "layer_norm_epsilon" : 1e-5,
        "conv_kernel" : 4,
        "use_conv_bias" : true,
        "state_size" : 128,
        "num_heads" : 128,
        "n_groups" : 8,
        "tie_word_embeddings" : false
    }),
    .any_context = true,
};
