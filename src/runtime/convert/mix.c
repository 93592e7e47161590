#include "runtime/convert/mix.h"

#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "models/net/net.h"

typedef enum {
    ROLE_VALUES,
    ROLE_DOWN,
    ROLE_ATTENDED, // The matrix after attention.
    ROLE_JOINED,   // Queries, keys and values in one.
    ROLE_PLAIN,
    ROLE_EMBEDDINGS,
    ROLE_OUTPUT,
    ROLE_KEPT, // A matrix that is too sensitive, or is not read along its rows.
    ROLE_SMALL,
} Role;

// `usual`, but `raised` in this many sixteenths of the layers: the first ones, whose errors cost the most.
typedef struct {
    FormatId usual, raised;
    int sixteenths;
} Rule;

struct Mix {
    const char *name;
    int file_type; // GGUF's
    FormatId base;
    Rule rules[ROLE_PLAIN]; // A zeroed one stands for the base.
};

// The sizes are those that people know by these names.
// clang-format off
#define ALL(format) {FORMAT_##format, FORMAT_##format, 0}
#define SOME(usual, raised, sixteenths) {FORMAT_##usual, FORMAT_##raised, sixteenths}
static const Mix mixes[] = {
    {"F32", 0, FORMAT_F32, {{0}}},
    {"F16", 1, FORMAT_F16, {{0}}},
    {"BF16", 32, FORMAT_BF16, {{0}}},
    {"Q8_0", 7, FORMAT_Q8_0, {{0}}},
    {"Q6_K", 18, FORMAT_Q6_K, {{0}}},
    {"Q5_K_M", 17, FORMAT_Q5_K, {SOME(Q5_K, Q6_K, 8), SOME(Q5_K, Q6_K, 8), {0}, ALL(Q6_K)}},
    {"Q5_K_S", 16, FORMAT_Q5_K, {{0}}},
    {"Q5_0", 8, FORMAT_Q5_0, {{0}}},
    {"Q4_K_M", 15, FORMAT_Q4_K, {SOME(Q4_K, Q6_K, 8), SOME(Q4_K, Q6_K, 8), {0}, ALL(Q5_K)}},
    {"Q4_K_S", 14, FORMAT_Q4_K, {SOME(Q4_K, Q5_K, 2), SOME(Q4_K, Q5_K, 2)}},
    {"Q4_0", 2, FORMAT_Q4_0, {{0}}},
    {"IQ4_NL", 25, FORMAT_IQ4_NL, {{0}, SOME(IQ4_NL, Q5_K, 2)}},
    {"IQ4_XS", 30, FORMAT_IQ4_XS, {{0}, SOME(IQ4_XS, Q5_K, 2)}},
    {"Q3_K_L", 13, FORMAT_Q3_K, {ALL(Q5_K), ALL(Q5_K), ALL(Q5_K), ALL(Q4_K)}},
    {"Q3_K_M", 12, FORMAT_Q3_K, {SOME(Q4_K, Q5_K, 1), SOME(Q4_K, Q5_K, 1), ALL(Q4_K), ALL(Q4_K)}},
    {"Q3_K_S", 11, FORMAT_Q3_K, {{0}}},
    {"Q2_K", 10, FORMAT_Q2_K, {ALL(Q3_K), ALL(Q3_K), ALL(Q3_K)}},
};
// clang-format on

const Mix *mix_find(const char *name, Error *error) {
    for (size_t i = 0; i < COUNT_OF(mixes); i++)
        if (strcasecmp(name, mixes[i].name) == 0)
            return &mixes[i];
    Buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(mixes); i++)
        buffer_print(&names, "%s%s", i ? ", " : "", mixes[i].name);
    error_set(error, "cannot make the type \"%.40s\": the types are %s", name, buffer_text(&names).data);
    buffer_free(&names);
    return NULL;
}

const char *mix_name(const Mix *mix) {
    return mix->name;
}

bool mix_is_quantised(const Mix *mix) {
    return format_is_quantised(format_find(mix->base));
}

