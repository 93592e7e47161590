import gguf
import numpy as np
from tiny import SIZES, VOCABULARY, Gguf, Tiny, rope_keys

from architectures.gemma import TOWER, damp

SLIDING, FULL = "sliding_attention", "full_attention"
ROPE = {
    SLIDING: {"rope_type": "default", "rope_theta": 50.0},
    FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 300.0},
}
GEMMA4 = {key: value for key, value in SIZES.items() if key != "rope_theta"} | {
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 9,
    "rope_parameters": ROPE,
    "layer_types": [SLIDING, FULL],
    "final_logit_softcapping": 3.0,
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size_per_layer_input": 0,
}
SMALL = GEMMA4 | {
    "num_hidden_layers": 6,
    "layer_types": [SLIDING, FULL] * 3,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 24,
}
LARGE = GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
EXPERTS = {"enable_moe_block": True, "num_experts": 5, "top_k_experts": 2, "moe_intermediate_size": 40}
RENAMED = {"router.scale": "ffn_gate_inp.scale", "router.per_expert_scale": "ffn_down_exps.scale"}


def adjust(model):
    """Scores have no scale, so trained models keep the queries' gain small."""
    damp(model)
    for name, values in model.state_dict().items():
        if name.endswith("q_norm.weight"):
            values *= 0.25
        if name.endswith("layer_scalar"):
            values.fill_(0.7 + 0.1 * int(name.split(".")[-2]))


class Gemma4(Tiny):
    def gguf(self):
        config, layers = self.config, self.model.model.layers
        full_size, table = config["global_head_dim"], gguf.get_tensor_name_map(gguf.MODEL_ARCH.GEMMA4, len(layers))
        tensors = {"rope_freqs.weight": np.float32(np.where(np.arange(full_size // 2) < full_size // 8, 1, 1e30))}
        for name, values in self.model.model.state_dict(prefix="model.").items():
            if own := RENAMED.get(name.split(".", 3)[-1]):
                tensors[f"blk.{name.split('.')[2]}.{own}"] = values.numpy()
            else:
                tensors[table.get_name(name.removesuffix(".weight")) + ".weight"] = values.numpy()
        heads = config["num_attention_heads"]
        keys = rope_keys(ROPE) | {
            "vocab_size": VOCABULARY,
            "block_count": len(layers),
            "context_length": config["max_position_embeddings"],
            "embedding_length": config["hidden_size"],
            "embedding_length_per_layer_input": config["hidden_size_per_layer_input"],
            "feed_forward_length": [layer.mlp.intermediate_size for layer in layers],
            "final_logit_softcapping": config["final_logit_softcapping"],
            "attention.head_count": heads,
            "attention.head_count_kv": [heads // layer.self_attn.num_key_value_groups for layer in layers],
            "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
            "attention.shared_kv_layers": config.get("num_kv_shared_layers", 0),
            "attention.sliding_window": config["sliding_window"],
            "attention.sliding_window_pattern": [kind == SLIDING for kind in config["layer_types"]],
        }
        for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
            keys |= {key: full_size, f"{key}_swa": config["head_dim"]}
        if "num_experts" in config:
            keys["expert_count"], keys["expert_used_count"] = config["num_experts"], config["top_k_experts"]
            keys["expert_feed_forward_length"] = config["moe_intermediate_size"]
        return Gguf("gemma4", keys, tensors)


VISION = TOWER | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 8}
UNIFIED = {
    "text_config": {key: value for key, value in LARGE.items() if "per_layer" not in key},
    "vision_config": {"patch_size": 2, "mm_embed_dim": 8, "mm_posemb_size": 8, "output_proj_dims": 8},
}

CASES = [
    Gemma4("gemma4-unified", "gemma4_unified", UNIFIED, adjust=adjust),
    Gemma4("gemma4-small", "gemma4_text", SMALL, "gemma4", adjust=adjust),
    Gemma4("gemma4-experts", "gemma4_text", LARGE | EXPERTS, "gemma4", adjust=adjust),
    Gemma4("gemma4-multimodal", "gemma4", {"text_config": LARGE, "vision_config": VISION}, adjust=adjust),
]
