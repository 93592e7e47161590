from tiny import VOCABULARY, Tiny

SIZES = {
    "vocab_size": VOCABULARY,
    "eos_token_id": 2,
    "n_embd": 64,
    "n_layer": 2,
    "n_head": 4,
    "n_positions": 80,
    "layer_norm_epsilon": 0.05,
}
VARIANT = {"n_inner": 72, "activation_function": "relu", "scale_attn_by_inverse_layer_idx": True}


def convert(contents, config):
    contents.keys["feed_forward_length"] = 4 * config.n_embd
    for name, values in contents.tensors.items():
        if name.startswith("blk."):
            contents.tensors[name] = values.T


CASES = [
    Tiny("gpt2", "gpt2", SIZES, "gpt2", convert),
    Tiny("gpt2-variant", "gpt2", SIZES | VARIANT | {"tie_word_embeddings": False}),
    Tiny("gpt2-unscaled", "gpt2", SIZES | {"scale_attn_weights": False, "n_head": 16}),
]
