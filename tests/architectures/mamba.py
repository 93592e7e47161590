from tiny import VOCABULARY
from tiny_mamba import TinyMamba, ssm_keys

SIZES = {"vocab_size": VOCABULARY, "hidden_size": 64, "num_hidden_layers": 2, "layer_norm_epsilon": 0.05}
SECOND = SIZES | {"num_heads": 4, "head_dim": 32, "n_groups": 2, "state_size": 32, "chunk_size": 16}
UNUSUAL = {"use_bias": True, "use_conv_bias": False, "conv_kernel": 3, "state_size": 5, "expand": 3}


def convert(contents, config):
    contents.keys = {key: value for key, value in contents.keys.items() if not key.startswith("attention.")} | {
        "context_length": 256,
        "feed_forward_length": 0,
        "attention.head_count": 0,
        "attention.layer_norm_rms_epsilon": config.layer_norm_epsilon,
    }
    sizes = config.conv_kernel, 2 * config.hidden_size, config.state_size
    if config.model_type == "mamba2":
        contents.keys |= ssm_keys(*sizes, config.num_heads, config.n_groups)
    else:
        contents.keys |= ssm_keys(*sizes, config.time_step_rank)
        contents.keys["ssm.dt_b_c_rms"] = config.model_type == "falcon_mamba"


CASES = [
    TinyMamba("mamba", "mamba", SIZES | {"time_step_rank": "auto"}, "mamba", convert),
    TinyMamba("mamba-unusual", "mamba", SIZES | UNUSUAL | {"time_step_rank": 7, "tie_word_embeddings": False}),
    TinyMamba("falcon-mamba", "falcon_mamba", SIZES | {"mixer_rms_eps": 0.05}, "mamba", convert),
    # As in the published 7B, the stated width contradicts "expand".
    TinyMamba("falcon-mamba-7b", "falcon_mamba", SIZES | {"expand": 16, "intermediate_size": 96, "mixer_rms_eps": 0.3}),
    TinyMamba("mamba2", "mamba2", SECOND | {"time_step_limit": [0.0, float("inf")]}, "mamba2", convert),
    TinyMamba("mamba2-unusual", "mamba2", SECOND | UNUSUAL | {"head_dim": 48, "n_groups": 1}),
]
