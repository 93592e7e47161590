from tiny import SIZES, Tiny

GEMMA = SIZES | {"head_dim": 24, "query_pre_attn_scalar": 24, "sliding_window": 9}
CAPS = {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}
GEMMA3 = GEMMA | {"rope_local_base_freq": 50.0, "rope_scaling": {"rope_type": "linear", "factor": 3.0}}
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIGLIP = TOWER | {"image_size": 28, "patch_size": 14, "model_type": "siglip_vision_model"}


def damp(model):
    """With gains near 1 after every sub-layer, a deep model would magnify the cache's rounding."""
    layer_count = model.config.get_text_config().num_hidden_layers
    for name, parameter in model.named_parameters():
        if ".post_" in name:
            parameter *= layer_count**-0.5


def centre_gains(model):
    """Gemma's norms add 1 to what is stored."""
    damp(model)
    for name, parameter in model.named_parameters():
        if name.endswith("norm.weight"):
            parameter -= 1


def convert(contents, config):
    for name in contents.tensors:
        if name.endswith("norm.weight"):
            contents.tensors[name] += 1
    contents.keys["attention.sliding_window"] = config.sliding_window
    contents.keys |= {key: getattr(config, key) for key in CAPS if getattr(config, key)}


def gemma(name, model_type, config, architecture=None):
    return Tiny(name, model_type, config, architecture, convert, adjust=centre_gains)


def largest(layer_count):
    """As deep as a 27B model, whose scalar GGUF leaves to be inferred."""
    return {"num_hidden_layers": layer_count, "query_pre_attn_scalar": 16, "intermediate_size": 8, "head_dim": 8}


CASES = [
    gemma("gemma2", "gemma2", GEMMA | CAPS, "gemma2"),
    gemma("gemma2-27b", "gemma2", GEMMA | CAPS | largest(46), "gemma2"),
    gemma(
        "gemma2-uncapped", "gemma2", GEMMA | dict.fromkeys(CAPS) | {"query_pre_attn_scalar": 50, "attention_bias": True}
    ),
    gemma("gemma3", "gemma3_text", GEMMA3 | {"num_hidden_layers": 7, "final_logit_softcapping": 3.0}, "gemma3"),
    gemma("gemma3-27b", "gemma3_text", GEMMA3 | largest(62), "gemma3"),
    gemma(
        "gemma3-multimodal",
        "gemma3",
        {
            "text_config": GEMMA3 | {"sliding_window_pattern": 2, "query_pre_attn_scalar": 50},
            "vision_config": SIGLIP,
            "mm_tokens_per_image": 4,
        },
    ),
]
