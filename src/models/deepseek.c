// DeepSeek V2, V3 and R1: latent attention, and after a few dense layers, grouped experts with shared ones.
//
// The cache holds a token's latent and one rotated key, for all heads. Each head's key matrix is applied to its query
// instead, and its value matrix to what it has attended to.
#include <math.h>

#include "base/sizes.h"
#include "models/architectures.h"

// The sizes of a head's parts.
typedef struct {
    int latent, plain, rotated, value;
} Sizes;

static Sizes read_sizes(Block b) {
    Sizes s = {.latent = count_setting(b, "attention.kv_lora_rank", REQUIRED),
               .rotated = count_setting(b, "rope.dimension_count", REQUIRED)};
    // GGUF files with a whole "attn_kv_b" give these under the usual keys.
    s.plain = is_gguf(b) ? count_setting(b, "attention.key_length_mla", b.head_size) - s.rotated
                         : count_setting(b, "qk_nope_head_dim", REQUIRED);
    s.value = count_setting(b, "attention.value_length_mla", count_setting(b, "attention.value_length", 1));
    if (s.plain < 1 || larger(s.plain, larger(s.rotated, s.value)) > MAX_WIDTH || b.head_count > MAX_EXPERTS)
        refuse(b, "latent attention cannot have %d heads of %d + %d", b.head_count, s.plain, s.rotated);
    return s;
}

// Blocks run along rows, so a quantised matrix is first widened, without loss.
static const Weight *transpose(Block b, const Weight *matrix) {
    Weight *result = net_allocate(b.net, 1, sizeof *result);
    if (!result)
        return NULL;
    *result = *matrix;
    if (format_is_quantised(matrix->format) || matrix->scales.data) {
        float *values = net_allocate(b.net, (size_t)matrix->rows * matrix->columns, sizeof *values);
        for (int row = 0; values && row < matrix->rows; row++)
            weight_row_to_floats(matrix, row, values + (size_t)row * matrix->columns);
        *result = (Weight){matrix->name, format_find(FORMAT_F32), .data = (const uint8_t *)values};
    }
    result->rows = matrix->columns;
    result->columns = matrix->rows;
    result->transposed = true;
    return result;
}

typedef struct {
    const Projection *keys, *values;
} HeadMatrices;

static HeadMatrices bind_heads(Block b, Sizes s) {
    if (!has_weight(b, "attn_kv_b"))
        return (HeadMatrices){bind_stack(b, "attn_k_b", b.head_count, s.latent, s.plain),
                              bind_stack(b, "attn_v_b", b.head_count, s.value, s.latent)};
    const int64_t step = (int64_t)s.plain + s.value;
    const Weight *whole = bind_matrix(b, "attn_kv_b", b.head_count * step, s.latent);
    Projection *keys = net_allocate(b.net, b.head_count, sizeof *keys);
    Projection *values = net_allocate(b.net, b.head_count, sizeof *values);
    for (int head = 0; values && head < b.head_count; head++) {
        keys[head].weight = transpose(b, weight_rows(b, whole, head * step, s.plain));
        values[head].weight = weight_rows(b, whole, head * step + s.plain, s.value);
    }
    forget_weight(b, "attn_kv_b.weight");
    note_stack(b, "attn_k_b", keys, b.head_count);
    note_stack(b, "attn_v_b", values, b.head_count);
    return (HeadMatrices){keys, values};
}

static Value by_head(Block b, const Projection *matrices, Value x) {
    return emit(b, (Node){.op = OP_ROUTED, .inputs = {x}, .routed = {.stacks = {matrices}, .count = b.head_count}});
}

static Value join(Block b, int head_count, Value x, Value y) {
    return emit(b, (Node){.op = OP_JOIN, .inputs = {x, y}, .slots = head_count});
}

// These norms keep their own epsilon, whatever the settings say.
static Value latent_norm(Block b, const char *name, Value x) {
    Value gain = constant(b, bind_vector(b, name, ".weight", width_of(b, x)));
    return emit(b, (Node){.op = OP_NORM, .inputs = {x, gain}, .norm = {.span = width_of(b, x), .epsilon = 1e-6f}});
}

static Value queries(Block b, Sizes s, const Projection *key_matrices, Value x) {
    int rank = size_setting(b, "attention.q_lora_rank", 0), size = s.plain + s.rotated;
    state_size(b, "attention.q_lora_rank", rank);
    if (rank)
        x = latent_norm(b, "attn_q_a_norm", project(biased_if(b, "attention_bias"), "attn_q_a", x, rank));
    const Weight *whole = bind_matrix(b, rank ? "attn_q_b" : "attn_q", (int64_t)b.head_count * size, width_of(b, x));
    Value plain = matmul(b, weight_runs(b, whole, 0, s.plain, size), NULL, x);
    Value rotated = rope(b, matmul(b, weight_runs(b, whole, s.plain, s.rotated, size), NULL, x));
    return join(b, b.head_count, by_head(b, key_matrices, plain), rotated);
}

// YaRN's magnitude multiplies whole scores here, and not only their rotated part.
static double yarn_gain(Block b) {
    if (!text_is(text_setting(b, "rope.scaling.type", ""), "yarn"))
        return 1;
    double weight = is_gguf(b) ? positive_setting(b, "rope.scaling.yarn_log_multiplier", 0)
                               : 0.1 * positive_setting(b, "rope.scaling.mscale_all_dim", 0);
    if (weight != 0)
        state_real(b, "rope.scaling.yarn_log_multiplier", weight);
    return pow(1 + weight * log(fmax(positive_setting(b, "rope.scaling.factor", REQUIRED), 1)), 2);
}

