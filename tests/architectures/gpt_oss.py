from tiny import SIZES
from tiny_experts import TinyExperts

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32, "truncate": False}
CONFIG = SIZES | {"head_dim": 32, "num_local_experts": 6, "num_experts_per_tok": 3, "sliding_window": 20}


def convert(contents, config):
    contents.keys["attention.sliding_window"] = config.sliding_window
    contents.keys["expert_feed_forward_length"] = config.intermediate_size
    if config.rope_parameters["truncate"]:
        contents.keys["rope.scaling.yarn_truncate"] = True
    for name in [name for name in contents.tensors if name.endswith("attn_sinks")]:
        contents.tensors[f"{name}.weight"] = contents.tensors.pop(name)


# llama.cpp rounds YaRN's range whatever the model was trained with, so it is a reference only for the first.
CASES = [
    TinyExperts("gpt-oss", "gpt_oss", CONFIG | {"rope_scaling": YARN | {"truncate": True}}, "gpt-oss", convert, gain=6),
    TinyExperts("gpt-oss-tuned", "gpt_oss", CONFIG | {"rope_scaling": YARN, "swiglu_limit": 0.8, "swiglu_alpha": 1.2}),
]
