// Qwen 3.5: gated delta nets, with gated attention in every few layers. Its FFNs are dense or experts.
#include "models/architectures.h"
#include "models/net/recurrent.h"
#include "models/vision/tower.h"

// Reorders a tensor's value heads, which start at `first`, so that they take the key heads in turn.
static void cycle_heads(Block b, const LinearAttend *heads, const char *name, bool by_row, int first) {
    PlannedTensor *entry = noted(b, name);
    int count = !entry ? 0 : by_row ? entry->parts->rows : entry->columns;
    int *order = entry ? net_allocate(b.net, count, sizeof *order) : NULL;
    if (!order)
        return;
    int size = (count - first) / heads->head_count, sharing = heads->head_count / heads->key_head_count;
    for (int i = 0; i < count; i++) {
        int head = (i - first) / size, stored = head % heads->key_head_count * sharing + head / heads->key_head_count;
        order[i] = i < first ? i : i + (stored - head) * size;
    }
    *(by_row ? &entry->row_order : &entry->column_order) = order;
}

static void state_delta_net(Block b, const LinearAttend *heads, int key_width, int value_width) {
    state_size(b, "ssm.inner_size", value_width);
    rename_noted(b, "ssm_dt", "ssm_dt.bias");
    cycle_heads(b, heads, "attn_qkv.weight", true, 2 * key_width);
    cycle_heads(b, heads, "ssm_conv1d.weight", true, 2 * key_width);
    for (const char *const *name = STRINGS("attn_gate.weight", "ssm_alpha.weight", "ssm_beta.weight"); *name; name++)
        cycle_heads(b, heads, *name, true, 0);
    for (const char *const *name = STRINGS("ssm_dt.bias", "ssm_a", "ssm_out.weight"); *name; name++)
        cycle_heads(b, heads, *name, false, 0);
}

static Value delta_net(Block b, Value x) {
    LinearAttend heads = {.rule = RULE_DELTA,
                          .head_count = count_setting(b, "ssm.time_step_rank", REQUIRED),
                          .key_head_count = count_setting(b, "ssm.group_count", REQUIRED),
                          .keys_cycle = flag_setting(b, "ssm.v_head_reordered", is_gguf(b)), // As converters do.
                          .decay_scale = 1,
                          .epsilon = (float)positive_setting(b, "attention.layer_norm_rms_epsilon", REQUIRED)};
    int value_size = has_setting(b, "ssm.inner_size") ? count_setting(b, "ssm.inner_size", REQUIRED) / heads.head_count
                                                      : count_setting(b, "linear_value_head_dim", REQUIRED);
    int64_t key_width = (int64_t)heads.key_head_count * count_setting(b, "ssm.state_size", REQUIRED);
    int64_t value_width = (int64_t)heads.head_count * value_size;
    Value qkv = project(b, "attn_qkv", x, 2 * key_width + value_width);
    qkv = convolve(b, "ssm_conv1d", qkv, count_setting(b, "ssm.conv_kernel", REQUIRED),
                   configured_activation(b, ACTIVATION_SILU));
    if (net_failed(b.net))
        return NO_VALUE;
    Value q = slice(b, qkv, 0, (int)key_width);
    Value k = slice(b, qkv, (int)key_width, (int)key_width);
    Value v = slice(b, qkv, 2 * (int)key_width, (int)value_width);
    Value gates = activate(b, ACTIVATION_SILU, project(b, "attn_gate", x, value_width));
    Value rates = activate(b, ACTIVATION_SIGMOID, project(b, "ssm_beta", x, heads.head_count));
    const Weight *alpha = bind_matrix(b, "ssm_alpha", heads.head_count, b.net->width);
    const char *suffix = is_gguf(b) && !has_weight(b, "ssm_dt") ? ".bias" : ""; // Ollama's files have none either.
    const Weight *step_bias = bind_vector(b, "ssm_dt", suffix, heads.head_count);
    Value steps = activate(b, ACTIVATION_SOFTPLUS, matmul(b, alpha, step_bias, x));
    Value decays = multiply(b, steps, constant(b, bind_vector(b, "ssm_a", "", heads.head_count)));
    heads.vectors[LINEAR_GAIN] = bind_vector(b, "ssm_norm", ".weight", value_size);
    Value result = linear(b, "ssm_out",
                          emit(b, (Node){OP_LINEAR_ATTEND, {q, k, v, decays, gates, rates}, .linear_attend = heads}));
    state_delta_net(b, &heads, (int)key_width, (int)value_width);
    return result;
}

// "attn_q" holds each head's query and then its gate.
static Value gated_attention(Block b, Value x) {
    if (flag_setting(b, "attention_bias", false))
        refuse(b, "\"attention_bias\" is not supported");
    int size = b.head_size, count = count_setting(b, "attention.head_count", REQUIRED);
    const Weight *both = bind_matrix(b, "attn_q", 2 * (int64_t)count * size, b.net->width);
    if (!both)
        return NO_VALUE;
    Value q = rope(b, head_norm(b, "attn_q_norm", matmul(b, weight_runs(b, both, 0, size, 2 * size), NULL, x)));
    Value k = rope(b, head_norm(b, "attn_k_norm", heads(b, "attn_k", x, b.kv_head_count)));
    Value attended = attend(b, q, k, heads(b, "attn_v", x, b.kv_head_count));
    Value gates = activate(b, ACTIVATION_SIGMOID, matmul(b, weight_runs(b, both, size, size, 2 * size), NULL, x));
    return linear(b, "attn_output", multiply(b, attended, gates));
}