static Role role_of(const PlannedTensor *tensor) {
    // The first that fits counts.
    const struct {
        Role role;
        const char *const *patterns;
    } roles[] = {
        {ROLE_SMALL, STRINGS("*norm*", "*.ffn_gate_inp*", "*conv1d.*", "*.conv.*", "*.attn_sinks.*")},
        {ROLE_KEPT, STRINGS("v.*blk.*", "v.tile_*", "mm.[0-9].*", "*.attn_kv_b.*", "*.ssm_alpha.*", "*.ssm_beta.*",
                            "*.ssm_dt.*", "*.time_mix_*[12].*", "per_layer_model_proj.*")},
        {ROLE_OUTPUT, STRINGS("output.*")},
        {ROLE_EMBEDDINGS, STRINGS("*token_embd.*")},
        {ROLE_VALUES, STRINGS("blk.*.attn_v.*")},
        {ROLE_DOWN, STRINGS("blk.*.ffn_down*", "blk.*.channel_mix_value.*")},
        {ROLE_ATTENDED, STRINGS("blk.*.attn_out*")},
        {ROLE_JOINED, STRINGS("blk.*.attn_qkv.*")},
        {ROLE_PLAIN, STRINGS("blk.*.attn_*", "blk.*.ffn_*", "blk.*proj.*", "blk.*.inp_gate.*", "blk.*.ssm_in.*",
                             "blk.*.ssm_x.*", "blk.*.ssm_out.*", "blk.*_mix_key.*", "blk.*_mix_value.*",
                             "blk.*_mix_receptance.*", "blk.*_mix_gate.*", "blk.*_mix_output.*")},
    };
    if (tensor->parts->rows < 2 || !text_ends_with(tensor->tensor.name, text_of(".weight")))
        return ROLE_SMALL;
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (matches_any(roles[i].patterns, tensor->tensor.name.data))
            return roles[i].role;
    return ROLE_SMALL;
}

bool mix_governs(const PlannedTensor *tensor) {
    return role_of(tensor) < ROLE_KEPT;
}

static int layer_of(const PlannedTensor *tensor) {
    Text name = tensor->tensor.name;
    return text_starts_with(name, text_of("blk.")) ? (int)smaller(strtol(name.data + 4, NULL, 10), 1 << 20) : 0;
}

// For rows that are not whole blocks: the nearest format with blocks of 32 that is no coarser, and failing that F16.
static const Format *fitting(FormatId id, int columns) {
    if (columns % format_find(id)->block_length)
        id = id == FORMAT_Q6_K   ? FORMAT_Q8_0
             : id == FORMAT_Q5_K ? FORMAT_Q5_1
             : id == FORMAT_Q4_K ? FORMAT_Q5_0
                                 : FORMAT_IQ4_NL;
    return format_find(columns % format_find(id)->block_length ? FORMAT_F16 : id);
}

static const Format *choose(const Mix *mix, const PlannedTensor *tensor, Role role, int layer_count) {
    FormatId id = mix->base;
    if (role == ROLE_OUTPUT && mix_is_quantised(mix) && id != FORMAT_Q8_0)
        id = FORMAT_Q6_K;
    if (role < ROLE_PLAIN && mix->rules[role].usual) {
        Rule rule = mix->rules[role];
        id = layer_of(tensor) < layer_count * rule.sixteenths / 16 ? rule.raised : rule.usual;
    }
    return fitting(id, tensor->columns);
}

static bool give_format(PlannedTensor *tensor, const Format *format, bool requantises, Error *error) {
    const Format *stored = tensor->parts->format;
    // Models are trained in these two, so any other format would only be larger or worse.
    if (stored->id == FORMAT_MXFP4 || stored->id == FORMAT_NVFP4)
        format = stored;
    if (format != stored && format_is_quantised(format) && format_is_quantised(stored) && !requantises)
        return fail(error,
                    "it is already quantised (%s is %s), and doing so again adds to the error: start from the original "
                    "weights, or convert with \"requantize\"",
                    tensor->tensor.name.data, stored->name);
    tensor->tensor.format = format;
    return true;
}

bool mix_apply(const Mix *mix, Blueprint *blueprint, MixOptions options, Error *error) {
    PlannedTensor *tensors = blueprint_tensors(blueprint);
    size_t count = blueprint_tensor_count(blueprint);
    int layer_count = 1;
    for (size_t i = 0; i < count; i++)
        layer_count = (int)larger(layer_count, layer_of(&tensors[i]) + 1);
    bool is_tied = !blueprint_find(blueprint, "output.weight");
    for (PlannedTensor *tensor = tensors; tensor < tensors + count; tensor++) {
        if (!tensor->parts->format || !tensor->parts->rows)
            return fail(error, "the tensor %s is empty, or of a type that cannot be written", tensor->tensor.name.data);
        Role role = role_of(tensor);
        role = role == ROLE_EMBEDDINGS && is_tied ? ROLE_OUTPUT : role;
        // GGUF has no floats of one byte.
        if (options.from_folder && (role == ROLE_SMALL || tensor->parts->format->block_bytes == 1))
            tensor->tensor.format = format_find(FORMAT_F32);
        if (role < ROLE_KEPT &&
            !give_format(tensor, choose(mix, tensor, role, layer_count), options.requantises, error))
            return false;
    }
    blueprint_put_number(blueprint, "general.file_type", FIELD_U32, mix->file_type);
    blueprint_put_number(blueprint, "general.quantization_version", FIELD_U32, 2);
    return true;
}
