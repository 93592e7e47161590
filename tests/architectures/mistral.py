from tiny import SIZES, Tiny

from architectures import llama
from architectures.gemma import TOWER

MISTRAL = SIZES | {"head_dim": 24, "sliding_window": None}
YARN = llama.YARN | {"rope_theta": 300.0, "mscale": 1.0, "mscale_all_dim": 0.5, "llama_4_scaling_beta": 0.3}
PIXTRAL = TOWER | {"model_type": "pixtral", "head_dim": 8, "image_size": 28, "patch_size": 14}
ALTERNATING = {"sliding_window": 9, "layer_types": ["full_attention", "sliding_attention"]}


def convert(contents, config):
    llama.convert(contents, config)
    contents.keys["rope.scaling.yarn_log_multiplier"] = YARN["mscale_all_dim"]
    contents.keys["attention.temperature_scale"] = YARN["llama_4_scaling_beta"]


CASES = [
    Tiny("mistral-window", "mistral", MISTRAL | {"sliding_window": 9}),
    Tiny("ministral", "ministral", MISTRAL | ALTERNATING),
    Tiny("ministral3", "ministral3", MISTRAL | {"rope_parameters": YARN}, "mistral3", convert),
    Tiny(
        "mistral3-multimodal",
        "mistral3",
        {"text_config": MISTRAL | {"model_type": "mistral"}, "vision_config": PIXTRAL, "tie_word_embeddings": False},
    ),
]
