import numpy as np
from tiny import SIZES, Tiny


def cycle_value_heads(values, config, axis=0, first=0):
    """From `first` on, puts the value heads in the order in which head j takes key head j mod their number."""
    keys, heads = config.linear_num_key_heads, config.linear_num_value_heads
    places = np.arange(first, values.shape[axis]).reshape(keys, heads // keys, -1).swapaxes(0, 1)
    return values.take([*range(first), *places.ravel()], axis)


def convert(contents, config):
    key_width = config.linear_num_key_heads * config.linear_key_head_dim
    for name, values in list(contents.tensors.items()):
        kind = name.split(".")[2] if name.startswith("blk.") else name.split(".")[0]
        if kind.endswith("norm") and kind != "ssm_norm":
            values = values + 1
        elif kind in ("attn_qkv", "ssm_conv1d"):
            values = cycle_value_heads(values.squeeze(), config, first=2 * key_width)
        elif kind in ("attn_gate", "ssm_alpha", "ssm_beta", "ssm_dt", "ssm_a", "ssm_out"):
            values = cycle_value_heads(-np.exp(values) if kind == "ssm_a" else values, config, int(kind == "ssm_out"))
        contents.tensors[name] = values
    contents.keys |= {
        "ssm.conv_kernel": config.linear_conv_kernel_dim,
        "ssm.state_size": config.linear_key_head_dim,
        "ssm.group_count": config.linear_num_key_heads,
        "ssm.time_step_rank": config.linear_num_value_heads,
        "ssm.inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
        "full_attention_interval": config.layer_types.index("full_attention") + 1,
        "rope.dimension_count": int(config.head_dim * config.rope_parameters["partial_rotary_factor"]),
        "rope.dimension_sections": [*config.rope_parameters["mrope_section"], 0],
    }


def convert_with_prediction_layer(contents, config):
    """The last block predicts further tokens. It is a layer of attention, with a projection and three norms."""
    convert(contents, config)
    count, width = config.num_hidden_layers, config.hidden_size
    contents.keys |= {"block_count": count + 1, "nextn_predict_layers": 1}
    for name, values in list(contents.tensors.items()):
        if name.startswith("blk.1."):
            contents.tensors[name.replace("1", str(count), 1)] = values
    contents.tensors[f"blk.{count}.nextn.eh_proj.weight"] = np.ones((width, 2 * width), np.float32)
    for name in ("enorm", "hnorm", "shared_head_norm"):
        contents.tensors[f"blk.{count}.nextn.{name}.weight"] = np.ones(width, np.float32)


def convert_experts(contents, config):
    convert(contents, config)
    contents.keys |= {
        "expert_count": config.num_experts,
        "expert_used_count": config.num_experts_per_tok,
        "expert_feed_forward_length": config.moe_intermediate_size,
        "expert_shared_feed_forward_length": config.shared_expert_intermediate_size,
    }


class Qwen35(Tiny):
    def build(self):
        """Norms' gains are stored as their distance from 1, and decays are slow enough for the state to matter."""
        model = super().build()
        for name, parameter in model.named_parameters():
            if name.endswith("A_log"):
                parameter.data -= 3
            elif name.endswith("norm.weight") and "linear_attn" not in name:
                parameter.data -= 1
        return model

    def named_tensors(self):
        """Under the names that the gguf package knows."""
        for name, values in super().named_tensors():
            if name.endswith("gate_up_proj"):
                for part, half in zip(("gate", "up"), np.split(values, 2, axis=1), strict=True):
                    yield name.replace("gate_up_proj", f"{part}_proj.weight"), half
            else:
                yield name.replace("dt_bias", "dt_proj.bias") + ".weight" * name.endswith("down_proj"), values


ROPE = {"rope_type": "default", "rope_theta": 300.0, "mrope_section": [2, 1, 1], "mrope_interleaved": True}
TEXT = {key: value for key, value in SIZES.items() if key != "rope_theta"} | {
    "num_hidden_layers": 3,
    "rms_norm_eps": 1e-6,  # As published: llama.cpp also takes it for the lengths of queries and keys.
    "head_dim": 32,
    "full_attention_interval": 2,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "rope_parameters": ROPE | {"partial_rotary_factor": 0.25},
}
VARIANT = {
    "layer_types": ["full_attention", "linear_attention", "linear_attention"],
    "rms_norm_eps": 0.05,
    "linear_conv_kernel_dim": 3,
    "linear_value_head_dim": 24,
    "head_dim": 16,
    "rope_parameters": ROPE | {"partial_rotary_factor": 0.5},
    "tie_word_embeddings": True,
}
EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 48,
}

CASES = [
    Qwen35("qwen35", "qwen3_5_text", TEXT, "qwen35", convert_with_prediction_layer),
    Qwen35("qwen35-variant", "qwen3_5_text", TEXT | VARIANT),
    Qwen35("qwen35moe", "qwen3_5_moe_text", TEXT | EXPERTS, "qwen35moe", convert_experts),
]