static Value latent_attention(Block b, Value x) {
    const Sizes s = read_sizes(b);
    if (net_failed(b.net))
        return NO_VALUE;
    b.head_count = count_setting(b, "attention.head_count", REQUIRED);
    b.kv_head_count = 1;
    b.head_size = s.rotated;
    b.rope_neighbours = flag_setting(b, "rope_interleave", true);
    b.yarn_weight = has_setting(b, "rope.scaling.yarn_log_multiplier"); // GGUF's two weights are equal, and cancel.
    b.score_scale = (float)(yarn_gain(b) / sqrt(s.plain + s.rotated));
    HeadMatrices matrices = bind_heads(b, s);
    Value q = queries(b, s, matrices.keys, x);
    Value both = project(biased_if(b, "attention_bias"), "attn_kv_a_mqa", x, (int64_t)s.latent + s.rotated);
    Value latent = latent_norm(b, "attn_kv_a_norm", slice(b, both, 0, s.latent));
    Value key = join(b, 1, latent, rope(b, slice(b, both, s.latent, s.rotated)));
    Value heads = by_head(b, matrices.values, attend_to(b, q, remember_latent(b, key, latent)));
    state_size(b.net->top, "attention.key_length", (int64_t)s.latent + s.rotated);
    state_size(b.net->top, "attention.value_length", s.latent);
    state_size(b.net->top, "attention.key_length_mla", (int64_t)s.plain + s.rotated);
    return linear(biased_if(b, "attention_bias"), "attn_output", heads);
}

static bool scores_by_sigmoid(Block b) {
    enum { SOFTMAX = 1, SIGMOID = 2 };
    Text name = text_setting(b, "scoring_func", "softmax");
    // Only sigmoid scores come with a selection bias, which settles it for GGUF files that name no function.
    int usual = text_is(name, "sigmoid") || (is_gguf(b) && find_member(b, "exp_probs_b", 0, ".bias").tensor) ? SIGMOID
                                                                                                             : SOFTMAX;
    int function = size_setting(b, "expert_gating_func", usual);
    if (!text_is(name, "softmax") && !text_is(name, "sigmoid"))
        refuse(b, "unknown scoring_func \"%.*s\"", TEXT_ARGUMENTS(name));
    if (function != SOFTMAX && function != SIGMOID)
        refuse(b, "unknown expert_gating_func %d", function);
    state_size(b, "expert_gating_func", function);
    return function == SIGMOID;
}

static Value ffn(Block b, Value x) {
    if (b.layer < size_setting(b, "leading_dense_block_count", 0))
        return gated_ffn(b, ACTIVATION_SILU, x);
    Experts e = grouped_experts(b, scores_by_sigmoid(b));
    if (text_is(text_setting(b, "topk_method", ""), "greedy"))
        e.route.group_count = 0;
    if (!e.route.group_count) {
        forget_setting(b, "expert_group_count");
        forget_setting(b, "expert_group_used_count");
    }
    return expert_ffn(b, e, x);
}

static Value deepseek(Net *net) {
    if (has_setting(net->top, "attention.temperature_scale"))
        refuse(net->top, "\"attention.temperature_scale\" is not supported for this architecture");
    Value x = embed(net, "token_embd");
    for (int i = 0, count = without_prediction_layers(net); i < count; i++) {
        Block b = block(net, i);
        x = add(b, x, latent_attention(b, rms_norm(b, "attn_norm", x)));
        x = add(b, x, ffn(b, rms_norm(b, "ffn_norm", x)));
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {
    {"blk.#.attn_q_a", "layers.#.self_attn.q_a_proj", UNCHANGED},
    {"blk.#.attn_q_a_norm", "layers.#.self_attn.q_a_layernorm", UNCHANGED},
    {"blk.#.attn_q_b", "layers.#.self_attn.q_b_proj", UNCHANGED},
    {"blk.#.attn_kv_a_mqa", "layers.#.self_attn.kv_a_proj_with_mqa", UNCHANGED},
    {"blk.#.attn_kv_a_norm", "layers.#.self_attn.kv_a_layernorm", UNCHANGED},
    {"blk.#.attn_kv_b", "layers.#.self_attn.kv_b_proj", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"leading_dense_block_count", "first_k_dense_replace"},
    {"nextn_predict_layers", "num_nextn_predict_layers"},
    {"nextn_predict_layers", "num_mtp_layers"},
    {"attention.q_lora_rank", "q_lora_rank"},
    {"attention.kv_lora_rank", "kv_lora_rank"},
    {"attention.value_length_mla", "v_head_dim"},
    {"rope.dimension_count", "qk_rope_head_dim"},
    {0},
};

const Architecture deepseek2_architecture = {
    .name = "deepseek2",
    .model_types = STRINGS("deepseek_v2"),
    .record = deepseek,
    .naming = {tensors, keys},
    .defaults = JSON({
        "max_position_embeddings" : 2048,
        "q_lora_rank" : 1536,
        "n_shared_experts" : 2,
        "topk_method" : "greedy",
        "rms_norm_eps" : 1e-6,
        "tie_word_embeddings" : false
    }),
};

const Architecture deepseek3_architecture = {
    .name = "deepseek2",
    .model_types = STRINGS("deepseek_v3"),
    .record = deepseek,
    .naming = {tensors, keys},
    .defaults = JSON({
        "max_position_embeddings" : 4096,
        "q_lora_rank" : 1536,
        "first_k_dense_replace" : 3,
        "n_shared_experts" : 1,
        "num_experts_per_tok" : 8,
        "n_group" : 8,
        "topk_group" : 4,
        "scoring_func" : "sigmoid",
        "norm_topk_prob" : true,
        "routed_scaling_factor" : 2.5,
        "num_nextn_predict_layers" : 1,
        "rms_norm_eps" : 1e-6,
        "tie_word_embeddings" : false
    }),
};
