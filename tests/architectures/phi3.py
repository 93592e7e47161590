import numpy as np
from tiny import SIZES, Tiny

PHI = SIZES | {"pad_token_id": 0, "eos_token_id": 2, "original_max_position_embeddings": 128}
FACTORS = {"short_factor": np.linspace(1, 1.5, 6).tolist(), "long_factor": np.linspace(1.2, 6, 6).tolist()}
LONG = PHI | {"partial_rotary_factor": 0.75, "original_max_position_embeddings": 32, "tie_word_embeddings": True}


def convert(contents, config):
    rope = config.rope_parameters
    contents.keys["rope.dimension_count"] = int(16 * rope["partial_rotary_factor"])
    contents.keys["rope.scaling.original_context_length"] = config.original_max_position_embeddings
    contents.keys["attention.sliding_window"] = config.sliding_window or 0
    if contents.keys.pop("rope.scaling.type", None):
        contents.keys["rope.scaling.attn_factor"] = float(np.sqrt(1 + np.log(128 / 32) / np.log(32)))
        for length in ("long", "short"):
            contents.tensors[f"rope_factors_{length}.weight"] = np.float32(rope[f"{length}_factor"])


CASES = [
    # llama.cpp ignores the window.
    Tiny("phi3-window", "phi3", PHI | {"sliding_window": 9}, "phi3", convert, in_llama_cpp=False),
    Tiny("phi4-mini", "phi3", LONG | {"rope_scaling": FACTORS | {"type": "longrope"}}, "phi3", convert),
    Tiny("phi3-yarn", "phi3", LONG | {"rope_scaling": FACTORS | {"type": "yarn"}}),
]
