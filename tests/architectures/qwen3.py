from tiny import SIZES, Tiny

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
WINDOW = {"use_sliding_window": True, "sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}

CASES = [
    Tiny("qwen3", "qwen3", SIZES | {"head_dim": 32, "tie_word_embeddings": True}, "qwen3"),
    Tiny("qwen3-biased-window", "qwen3", SIZES | WINDOW | {"attention_bias": True}),
    # The stated length is left as it was, and the test's tokens go past it.
    Tiny("qwen3-yarn", "qwen3", SIZES | {"head_dim": 16, "max_position_embeddings": 32, "rope_scaling": YARN}),
]
