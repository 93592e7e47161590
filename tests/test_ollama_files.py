"""Ollama's converter writes other keys and names than llama.cpp's. Its files must give the same results."""

import json
import re

import numpy as np
import pytest
from architectures import CASES
from pictures import picture
from sighted import SIGHTED
from tiny import Gguf, inlay_logits
from tokenizer_samples import TEXTS, family, gguf_fields, write_gguf

TEXT = "\n".join(TEXTS)
ENCODER = {name: np.ones(8, np.float32) for name in ("v.blk.0.attn_q.bias", "mm.norm.weight")}


def rename(contents, *pairs):
    for old, new in pairs:
        renamed = {re.sub(old, new, name): values for name, values in contents.tensors.items()}
        assert renamed.keys() != contents.tensors.keys()
        contents.tensors = renamed


def gpt_oss(contents):
    contents.architecture = "gptoss"
    del contents.keys["rope.scaling.type"], contents.keys["expert_feed_forward_length"]
    rename(contents, ("attn_output", "attn_out"), ("post_attention_norm", "ffn_norm"), ("sinks.weight", "sinks"))


def gemma4(contents):
    rename(contents, ("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale"))
    contents.tensors |= ENCODER | {"a.blk.0.ln1.weight": np.ones(8, np.float32)}


def qwen35(contents):
    rename(contents, ("ssm_dt.bias", "ssm_dt"))
    contents.tensors |= ENCODER
    contents.keys |= {"attention.head_count_kv": [0, 2, 0], "ssm.v_head_reordered": True, "feed_forward_length": 0}
    contents.keys["rope.dimension_sections"].pop()


def ministral3(contents):
    contents.keys["rope.scaling_beta"] = contents.keys.pop("attention.temperature_scale")
    contents.keys["rope.scaling.mscale_all_dim"] = contents.keys.pop("rope.scaling.yarn_log_multiplier")
    contents.keys["rope.scaling.mscale"] = 1.0
    contents.tensors |= ENCODER


def mistral_small(contents):
    contents.architecture = "mistral3"
    contents.keys |= {"rope.scaling.type": "", "rope.scaling.factor": 0.0, "rope.scaling.beta_fast": 0.0}


def lfm2(contents):
    rename(contents, ("token_embd_norm", "output_norm"))
    contents.keys["feed_forward_length"] *= 2


def nemotron(contents):
    rename(contents, ("latent_down", "latent_in"), ("latent_up", "latent_out"))
    del contents.keys["moe_latent_size"]
    contents.tensors["mtp.layers.0.norm.weight"] = np.ones(8, np.float32)


CHANGES = {
    "gpt-oss": gpt_oss,
    "gemma4-experts": gemma4,
    "qwen35moe": qwen35,
    "ministral3": ministral3,
    "llama": mistral_small,
    "lfm2": lfm2,
    "nemotron-h-latent": nemotron,
}


@pytest.mark.parametrize("name", CHANGES)
def test_logits(inlay, tmp_path, name):
    contents = CASES[name].gguf()
    contents.keys.pop("rope.scaling.yarn_truncate", None)
    expected = inlay_logits(inlay, contents.write(tmp_path / "usual.gguf"))
    CHANGES[name](contents)
    assert inlay_logits(inlay, contents.write(tmp_path / "ollama.gguf")).tobytes() == expected.tobytes()


def check_ids(inlay, tmp_path, fields, reference, text=TEXT):
    (tmp_path / "text").write_bytes(text.encode())
    found = inlay("tokenize", write_gguf(tmp_path / "model.gguf", fields), "--file", tmp_path / "text")
    assert json.loads(found) == reference.encode(text).ids


@pytest.mark.parametrize("stated", ["default", None])
@pytest.mark.parametrize(
    ("name", "id", "mark"),
    [
        ("llama-bpe", 128009, "<|eot_id|>"),
        ("gpt-4o", 200002, "<|return|>"),
        ("tekken", 9, "[TOOL_CALLS]"),
        ("llama-bpe", 10, "<|tool_call_start|>"),
    ],
)
def test_an_unstated_pre_tokenizer_is_known_by_the_vocabulary(inlay, tmp_path, name, id, mark, stated):
    fields = gguf_fields(family(name), name)
    padding = [f"<pad{i}>" for i in range(len(fields["tokens"]), id)]
    fields["tokens"] += padding
    fields["tokens"].insert(id, mark)
    fields["token_type"] += [5] * len(padding)
    fields["token_type"].insert(id, 3)
    (tmp_path / "text").write_bytes(TEXT.encode())
    path = write_gguf(tmp_path / "model.gguf", fields | {"pre": stated})
    found = json.loads(inlay("tokenize", path, "--file", tmp_path / "text"))
    assert [token - (token > id) for token in found] == family(name).encode(TEXT).ids


