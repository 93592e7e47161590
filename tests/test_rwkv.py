"""RWKV 6 and 7, which transformers lacks: folders in each published layout, and GGUF, against llama.cpp."""

import ctypes
import json
import re

import gguf
import llama_cpp
import numpy as np
import pytest
import safetensors.numpy
from talker import as_options
from tiny import TOLERANCE, VOCABULARY, Gguf, distance, inlay_logits, llama_cpp_logits, logits_command

WIDTH, FFN_WIDTH, HEAD_SIZE, LAYERS = 128, 96, 64, 3
RANKS = {"w": 24, "a": 16, "v": 8, "g": 40}
SIZES = {"hidden_size": WIDTH, "intermediate_size": FFN_WIDTH, "num_hidden_layers": LAYERS, "head_size": HEAD_SIZE}
ROW, SQUARE, HEADS = (1, 1, WIDTH), (WIDTH, WIDTH), (WIDTH // HEAD_SIZE, HEAD_SIZE)


def norms(*names):
    return {f"{name}.{part}": (WIDTH,) for name in names for part in ("weight", "bias")}


SHARED_LAYER = {
    **norms("ln1", "ln2", "attention.ln_x"),
    **{f"attention.{name}.weight": SQUARE for name in ("receptance", "key", "value", "output")},
    "feed_forward.key.weight": (FFN_WIDTH, WIDTH),
    "feed_forward.value.weight": (WIDTH, FFN_WIDTH),
}
LAYER_6 = SHARED_LAYER | {
    **{f"attention.time_maa_{letter}": ROW for letter in "xwkvrg"},
    "attention.time_maa_w1": (WIDTH, 5 * 32),
    "attention.time_maa_w2": (5, 32, WIDTH),
    "attention.time_decay": ROW,
    "attention.time_decay_w1": (WIDTH, 64),
    "attention.time_decay_w2": (64, WIDTH),
    "attention.time_faaaa": HEADS,
    "attention.gate.weight": SQUARE,
    "feed_forward.time_maa_k": ROW,
    "feed_forward.time_maa_r": ROW,
    "feed_forward.receptance.weight": SQUARE,
}
LAYER_7 = SHARED_LAYER | {
    **{f"attention.{name}": ROW for name in ("x_r", "x_w", "x_k", "x_v", "x_a", "x_g", "w0", "a0", "v0", "k_k", "k_a")},
    **{f"attention.{letter}1": (WIDTH, rank) for letter, rank in RANKS.items()},
    **{f"attention.{letter}2": (rank, WIDTH) for letter, rank in RANKS.items()},
    "attention.r_k": HEADS,
    "feed_forward.x_k": ROW,
}


def random_tensors(root, first_norm, layer, vocabulary=VOCABULARY):
    shapes = {f"{root}.embeddings.weight": (vocabulary, WIDTH), "head.weight": (vocabulary, WIDTH)}
    shapes |= norms(first_norm, f"{root}.ln_out")
    shapes |= {f"{root}.blocks.{i}.{name}": shape for i in range(LAYERS) for name, shape in layer.items()}
    random, tensors = np.random.default_rng(1), {}
    for name, shape in shapes.items():
        noise = random.standard_normal(shape, np.float32)
        if shape in (ROW, HEADS, (WIDTH,)):
            mean = -2 if name.endswith(("time_decay", "w0")) else 1 if name.endswith("weight") else 0.3
            tensors[name] = 0.3 * noise + mean
        else:
            tensors[name] = noise / shape[-1 if name.endswith("weight") else -2] ** 0.5
    return tensors


def rwkv6(**changes):
    config = SIZES | {"model_type": "rwkv6", "layer_norm_epsilon": 0.05, "rescale_every": 0} | changes
    return config, random_tensors("rwkv", "rwkv.blocks.0.pre_ln", LAYER_6)


def rwkv7(vocabulary=VOCABULARY, **changes):
    config = SIZES | {"model_type": "rwkv7", "layer_norm_epsilon": 0.05} | changes
    return config, random_tensors("model", "model.pre_ln", LAYER_7, vocabulary)


def in_fla_layout(tensors):
    """As Flash Linear Attention names and shapes them. Its first layer has no value mix."""
    renamings = {
        r"pre_ln": "layers.0.pre_norm",
        r"blocks": "layers",
        r"attention": "attn",
        r"feed_forward": "ffn",
        r"ln1": "attn_norm",
        r"ln2": "ffn_norm",
        r"ln_x": "g_norm",
        r"ln_out": "norm",
        r"head": "lm_head",
        r"attn\.([rkvo])\w+\.weight": r"attn.\1_proj.weight",
        r"([wavg])0$": r"\1_lora.lora.2.bias",
        r"([wavg])1$": r"\1_lora.lora.0.weight",
        r"([wavg])2$": r"\1_lora.lora.2.weight",
    }
    renamed = {}
    for name, values in tensors.items():
        for pattern, replacement in renamings.items():
            name = re.sub(pattern, replacement, name)
        if ".0.attn.v_lora" not in name:
            renamed[name] = values.squeeze().T if "lora" in name else values
    return renamed


def as_gguf(config, tensors, fused=True):
    """The names come from the gguf package, and the shapes are those that llama.cpp's loader insists on."""
    version = config["model_type"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[version.upper()], LAYERS)
    period, stored = config.get("rescale_every", 0), {}
    for name, values in tensors.items():
        name = re.sub(r"model\.blocks", "model.layers", name)
        new = names.get_name(name, try_suffixes=(".weight", ".bias"))
        new = new or f"blk.{name.split('.')[2]}.time_mix_lerp_{name[-1]}"
        if re.search(r"_[wavg][12]$", new):
            values = values.swapaxes(-1, -2)
        if period and re.search(r"time_mix_output|channel_mix_value", new):
            values = values / 2 ** (int(new.split(".")[1]) // period)
        values = values.ravel() if new.endswith("r_k") else values.squeeze()
        stored[new if new.endswith((".weight", ".bias")) else f"{new}.weight"] = values
    for i in range(LAYERS if fused else 0):
        parts = [stored.pop(f"blk.{i}.time_mix_lerp_{x}.weight") for x in ("wkvrg" if version == "rwkv6" else "rwkvag")]
        stored[f"blk.{i}.time_mix_lerp_fused.weight"] = np.stack(parts)[:, None, None]
    keys = {
        "vocab_size": len(tensors["head.weight"]),
        "context_length": 1 << 20,
        "embedding_length": WIDTH,
        "block_count": LAYERS,
        "feed_forward_length": FFN_WIDTH,
        "attention.head_count": 0,
        "attention.layer_norm_epsilon": config["layer_norm_epsilon"],
        "wkv.head_size": HEAD_SIZE,
    }
    if version == "rwkv6":
        keys |= {"rescale_every_n_layers": period, "time_mix_extra_dim": 32, "time_decay_extra_dim": 64}
    else:
        uses = {"w": "decay", "a": "iclr", "v": "value_residual_mix", "g": "gate"}
        keys |= {f"attention.{use}_lora_rank": RANKS[letter] for letter, use in uses.items()}
        stored |= {f"blk.0.time_mix_v{i}.weight": stored[f"blk.0.time_mix_a{i}.weight"] for i in range(3)}
    return Gguf(version, keys, stored)


def save(folder, config, tensors):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file({k: np.ascontiguousarray(v) for k, v in tensors.items()}, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(
    ("model", "fused"),
    [(rwkv6(), True), (rwkv6(), False), (rwkv6(rescale_every=2, layer_norm_epsilon=1e-5), True), (rwkv7(), True)],
    ids=["rwkv6", "rwkv6-unfused", "rwkv6-rescaled", "rwkv7"],
)
def test_gguf_and_folder_match_llama_cpp(inlay, tmp_path, model, fused):
    path = as_gguf(*model, fused).write(tmp_path / "model.gguf")
    expected = llama_cpp_logits(path)
    found = inlay_logits(inlay, path)
    assert distance(found, expected) < TOLERANCE
    assert distance(inlay_logits(inlay, path, "--backend", "reference"), expected) < TOLERANCE
    assert distance(inlay_logits(inlay, save(tmp_path / "folder", *model)), expected) < TOLERANCE
    for chunk, threads in ("1", "2"), ("7", "3"), ("33", "1"):
        assert inlay_logits(inlay, path, "--chunk", chunk, "--threads", threads).tobytes() == found.tobytes()


@pytest.mark.parametrize("joined", [False, True])
def test_fla_layout(inlay, tmp_path, joined):
    """Its stated context is only the one that it was trained with."""
    original, tensors = rwkv7(layer_norm_epsilon=1e-5)
    expected = llama_cpp_logits(as_gguf(original, tensors).write(tmp_path / "model.gguf"))
    config = {"model_type": "rwkv7", "hidden_size": WIDTH, "num_hidden_layers": LAYERS, "intermediate_size": None}
    config |= {"head_dim": HEAD_SIZE, "norm_eps": 1e-5, "hidden_act": "sqrelu", "max_position_embeddings": 16}
    tensors = in_fla_layout(tensors)
    for i in range(LAYERS if joined else 0):
        parts = [tensors.pop(f"model.layers.{i}.attn.x_{letter}").ravel() for letter in "rwkvag"]
        tensors[f"model.layers.{i}.attn.x_x"] = np.stack(parts)
    assert distance(inlay_logits(inlay, save(tmp_path / "folder", config, tensors)), expected) < TOLERANCE


def test_heads_must_divide_the_width(inlay, tmp_path):
    folder = save(tmp_path / "folder", *rwkv7(head_size=48))
    assert "heads of 48 do not divide the width of 128" in inlay.refuses(*logits_command(folder, tmp_path / "out.npy"))


WORDS = [bytes([byte]) for byte in range(256)] + [b"\n\n", b" Hello"]
MESSAGES = [
    {"role": "system", "content": "Be brief.\n"},
    {"role": "user", "content": " Hi"},
    {"role": "assistant", "content": " Hello"},
    {"role": "user", "content": "Two\nlines"},
]


@pytest.fixture(params=["gguf", "folder"])
def world(request, tmp_path):
    """Neither holds a template: the file names one, and the folder has nothing but the vocabulary."""
    model = rwkv7(vocabulary=len(WORDS) + 1)
    if request.param == "folder":
        lines = [f"{i} {word!r} {len(word)}\n" for i, word in enumerate(WORDS, 1)]
        (save(tmp_path / "folder", *model) / "rwkv_vocab_v20230424.txt").write_text("".join(lines))
        return tmp_path / "folder"
    contents = as_gguf(*model)
    contents.keys |= {
        "tokenizer.ggml.model": "rwkv",
        "tokenizer.ggml.tokens": ["<s>", *(repr(word)[2:-1] for word in WORDS)],
        "tokenizer.ggml.token_type": [3] + [1] * len(WORDS),
        "tokenizer.ggml.eot_token_id": WORDS.index(b"\n\n") + 1,
        "tokenizer.chat_template": "rwkv-world",
    }
    return contents.write(tmp_path / "model.gguf")


def test_world_prompt_is_llama_cpps(inlay, tmp_path, world):
    pairs = [(message["role"].encode(), message["content"].encode()) for message in MESSAGES]
    messages, text = (llama_cpp.llama_chat_message * len(pairs))(*pairs), ctypes.create_string_buffer(200)
    length = llama_cpp.llama_chat_apply_template(b"rwkv-world", messages, len(pairs), True, text, len(text))
    (tmp_path / "request.json").write_text(json.dumps({"messages": MESSAGES}))
    assert inlay("template", world, "-f", tmp_path / "request.json") == text.raw[:length].decode()


@pytest.mark.parametrize(("word", "reply"), [(b" Hello", "Hello Hello"), (b"\n\n", "")])
def test_world_reply_ends_at_a_blank_line(inlay, world, word, reply):
    settings = {"logit_bias": {WORDS.index(word) + 1: 100}, "temperature": 0, "max_tokens": 2}
    assert inlay("run", world, "Hi", *as_options(settings)).lstrip(" ").removesuffix("\n") == reply
