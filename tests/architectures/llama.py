import numpy as np
from tiny import SIZES, Tiny
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding


def convert(contents, config):
    for name, values in contents.tensors.items():
        if name.split(".")[-2] in ("attn_q", "attn_k"):
            halves = values.reshape(-1, 2, config.head_dim // 2, *values.shape[1:])
            contents.tensors[name] = halves.swapaxes(1, 2).reshape(values.shape)
    contents.keys["rope.dimension_count"] = config.head_dim
    rope, rotary = config.rope_parameters, LlamaRotaryEmbedding(config)
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** -np.linspace(0, 1, config.head_dim // 2, endpoint=False)
        contents.tensors["rope_freqs.weight"] = np.float32(plain / rotary.inv_freq.numpy())
    if rope["rope_type"] == "longrope":
        contents.keys["rope.scaling.attn_factor"] = float(rotary.attention_scaling)
        for length in ("long", "short"):
            contents.tensors[f"rope_factors_{length}.weight"] = np.float32(rope[f"{length}_factor"])


def llama(name, architecture="llama", **changes):
    return Tiny(name, "llama", SIZES | changes, architecture, convert)


ORIGINAL = {"original_max_position_embeddings": 32}
YARN = {"rope_type": "yarn", "factor": 4.0, **ORIGINAL}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL}
LONGROPE = {
    "rope_type": "longrope",
    "short_factor": np.linspace(1, 1.5, 8).tolist(),
    "long_factor": np.linspace(1.2, 6, 8).tolist(),
    **ORIGINAL,
}

CASES = [
    llama("llama"),
    llama("llama-biased-tied", attention_bias=True, mlp_bias=True, tie_word_embeddings=True, head_dim=24),
    llama("llama-gelu", None, hidden_act="gelu", num_key_value_heads=1),
    llama("llama-linear", rope_scaling={"type": "linear", "factor": 3.0}),
    llama("llama-dynamic", rope_scaling={"type": "dynamic", "factor": 2.0}),
    llama("llama-llama3", rope_scaling=LLAMA3),
    llama("llama-yarn", rope_scaling=YARN),
    llama("llama-yarn-tuned", None, rope_scaling=YARN | {"beta_fast": 3.0, "beta_slow": 0.5, "truncate": False}),
    llama("llama-yarn-magnitude", None, rope_scaling=YARN | {"attention_factor": 0.8}),
    llama("llama-yarn-mscale", None, rope_scaling=YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}),
    llama("llama-longrope", rope_scaling=LONGROPE),
    llama("llama-longrope-short", None, rope_scaling=LONGROPE | {"original_max_position_embeddings": 128}),
]
