from tiny import SIZES
from tiny_experts import TinyExperts

from architectures.llama import convert

EXPERTS = {"num_local_experts": 5, "num_experts_per_tok": 2, "head_dim": 16}

CASES = [
    TinyExperts("mixtral", "mixtral", SIZES | EXPERTS, "llama", convert),
    TinyExperts("mixtral-window", "mixtral", SIZES | EXPERTS | {"sliding_window": 20}),
]
