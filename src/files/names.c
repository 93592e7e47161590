#include "files/names.h"

#include <stdio.h>

#include "base/sizes.h"

static const char *const usual_roots[] = {
    "model.",          "",      "transformer.", "backbone.", "model.language_model.", "language_model.model.",
    "language_model.", "bert.", "roberta.",     NULL};

static const TensorName common_tensors[] = {
    {"token_embd", "embed_tokens", UNCHANGED},
    {"blk.#.attn_norm", "layers.#.input_layernorm", UNCHANGED},
    {"blk.#.attn_q", "layers.#.self_attn.q_proj", UNCHANGED},
    {"blk.#.attn_k", "layers.#.self_attn.k_proj", UNCHANGED},
    {"blk.#.attn_v", "layers.#.self_attn.v_proj", UNCHANGED},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_norm", UNCHANGED},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_norm", UNCHANGED},
    {"blk.#.attn_sinks", "layers.#.self_attn.sinks", UNCHANGED},
    {"blk.#.attn_output", "layers.#.self_attn.o_proj", UNCHANGED},
    {"blk.#.ffn_norm", "layers.#.post_attention_layernorm", UNCHANGED},
    {"blk.#.ffn_gate", "layers.#.mlp.gate_proj", UNCHANGED},
    {"blk.#.ffn_up", "layers.#.mlp.up_proj", UNCHANGED},
    {"blk.#.ffn_down", "layers.#.mlp.down_proj", UNCHANGED},
    {"blk.#.ffn_gate_inp", "layers.#.mlp.gate", UNCHANGED},
    {"blk.#.exp_probs_b", "layers.#.mlp.gate.e_score_correction_bias", UNCHANGED},
    {"blk.#.ffn_gate_exps", "layers.#.mlp.experts.*.gate_proj", UNCHANGED},
    {"blk.#.ffn_up_exps", "layers.#.mlp.experts.*.up_proj", UNCHANGED},
    {"blk.#.ffn_down_exps", "layers.#.mlp.experts.*.down_proj", UNCHANGED},
    {"blk.#.ffn_gate_up_exps", "layers.#.mlp.experts.gate_up_proj", UNCHANGED},
    {"blk.#.ffn_down_exps", "layers.#.mlp.experts.down_proj", UNCHANGED},
    {"blk.#.ffn_gate_shexp", "layers.#.mlp.shared_expert.gate_proj", UNCHANGED},
    {"blk.#.ffn_gate_shexp", "layers.#.mlp.shared_experts.gate_proj", UNCHANGED},
    {"blk.#.ffn_up_shexp", "layers.#.mlp.shared_expert.up_proj", UNCHANGED},
    {"blk.#.ffn_up_shexp", "layers.#.mlp.shared_experts.up_proj", UNCHANGED},
    {"blk.#.ffn_down_shexp", "layers.#.mlp.shared_expert.down_proj", UNCHANGED},
    {"blk.#.ffn_down_shexp", "layers.#.mlp.shared_experts.down_proj", UNCHANGED},
    {"blk.#.ffn_gate_inp_shexp", "layers.#.mlp.shared_expert_gate", UNCHANGED},
    {"output_norm", "norm", UNCHANGED},
    {"output", "lm_head", UNCHANGED},
    {"cls.output", "score", UNCHANGED},
    {0},
};

