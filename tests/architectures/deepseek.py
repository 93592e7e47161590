from tiny import SIZES
from tiny_experts import TinyExperts

YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
LATENT = SIZES | {
    "num_key_value_heads": 4,
    "q_lora_rank": 96,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 8,
    "v_head_dim": 24,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 32,
    "n_routed_experts": 12,
    "n_shared_experts": 2,
    "num_experts_per_tok": 3,
    "routed_scaling_factor": 1.5,
    "rms_norm_eps": 1e-6,
}
V2 = LATENT | {"q_lora_rank": None, "rope_scaling": YARN | {"mscale": 0.707, "mscale_all_dim": 0.707}}
V3 = LATENT | {"n_group": 4, "topk_group": 2, "rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}}


def convert_whole(contents, config):
    """As files were written before llama.cpp kept the latent in its cache."""
    contents.keys |= {
        "leading_dense_block_count": config.first_k_dense_replace,
        "attention.q_lora_rank": config.q_lora_rank or 0,
        "attention.kv_lora_rank": config.kv_lora_rank,
        "attention.key_length": config.qk_nope_head_dim + config.qk_rope_head_dim,
        "attention.value_length": config.v_head_dim,
        "expert_shared_count": config.n_shared_experts,
        "expert_weights_scale": config.routed_scaling_factor,
        "rope.dimension_count": config.qk_rope_head_dim,
        "rope.scaling.yarn_log_multiplier": 0.1 * config.rope_parameters["mscale_all_dim"],
    }
    if config.model_type == "deepseek_v3":
        contents.keys |= {"expert_weights_norm": True, "expert_gating_func": 2}


def convert(contents, config):
    convert_whole(contents, config)
    contents.keys |= {
        "attention.head_count_kv": 1,
        "attention.key_length_mla": contents.keys["attention.key_length"],
        "attention.value_length_mla": config.v_head_dim,
        "attention.key_length": config.kv_lora_rank + config.qk_rope_head_dim,
        "attention.value_length": config.kv_lora_rank,
    }
    for layer in range(config.num_hidden_layers):
        heads = contents.tensors.pop(f"blk.{layer}.attn_kv_b.weight").reshape(4, -1, config.kv_lora_rank)
        contents.tensors[f"blk.{layer}.attn_k_b.weight"] = heads[:, : config.qk_nope_head_dim].swapaxes(1, 2)
        contents.tensors[f"blk.{layer}.attn_v_b.weight"] = heads[:, config.qk_nope_head_dim :]


GROUPED = {"topk_method": "group_limited_greedy", "n_group": 4, "topk_group": 2}
PLAIN = {"rope_scaling": None, "rope_interleave": False, "norm_topk_prob": False, "attention_bias": True}

CASES = [
    TinyExperts("deepseek-v2", "deepseek_v2", V2, "deepseek2", convert_whole),
    TinyExperts("deepseek-v2-groups", "deepseek_v2", V2 | GROUPED),
    TinyExperts("deepseek-v3", "deepseek_v3", V3, "deepseek2", convert),
    TinyExperts("deepseek-v3-plain", "deepseek_v3", V3 | PLAIN | {"rms_norm_eps": 0.05}),
]
