from tiny import SIZES, Tiny

from architectures import llama

SMOLLM3 = SIZES | {"pad_token_id": 0, "eos_token_id": 2, "head_dim": 16}
WINDOW = {"no_rope_layers": [0, 1], "use_sliding_window": True, "sliding_window": 9}

CASES = [
    Tiny("smollm3", "smollm3", SMOLLM3 | {"num_hidden_layers": 5}, "smollm3", llama.convert),
    Tiny("smollm3-window", "smollm3", SMOLLM3 | WINDOW),
]
