"""Jamba, the Granite hybrid, Nemotron-H and LFM2."""

from tiny import SIZES
from tiny_mamba import TinyMamba, kv_heads, ssm_keys

from architectures import granite

UNPLACED = {key: value for key, value in SIZES.items() if key != "rope_theta"}
MIXER = {"mamba_d_state": 16, "mamba_d_conv": 4, "mamba_expand": 2}
BIASES = {"mamba_proj_bias": True, "mamba_conv_bias": False}

JAMBA = UNPLACED | MIXER | {"num_hidden_layers": 3, "attn_layer_period": 3, "attn_layer_offset": 1, "num_experts": 4}
JAMBA |= {"expert_layer_period": 2, "expert_layer_offset": 0, "use_mamba_kernels": False}


def convert_jamba(contents, config):
    contents.keys |= kv_heads(config) | ssm_keys(4, 128, 16, config.mamba_dt_rank)
    contents.keys |= {"expert_count": config.num_experts, "expert_used_count": config.num_experts_per_tok}


GRANITE = SIZES | MIXER | granite.FACTORS | {"mamba_n_heads": 4, "mamba_n_groups": 2, "mamba_chunk_size": 16}
GRANITE |= {"layer_types": ["mamba", "attention"], "position_embedding_type": "nope", "num_local_experts": 0}
GRANITE |= {"shared_intermediate_size": 96}


def convert_granite(contents, config):
    granite.convert(contents, config)
    contents.keys |= kv_heads(config) | ssm_keys(4, 128, 16, 4, 2)
    contents.keys |= {
        "rope.scaling.finetuned": config.position_embedding_type == "rope",
        "rope.freq_base": SIZES["rope_theta"],
        "expert_count": config.num_local_experts,
        "expert_used_count": config.num_experts_per_tok * bool(config.num_local_experts),
        "expert_shared_feed_forward_length": config.shared_intermediate_size,
    }


NEMOTRON = {key: value for key, value in UNPLACED.items() if key != "rms_norm_eps"} | {"layer_norm_epsilon": 0.05}
NEMOTRON |= {"num_hidden_layers": 4, "hybrid_override_pattern": "M-*M", "head_dim": 24, "chunk_size": 16}
NEMOTRON |= {"mamba_num_heads": 6, "mamba_head_dim": 16, "n_groups": 2, "ssm_state_size": 16}
EXPERTS = {"hybrid_override_pattern": "ME*E", "n_routed_experts": 6, "routed_scaling_factor": 1.5}
EXPERTS |= {"moe_intermediate_size": 32, "moe_shared_expert_intermediate_size": 64}


def convert_nemotron(contents, config):
    widths = {"mlp": config.intermediate_size, "moe": config.moe_intermediate_size}
    contents.keys |= kv_heads(config) | ssm_keys(4, 96, 16, 6, 2)
    contents.keys["feed_forward_length"] = [widths.get(kind, 0) for kind in config.layer_types]
    contents.keys["attention.layer_norm_rms_epsilon"] = config.layer_norm_epsilon
    if "moe" in config.layer_types:
        contents.keys |= {
            "expert_count": config.n_routed_experts,
            "expert_used_count": config.num_experts_per_tok,
            "expert_feed_forward_length": config.moe_intermediate_size,
            "expert_shared_feed_forward_length": config.moe_shared_expert_intermediate_size,
            "expert_shared_count": config.n_shared_experts,
            "expert_weights_norm": config.norm_topk_prob,
            "expert_weights_scale": config.routed_scaling_factor,
            "expert_group_count": config.n_group,
        }
    if config.moe_latent_size:
        contents.keys["moe_latent_size"] = config.moe_latent_size


LFM2 = {key: value for key, value in SIZES.items() if key != "rms_norm_eps"} | {"norm_eps": 0.05}
LFM2 |= {"num_hidden_layers": 3, "full_attn_idxs": [1], "block_ff_dim": 100, "block_multiple_of": 32}
LFM2_UNUSUAL = {"conv_bias": True, "conv_L_cache": 5, "block_auto_adjust_ff_dim": False, "tie_embedding": False}


def convert_lfm2(contents, config):
    contents.keys |= kv_heads(config) | {
        "feed_forward_length": len(contents.tensors["blk.0.ffn_up.weight"]),
        "shortconv.l_cache": config.conv_L_cache,
        "attention.layer_norm_rms_epsilon": config.norm_eps,
        "rope.freq_base": SIZES["rope_theta"],
    }


def granite_hybrid(name, **changes):
    return TinyMamba(name, "granitemoehybrid", GRANITE | changes, "granitehybrid", convert_granite)


def nemotron_experts(name, **changes):
    return TinyMamba(name, "nemotron_h", NEMOTRON | EXPERTS | changes, "nemotron_h_moe", convert_nemotron)


CASES = [
    TinyMamba("jamba", "jamba", JAMBA, "jamba", convert_jamba),
    TinyMamba("jamba-dense", "jamba", JAMBA | BIASES | {"num_experts": 1, "mamba_dt_rank": 9}),
    granite_hybrid("granite-hybrid", position_embedding_type="rope", attention_bias=True),
    granite_hybrid("granite-hybrid-experts", num_local_experts=5, shared_intermediate_size=64),
    TinyMamba("granite-hybrid-biased", "granitemoehybrid", GRANITE | BIASES | {"shared_intermediate_size": 40}),
    TinyMamba("nemotron-h", "nemotron_h", NEMOTRON | {"mlp_bias": True}, "nemotron_h", convert_nemotron),
    nemotron_experts("nemotron-h-experts"),
    nemotron_experts("nemotron-h-latent", moe_latent_size=32),
    TinyMamba("lfm2", "lfm2", LFM2 | {"block_ffn_dim_multiplier": 1.5}, "lfm2", convert_lfm2),
    TinyMamba("lfm2-unusual", "lfm2", LFM2 | LFM2_UNUSUAL),
]