static bool is_recurrent(Block b) {
    if (has_setting(b, "attention.recurrent_layers"))
        return flag_setting(b, "attention.recurrent_layers", false);
    if (!has_setting(b, "layer_types"))
        return (b.layer + 1) % count_setting(b, "full_attention_interval", 4) != 0;
    Text type = text_setting(b, "layer_types", "");
    if (!text_is(type, "linear_attention") && !text_is(type, "full_attention"))
        refuse(b, "unknown layer type \"%.*s\"", TEXT_ARGUMENTS(type));
    return text_is(type, "linear_attention");
}

static Value record_layers(Net *net, bool has_experts) {
    net->top.rope_axes = interleaved_rope_axes(net->top);
    Value x = or_image_rows(net, embed(net, "token_embd"));
    for (int i = 0, interval = 0, count = without_prediction_layers(net); i < count; i++) {
        Block b = block(net, i);
        Value h = rms_norm(b, "attn_norm", x);
        bool recurs = is_recurrent(b);
        state_flag(b, "attention.recurrent_layers", recurs);
        if (!recurs && !interval)
            state_size(net->top, "full_attention_interval", interval = i + 1);
        x = add(b, x, recurs ? delta_net(b, h) : gated_attention(b, h));
        h = rms_norm(b, "post_attention_norm", x);
        x = add(b, x, has_experts ? expert_ffn(b, experts(b), h) : gated_ffn(b, ACTIVATION_SILU, h));
    }
    return normed_logits(net, x);
}

static Value qwen35(Net *net) {
    return record_layers(net, false);
}

static Value qwen35moe(Net *net) {
    return record_layers(net, true);
}

static const TensorName tensors[] = {
    {"blk.#.attn_norm", "layers.#.input_layernorm", PLUS_ONE},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_norm", PLUS_ONE},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_norm", PLUS_ONE},
    {"blk.#.attn_qkv", "layers.#.linear_attn.in_proj_qkv", UNCHANGED},
    {"blk.#.attn_gate", "layers.#.linear_attn.in_proj_z", UNCHANGED},
    {"blk.#.ssm_conv1d", "layers.#.linear_attn.conv1d", UNCHANGED},
    {"blk.#.ssm_alpha", "layers.#.linear_attn.in_proj_a", UNCHANGED},
    {"blk.#.ssm_beta", "layers.#.linear_attn.in_proj_b", UNCHANGED},
    {"blk.#.ssm_dt", "layers.#.linear_attn.dt_bias", UNCHANGED},
    {"blk.#.ssm_a", "layers.#.linear_attn.A_log", NEGATED_EXP},
    {"blk.#.ssm_norm", "layers.#.linear_attn.norm", UNCHANGED},
    {"blk.#.ssm_out", "layers.#.linear_attn.out_proj", UNCHANGED},
    {"blk.#.post_attention_norm", "layers.#.post_attention_layernorm", PLUS_ONE},
    {"output_norm", "norm", PLUS_ONE},
    {0},
};

static const KeyName keys[] = {
    {"ssm.conv_kernel", "linear_conv_kernel_dim"},
    {"ssm.state_size", "linear_key_head_dim"},
    {"ssm.group_count", "linear_num_key_heads"},
    {"ssm.time_step_rank", "linear_num_value_heads"},
    {0},
};

static const char defaults[] = JSON({
    "max_position_embeddings" : 32768,
    "head_dim" : 256,
    "rms_norm_eps" : 1e-6,
    "partial_rotary_factor" : 0.25,
    "linear_conv_kernel_dim" : 4,
    "linear_key_head_dim" : 128,
    "linear_value_head_dim" : 128,
    "linear_num_key_heads" : 16,
    "linear_num_value_heads" : 32,
    "moe_intermediate_size" : 512,
    "num_experts" : 256,
    "num_experts_per_tok" : 8,
    "shared_expert_intermediate_size" : 512,
    "tie_word_embeddings" : false
});

static const char *const unused[] = {"mtp.*", "v.*", "mm.*", NULL};

const Architecture qwen35_architecture = {
    .name = "qwen35",
    .model_types = STRINGS("qwen3_5", "qwen3_5_text"),
    .record = qwen35,
    .naming = {tensors, keys},
    .defaults = defaults,
    .unused = unused,
    .vision = &qwen35_vision,
};

const Architecture qwen35moe_architecture = {
    .name = "qwen35moe",
    .model_types = STRINGS("qwen3_5_moe", "qwen3_5_moe_text"),
    .record = qwen35moe,
    .naming = {tensors, keys},
    .defaults = defaults,
    .unused = unused,
    .vision = &qwen35_vision,
};
