// RWKV 6: linear attention with a decay that depends on the token, as does its mix with the previous one.
#include "models/architectures.h"
#include "models/net/rwkv.h"

enum { DECAY, KEY, VALUE, RECEPTANCE, GATE, MIX_COUNT };

// Each input's share of the previous token is a constant plus a low-rank function of a first mix.
static void mix_inputs(Block b, Value x, Value mixed[MIX_COUNT]) {
    static const char letters[] = "wkvrg";
    Value previous = previous_token(b, x);
    Value first = blend(b, x, previous, constant(b, channel_vector(b, "time_mix_lerp_x", ".weight")));
    Value narrow = activate(b, ACTIVATION_TANH, project(b, "time_mix_w1", first, stored_rows(b, "time_mix_w1")));
    int rank = width_of(b, narrow) / MIX_COUNT;
    state_size(b, "time_mix_extra_dim", rank);
    const Projection *widenings = bind_stack(b, "time_mix_w2", MIX_COUNT, b.net->width, rank);
    for (int i = 0; widenings && i < MIX_COUNT; i++) {
        Value share = matmul(b, widenings[i].weight, NULL, slice(b, narrow, i * rank, rank));
        mixed[i] = blend(b, x, previous, add(b, time_mix_share(b, letters, letters[i]), share));
    }
}

static Value time_mix(Block b, Value x) {
    Value mixed[MIX_COUNT] = {0};
    mix_inputs(b, x, mixed);
    Value r = linear(b, "time_mix_receptance", mixed[RECEPTANCE]);
    Value k = linear(b, "time_mix_key", mixed[KEY]);
    Value v = linear(b, "time_mix_value", mixed[VALUE]);
    Value w = low_rank(b, "time_mix_decay_w1", ACTIVATION_TANH, "time_mix_decay_w2", "time_mix_decay", mixed[DECAY]);
    w = activate(b, ACTIVATION_EXP, w);
    Value g = activate(b, ACTIVATION_SILU, linear(b, "time_mix_gate", mixed[GATE]));
    LinearAttend heads = rwkv_heads(b);
    heads.rule = RULE_ADD;
    heads.decay_scale = -1;
    heads.vectors[LINEAR_BONUS] = channel_vector(b, "time_mix_first", ".weight");
    reshape_noted(b, "time_mix_first.weight", heads.head_count, size_setting(b, "wkv.head_size", 0));
    state_size(b, "time_decay_extra_dim", stored_rows(b, "time_mix_decay_w1"));
    return linear(b, "time_mix_output", emit(b, (Node){OP_LINEAR_ATTEND, {r, k, v, w, g}, .linear_attend = heads}));
}

static Value gated_channel_mix(Block b, Value x) {
    Value previous = previous_token(b, x);
    Value mixed = blend(b, x, previous, constant(b, channel_vector(b, "channel_mix_lerp_r", ".weight")));
    Value gate = activate(b, ACTIVATION_SIGMOID, linear(b, "channel_mix_receptance", mixed));
    return multiply(b, gate, channel_mix(b, x, previous));
}

static Value rwkv6(Net *net) {
    // GGUF's weights are scaled down to match. A folder's are not, and it lacks this key.
    int halving_period = size_setting(net->top, "rescale_every_n_layers", 0);
    Value x = rwkv_embed(net);
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        x = add(b, x, time_mix(b, rwkv_norm(b, "attn_norm", x)));
        x = add(b, x, gated_channel_mix(b, rwkv_norm(b, "attn_norm_2", x)));
        if (halving_period && (i + 1) % halving_period == 0)
            x = scale(b, x, 0.5);
    }
    return rwkv_logits(net, x);
}

static const TensorName tensors[] = {
    {"token_embd", "rwkv.embeddings", UNCHANGED},
    {"token_embd_norm", "rwkv.blocks.0.pre_ln", UNCHANGED},
    {"blk.#.attn_norm", "rwkv.blocks.#.ln1", UNCHANGED},
    {"blk.#.time_mix_lerp_x", "rwkv.blocks.#.attention.time_maa_x", UNCHANGED},
    {"blk.#.time_mix_lerp_w", "rwkv.blocks.#.attention.time_maa_w", UNCHANGED},
    {"blk.#.time_mix_lerp_k", "rwkv.blocks.#.attention.time_maa_k", UNCHANGED},
    {"blk.#.time_mix_lerp_v", "rwkv.blocks.#.attention.time_maa_v", UNCHANGED},
    {"blk.#.time_mix_lerp_r", "rwkv.blocks.#.attention.time_maa_r", UNCHANGED},
    {"blk.#.time_mix_lerp_g", "rwkv.blocks.#.attention.time_maa_g", UNCHANGED},
    {"blk.#.time_mix_w1", "rwkv.blocks.#.attention.time_maa_w1", TRANSPOSED},
    {"blk.#.time_mix_w2", "rwkv.blocks.#.attention.time_maa_w2", TRANSPOSED},
    {"blk.#.time_mix_decay", "rwkv.blocks.#.attention.time_decay", UNCHANGED},
    {"blk.#.time_mix_decay_w1", "rwkv.blocks.#.attention.time_decay_w1", TRANSPOSED},
    {"blk.#.time_mix_decay_w2", "rwkv.blocks.#.attention.time_decay_w2", TRANSPOSED},
    {"blk.#.time_mix_first", "rwkv.blocks.#.attention.time_faaaa", UNCHANGED},
    {"blk.#.time_mix_receptance", "rwkv.blocks.#.attention.receptance", UNCHANGED},
    {"blk.#.time_mix_key", "rwkv.blocks.#.attention.key", UNCHANGED},
    {"blk.#.time_mix_value", "rwkv.blocks.#.attention.value", UNCHANGED},
    {"blk.#.time_mix_gate", "rwkv.blocks.#.attention.gate", UNCHANGED},
    {"blk.#.time_mix_output", "rwkv.blocks.#.attention.output", UNCHANGED},
    {"blk.#.time_mix_ln", "rwkv.blocks.#.attention.ln_x", UNCHANGED},
    {"blk.#.attn_norm_2", "rwkv.blocks.#.ln2", UNCHANGED},
    {"blk.#.channel_mix_lerp_k", "rwkv.blocks.#.feed_forward.time_maa_k", UNCHANGED},
    {"blk.#.channel_mix_lerp_r", "rwkv.blocks.#.feed_forward.time_maa_r", UNCHANGED},
    {"blk.#.channel_mix_key", "rwkv.blocks.#.feed_forward.key", UNCHANGED},
    {"blk.#.channel_mix_value", "rwkv.blocks.#.feed_forward.value", UNCHANGED},
    {"blk.#.channel_mix_receptance", "rwkv.blocks.#.feed_forward.receptance", UNCHANGED},
    {"output_norm", "rwkv.ln_out", UNCHANGED},
    {"output", "head", UNCHANGED},
    {0},
};

static const KeyName keys[] = {{"wkv.head_size", "head_size"}, {0}};

const Architecture rwkv6_architecture = {
    .name = "rwkv6",
    .model_types = STRINGS("rwkv6"),
    .record = rwkv6,
    .naming = {tensors, keys},
    .defaults = JSON({"head_size" : 64, "layer_norm_epsilon" : 1e-5, "tie_word_embeddings" : false}),
    .any_context = true,
};
