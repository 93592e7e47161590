// RWKV 7: linear attention that erases as it writes, with every layer's values drawn towards the first layer's.
#include <math.h>

#include "models/architectures.h"
#include "models/net/rwkv.h"

static Value mixed(Block b, char letter, Value x, Value previous) {
    return blend(b, x, previous, time_mix_share(b, "rwkvag", letter));
}

static Value values(Block b, Value x, Value *first) {
    Value v = linear(b, "time_mix_value", x);
    if (b.layer == 0)
        return *first = v;
    Value share = low_rank(b, "time_mix_v1", ACTIVATION_NONE, "time_mix_v2", "time_mix_v0", x);
    return blend(b, v, *first, activate(b, ACTIVATION_SIGMOID, share));
}

static Value time_mix(Block b, Value x, Value *first_values) {
    Value previous = previous_token(b, x);
    Value r = linear(b, "time_mix_receptance", mixed(b, 'r', x, previous));
    Value k = linear(b, "time_mix_key", mixed(b, 'k', x, previous));
    Value v = values(b, mixed(b, 'v', x, previous), first_values);
    Value w = low_rank(b, "time_mix_w1", ACTIVATION_TANH, "time_mix_w2", "time_mix_w0", mixed(b, 'w', x, previous));
    w = activate(b, ACTIVATION_SIGMOID, w);
    Value a = low_rank(b, "time_mix_a1", ACTIVATION_NONE, "time_mix_a2", "time_mix_a0", mixed(b, 'a', x, previous));
    a = activate(b, ACTIVATION_SIGMOID, a);
    Value g = low_rank(b, "time_mix_g1", ACTIVATION_SIGMOID, "time_mix_g2", NULL, mixed(b, 'g', x, previous));
    LinearAttend heads = rwkv_heads(b);
    heads.rule = RULE_ERASE;
    heads.decay_scale = -expf(-0.5f);
    heads.vectors[LINEAR_BONUS] = channel_vector(b, "time_mix_r_k", ".weight");
    heads.vectors[LINEAR_ERASURE] = channel_vector(b, "time_mix_k_k", ".weight");
    heads.vectors[LINEAR_RATE_SHARE] = channel_vector(b, "time_mix_k_a", ".weight");
    return linear(b, "time_mix_output", emit(b, (Node){OP_LINEAR_ATTEND, {r, k, v, w, g, a}, .linear_attend = heads}));
}

// GGUF files give the first layer a value mix too, which nothing reads.
static void state_ranks(Net *net) {
    static const char *const mixes[][2] = {{"time_mix_a0.weight", "time_mix_v0"},
                                           {"time_mix_a1.weight", "time_mix_v1"},
                                           {"time_mix_a2.weight", "time_mix_v2"}};
    Block first = block(net, 0), last = block(net, net->layer_count - 1);
    state_size(net->top, "attention.decay_lora_rank", stored_rows(last, "time_mix_w1"));
    state_size(net->top, "attention.iclr_lora_rank", stored_rows(last, "time_mix_a1"));
    state_size(net->top, "attention.value_residual_mix_lora_rank", stored_rows(last, "time_mix_v1"));
    state_size(net->top, "attention.gate_lora_rank", stored_rows(last, "time_mix_g1"));
    for (int i = 0; i < 3; i++) {
        const PlannedTensor *like = noted(first, mixes[i][0]);
        note_weight(first, mixes[i][1], ".weight", like ? like->parts : NULL);
    }
}

static Value rwkv7(Net *net) {
    Value x = rwkv_embed(net), first_values = NO_VALUE;
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        x = add(b, x, time_mix(b, rwkv_norm(b, "attn_norm", x), &first_values));
        Value h = rwkv_norm(b, "attn_norm_2", x);
        x = add(b, x, channel_mix(b, h, previous_token(b, h)));
    }
    state_ranks(net);
    return rwkv_logits(net, x);
}