def test_gemma4_has_merges_though_it_says_llama(inlay, tmp_path):
    reference = family("gemma")
    fields = gguf_fields(reference, "gemma") | {"pre": "gemma4", "add_space_prefix": None}
    fields |= {"scores": list(map(float, range(len(fields["tokens"])))), "merges": gguf_fields(reference, "")["merges"]}
    check_ids(inlay, tmp_path, fields, reference)


@pytest.fixture
def gemma3():
    """A tokenizer, and its fields with the markers as ordinary pieces."""
    reference = family("gemma").from_str(family("gemma").to_str())
    reference.add_special_tokens(["<start_of_turn>", "<end_of_turn>", "<start_of_image>"])
    fields = gguf_fields(reference, "gemma")
    del fields["add_space_prefix"]
    fields["token_type"][-3:] = [1] * 3
    return reference, fields


def test_gemma3_gets_no_space_before_a_text(inlay, tmp_path, gemma3):
    check_ids(inlay, tmp_path, gemma3[1], gemma3[0], "def<start_of_turn>width<start_of_image>text<end_of_turn>")


def test_gemma3_gets_its_template(inlay, tmp_path, gemma3):
    roles = {"system": "Be brief.", "user": "Hi ", "assistant": "Hello"}
    messages = [{"role": role, "content": text} for role, text in roles.items()]
    messages.append({"role": "user", "content": [{"type": "text", "text": "Why?"}]})
    (tmp_path / "request.json").write_text(json.dumps({"messages": messages}))
    command = "template", tmp_path / "model.gguf", "--file", tmp_path / "request.json"
    keys = {f"tokenizer.ggml.{key}": value for key, value in gemma3[1].items() if value is not None}
    Gguf("gemma3", keys, {}).write(tmp_path / "model.gguf")
    assert inlay(*command) == (
        "<s><start_of_turn>user\nBe brief.\n\nHi<end_of_turn>\n<start_of_turn>model\nHello<end_of_turn>\n"
        "<start_of_turn>user\nWhy?<end_of_turn>\n<start_of_turn>model\n"
    )
    Gguf("gemma3", keys | {"general.name": "A base model"}, {}).write(tmp_path / "model.gguf")
    assert "no chat template" in inlay.refuses(*command)


def test_every_listed_end_token_ends_a_reply(driver, tmp_path):
    fields = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"], "eos_token_ids": [0, 2]}
    assert json.loads(driver("tokenizer")(write_gguf(tmp_path / "model.gguf", fields), input="{}\n"))["ends"] == [0, 2]
    damaged = write_gguf(tmp_path / "model.gguf", fields | {"eos_token_ids": [3]})
    assert "outside the vocabulary" in driver("tokenizer").refuses(damaged)


def test_a_projector_layer_is_the_image_encoder(inlay, tmp_path):
    case, image = SIGHTED["gemma3"], picture(40, 30, seed=0)
    image.save(tmp_path / "image.png")
    tokens = case.inputs(f"See {case.marker}.", [image])["input_ids"][0].tolist()
    model = case.gguf(tmp_path)
    expected = inlay_logits(inlay, model, "--image", tmp_path / "image.png", tokens=tokens)
    (tmp_path / "blobs").mkdir()
    layers = []
    for kind, path, digest in [("model", model, "a" * 64), ("projector", next(tmp_path.glob("*mmproj*")), "b" * 64)]:
        size = path.rename(tmp_path / f"blobs/sha256-{digest}").stat().st_size
        layers.append({"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}", "size": size})
    manifest = tmp_path / "manifests/registry.ollama.ai/library/sighted/latest"
    manifest.parent.mkdir(parents=True)
    manifest.write_text(json.dumps({"layers": layers}))
    command = "logits", "sighted", "--tokens", ",".join(map(str, tokens)), "--image", tmp_path / "image.png", "-o"
    inlay(*command, tmp_path / "out.npy", env={"OLLAMA_MODELS": tmp_path})
    assert np.load(tmp_path / "out.npy").tobytes() == expected.tobytes()
    manifest.write_text(json.dumps({"layers": layers[:1]}))
    assert "mmproj" in inlay.refuses(*command, tmp_path / "out.npy", env={"OLLAMA_MODELS": tmp_path})
