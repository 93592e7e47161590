from tiny import SIZES
from tiny_experts import TinyExperts

EXPERTS = SIZES | {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
SHARED = EXPERTS | {"shared_expert_intermediate_size": 40}
WINDOW = {"use_sliding_window": True, "sliding_window": 20}


def flatten_gate(contents, _):
    for name, values in contents.tensors.items():
        if "ffn_gate_inp_shexp" in name:
            contents.tensors[name] = values[0]


CASES = [
    TinyExperts("qwen2-moe", "qwen2_moe", SHARED, "qwen2moe", flatten_gate),
    TinyExperts("qwen2-moe-window", "qwen2_moe", SHARED | WINDOW | {"norm_topk_prob": True, "qkv_bias": False}),
    TinyExperts("qwen3-moe", "qwen3_moe", EXPERTS | {"head_dim": 32, "norm_topk_prob": True}, "qwen3moe"),
    TinyExperts("qwen3-moe-sparse", "qwen3_moe", EXPERTS | WINDOW | {"decoder_sparse_step": 2}),
]
