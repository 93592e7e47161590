from tiny import SIZES, Tiny

WINDOW = {"sliding_window": 9, "max_window_layers": 1}

CASES = [
    Tiny("qwen2", "qwen2", SIZES | WINDOW | {"use_sliding_window": False}, "qwen2"),
    Tiny("qwen2-window", "qwen2", SIZES | WINDOW | {"use_sliding_window": True}),
]