static const TensorName tensors[] = {
    // As Flash Linear Attention saves them.
    {"token_embd", "embeddings", UNCHANGED},
    {"token_embd_norm", "layers.0.pre_norm", UNCHANGED},
    {"blk.#.attn_norm", "layers.#.attn_norm", UNCHANGED},
    {"blk.#.time_mix_lerp_fused", "layers.#.attn.x_x", UNCHANGED},
    {"blk.#.time_mix_lerp_r", "layers.#.attn.x_r", UNCHANGED},
    {"blk.#.time_mix_lerp_w", "layers.#.attn.x_w", UNCHANGED},
    {"blk.#.time_mix_lerp_k", "layers.#.attn.x_k", UNCHANGED},
    {"blk.#.time_mix_lerp_v", "layers.#.attn.x_v", UNCHANGED},
    {"blk.#.time_mix_lerp_a", "layers.#.attn.x_a", UNCHANGED},
    {"blk.#.time_mix_lerp_g", "layers.#.attn.x_g", UNCHANGED},
    {"blk.#.time_mix_w0", "layers.#.attn.w_lora.lora.2.bias", UNCHANGED},
    {"blk.#.time_mix_w1", "layers.#.attn.w_lora.lora.0", UNCHANGED},
    {"blk.#.time_mix_w2", "layers.#.attn.w_lora.lora.2", UNCHANGED},
    {"blk.#.time_mix_a0", "layers.#.attn.a_lora.lora.2.bias", UNCHANGED},
    {"blk.#.time_mix_a1", "layers.#.attn.a_lora.lora.0", UNCHANGED},
    {"blk.#.time_mix_a2", "layers.#.attn.a_lora.lora.2", UNCHANGED},
    {"blk.#.time_mix_v0", "layers.#.attn.v_lora.lora.2.bias", UNCHANGED},
    {"blk.#.time_mix_v1", "layers.#.attn.v_lora.lora.0", UNCHANGED},
    {"blk.#.time_mix_v2", "layers.#.attn.v_lora.lora.2", UNCHANGED},
    {"blk.#.time_mix_g1", "layers.#.attn.g_lora.lora.0", UNCHANGED},
    {"blk.#.time_mix_g2", "layers.#.attn.g_lora.lora.2", UNCHANGED},
    {"blk.#.time_mix_k_k", "layers.#.attn.k_k", UNCHANGED},
    {"blk.#.time_mix_k_a", "layers.#.attn.k_a", UNCHANGED},
    {"blk.#.time_mix_r_k", "layers.#.attn.r_k", UNCHANGED},
    {"blk.#.time_mix_receptance", "layers.#.attn.r_proj", UNCHANGED},
    {"blk.#.time_mix_key", "layers.#.attn.k_proj", UNCHANGED},
    {"blk.#.time_mix_value", "layers.#.attn.v_proj", UNCHANGED},
    {"blk.#.time_mix_output", "layers.#.attn.o_proj", UNCHANGED},
    {"blk.#.time_mix_ln", "layers.#.attn.g_norm", UNCHANGED},
    {"blk.#.attn_norm_2", "layers.#.ffn_norm", UNCHANGED},
    {"blk.#.channel_mix_lerp_k", "layers.#.ffn.x_k", UNCHANGED},
    {"blk.#.channel_mix_key", "layers.#.ffn.key", UNCHANGED},
    {"blk.#.channel_mix_value", "layers.#.ffn.value", UNCHANGED},
    // As Rwkv7ForCausalLM does.
    {"token_embd_norm", "pre_ln", UNCHANGED},
    {"blk.#.attn_norm", "blocks.#.ln1", UNCHANGED},
    {"blk.#.time_mix_lerp_r", "blocks.#.attention.x_r", UNCHANGED},
    {"blk.#.time_mix_lerp_w", "blocks.#.attention.x_w", UNCHANGED},
    {"blk.#.time_mix_lerp_k", "blocks.#.attention.x_k", UNCHANGED},
    {"blk.#.time_mix_lerp_v", "blocks.#.attention.x_v", UNCHANGED},
    {"blk.#.time_mix_lerp_a", "blocks.#.attention.x_a", UNCHANGED},
    {"blk.#.time_mix_lerp_g", "blocks.#.attention.x_g", UNCHANGED},
    {"blk.#.time_mix_w0", "blocks.#.attention.w0", UNCHANGED},
    {"blk.#.time_mix_w1", "blocks.#.attention.w1", TRANSPOSED},
    {"blk.#.time_mix_w2", "blocks.#.attention.w2", TRANSPOSED},
    {"blk.#.time_mix_a0", "blocks.#.attention.a0", UNCHANGED},
    {"blk.#.time_mix_a1", "blocks.#.attention.a1", TRANSPOSED},
    {"blk.#.time_mix_a2", "blocks.#.attention.a2", TRANSPOSED},
    {"blk.#.time_mix_v0", "blocks.#.attention.v0", UNCHANGED},
    {"blk.#.time_mix_v1", "blocks.#.attention.v1", TRANSPOSED},
    {"blk.#.time_mix_v2", "blocks.#.attention.v2", TRANSPOSED},
    {"blk.#.time_mix_g1", "blocks.#.attention.g1", TRANSPOSED},
    {"blk.#.time_mix_g2", "blocks.#.attention.g2", TRANSPOSED},
    {"blk.#.time_mix_k_k", "blocks.#.attention.k_k", UNCHANGED},
    {"blk.#.time_mix_k_a", "blocks.#.attention.k_a", UNCHANGED},
    {"blk.#.time_mix_r_k", "blocks.#.attention.r_k", UNCHANGED},
    {"blk.#.time_mix_receptance", "blocks.#.attention.receptance", UNCHANGED},
    {"blk.#.time_mix_key", "blocks.#.attention.key", UNCHANGED},
    {"blk.#.time_mix_value", "blocks.#.attention.value", UNCHANGED},
    {"blk.#.time_mix_output", "blocks.#.attention.output", UNCHANGED},
    {"blk.#.time_mix_ln", "blocks.#.attention.ln_x", UNCHANGED},
    {"blk.#.attn_norm_2", "blocks.#.ln2", UNCHANGED},
    {"blk.#.channel_mix_lerp_k", "blocks.#.feed_forward.x_k", UNCHANGED},
    {"blk.#.channel_mix_key", "blocks.#.feed_forward.key", UNCHANGED},
    {"blk.#.channel_mix_value", "blocks.#.feed_forward.value", UNCHANGED},
    {"output_norm", "ln_out", UNCHANGED},
    {"output", "head", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"wkv.head_size", "head_size"},
    {"wkv.head_size", "head_dim"},
    {"attention.layer_norm_epsilon", "norm_eps"},
    {0},
};

const Architecture rwkv7_architecture = {
    .name = "rwkv7",
    .model_types = STRINGS("rwkv7"),
    .record = rwkv7,
    .naming = {tensors, keys},
    .defaults = JSON({"head_size" : 64, "layer_norm_epsilon" : 1e-5, "tie_word_embeddings" : false}),
    .unused = STRINGS("blk.0.time_mix_v[012].weight", "*.0.attn.v_lora.*", "*.0.attention.v[012]"),
    .any_context = true,
};
