from tiny import SIZES, Tiny
from tiny_experts import TinyExperts

from architectures import llama

FACTORS = {"embedding_multiplier": 5.0, "attention_multiplier": 0.1, "residual_multiplier": 0.4, "logits_scaling": 3.0}
KEYS = ["embedding_scale", "attention.scale", "residual_scale", "logit_scale"]


def convert(contents, config):
    config.head_dim = config.hidden_size // config.num_attention_heads
    llama.convert(contents, config)
    contents.keys |= dict(zip(KEYS, FACTORS.values(), strict=True))


CASES = [
    Tiny("granite", "granite", SIZES | FACTORS | {"tie_word_embeddings": True}, "granite", convert),
    TinyExperts(
        "granite-moe",
        "granitemoe",
        SIZES | FACTORS | {"num_local_experts": 5, "num_experts_per_tok": 2},
        "granitemoe",
        convert,
    ),
]