static const KeyName common_keys[] = {
    {"block_count", "num_hidden_layers"},
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"expert_count", "num_local_experts"},
    {"expert_count", "num_experts"},
    {"expert_count", "n_routed_experts"},
    {"expert_used_count", "num_experts_per_tok"},
    {"expert_feed_forward_length", "moe_intermediate_size"},
    {"expert_shared_count", "n_shared_experts"},
    {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"},
    {"expert_group_count", "n_group"},
    {"expert_group_used_count", "topk_group"},
    {"expert_weights_norm", "norm_topk_prob"},
    {"expert_weights_scale", "routed_scaling_factor"},
    {"attention.causal", "is_causal"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.head_count_kv", "num_key_value_heads"},
    {"attention.key_length", "head_dim"},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
    {"attention.layer_norm_epsilon", "layer_norm_epsilon"},
    {"attention.sliding_window", "sliding_window"},
    {"attention.sliding_window_pattern", "sliding_window_pattern"},
    {"rope.freq_base_swa", "rope_parameters.sliding_attention.rope_theta"},
    {"rope.freq_base_swa", "rope_local_base_freq"},
    {"rope.scaling.type_swa", "rope_parameters.sliding_attention.rope_type"},
    {"rope.partial_rotary_factor_swa", "rope_parameters.sliding_attention.partial_rotary_factor"},
    // As in transformers, the older rope_scaling overrides rope_parameters.
    {"rope.freq_base", "rope_scaling.rope_theta"},
    {"rope.freq_base", "rope_parameters.rope_theta"},
    {"rope.freq_base", "rope_parameters.full_attention.rope_theta"},
    {"rope.freq_base", "rope_theta"},
    {"rope.partial_rotary_factor", "rope_parameters.full_attention.partial_rotary_factor"},
    {"rope.partial_rotary_factor", "rope_parameters.partial_rotary_factor"},
    {"rope.partial_rotary_factor", "partial_rotary_factor"},
    {"rope.scaling.type", "rope_scaling.rope_type"},
    {"rope.scaling.type", "rope_scaling.type"},
    {"rope.scaling.type", "rope_parameters.rope_type"},
    {"rope.scaling.type", "rope_parameters.full_attention.rope_type"},
    {"rope.scaling.original_context_length", "original_max_position_embeddings"},
    {"rope.scaling.original_context_length", "rope_scaling.original_max_position_embeddings"},
    {"rope.scaling.original_context_length", "rope_parameters.original_max_position_embeddings"},
    {"rope.scaling.original_context_length", "rope_parameters.full_attention.original_max_position_embeddings"},
    {"rope.scaling.yarn_attn_factor", "rope_scaling.attention_factor"},
    {"rope.scaling.yarn_attn_factor", "rope_parameters.attention_factor"},
    {"rope.scaling.yarn_attn_factor", "rope_parameters.full_attention.attention_factor"},
    {"rope.scaling.yarn_", "rope_scaling."},
    {"rope.scaling.yarn_", "rope_parameters."},
    {"rope.scaling.yarn_", "rope_parameters.full_attention."},
    {"rope.scaling.", "rope_scaling."},
    {"rope.scaling.", "rope_parameters."},
    {"rope.scaling.", "rope_parameters.full_attention."},
    {0},
};

void names_spell(char name[MAX_NAME], const char *root, const char *pattern, int layer, const char *suffix) {
    const char *mark = strchr(pattern, '#');
    if (mark)
        snprintf(name, MAX_NAME, "%s%.*s%d%s%s", root, (int)(mark - pattern), pattern, layer, mark + 1, suffix);
    else
        snprintf(name, MAX_NAME, "%s%s%s", root, pattern, suffix);
}

// A common row does not count where the architecture gives its Hugging Face name another meaning.
static bool row_applies(const Naming *naming, const TensorName *row, bool is_common, const char *name) {
    if (strcmp(row->gguf, name) != 0)
        return false;
    for (const TensorName *own = naming->tensors; is_common && own && own->gguf; own++)
        if (strcmp(own->hugging_face, row->hugging_face) == 0)
            return false;
    return true;
}

static NamedTensor look_up(const Source *source, const char *root, const char *pattern, int layer, int member,
                           const char *suffix) {
    const char *star = strchr(pattern, '*');
    NamedTensor found = {.is_member = star != NULL};
    char numbered[MAX_NAME];
    if (star)
        snprintf(numbered, MAX_NAME, "%.*s%d%s", (int)(star - pattern), pattern, member, star + 1);
    names_spell(found.name, root, star ? numbered : pattern, layer, suffix);
    found.tensor = source_tensor(source, found.name);
    if (!found.tensor && strcmp(suffix, ".weight") == 0) {
        NamedTensor bare = look_up(source, root, pattern, layer, member, "");
        return bare.tensor ? bare : found;
    }
    return found;
}

static NamedTensor find_in_gguf(const Source *source, const Alias *alias, const char *name, int layer, int member,
                                const char *suffix) {
    NamedTensor usual = look_up(source, "", name, layer, member, suffix);
    for (; !usual.tensor && alias && alias->gguf; alias++) {
        if (strcmp(alias->gguf, name) != 0)
            continue;
        NamedTensor found = look_up(source, "", alias->ollama, layer, member, suffix);
        if (found.tensor)
            return found;
    }
    return usual;
}

NamedTensor names_find_member(const Source *source, const Naming *naming, const char *name, int layer, int member,
                              const char *suffix) {
    if (source_is_gguf(source))
        return find_in_gguf(source, naming->aliases, name, layer, member, suffix);
    NamedTensor missing = {0};
    const char *const *roots = naming->roots ? naming->roots : usual_roots;
    const TensorName *const tables[] = {naming->tensors, common_tensors};
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        for (const TensorName *row = tables[t]; row && row->gguf; row++)
            for (size_t r = 0; roots[r] && row_applies(naming, row, tables[t] == common_tensors, name); r++) {
                NamedTensor found = look_up(source, roots[r], row->hugging_face, layer, member, suffix);
                found.change = row->change;
                if (found.tensor)
                    return found;
                if (!*missing.name && !*roots[r])
                    missing = found;
            }
    return *missing.name ? missing : look_up(source, "", name, layer, member, suffix);
}

// What follows the row's prefix in the key, "" for the row's own key, or NULL.
static const char *match_key(const KeyName *row, const char *key) {
    if (!text_ends_with(text_of(row->hugging_face), text_of(".")))
        return strcmp(row->gguf, key) == 0 ? "" : NULL;
    return text_starts_with(text_of(key), text_of(row->gguf)) ? key + strlen(row->gguf) : NULL;
}

bool names_config_key(const Naming *naming, const char *key, int index, char spelling[MAX_NAME]) {
    const KeyName *const tables[] = {naming->keys, common_keys};
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        for (const KeyName *row = tables[t]; row && row->gguf; row++) {
            const char *rest = match_key(row, key);
            if (rest && index-- == 0)
                return snprintf(spelling, MAX_NAME, "%s%s", row->hugging_face, rest) > 0;
        }
    return index == 0 && snprintf(spelling, MAX_NAME, "%s", key) > 0;
}
