"""What test_models.py does not cover of the dense families: other forms of their files, and what is refused."""

import json

import numpy as np
import pytest
from architectures import CASES
from tiny import TOLERANCE, distance, inlay_logits, llama_cpp_logits, logits_command


def fuse_queries_keys_and_values(contents):
    for layer in range(contents.keys["block_count"]):
        parts = [contents.tensors.pop(f"blk.{layer}.attn_{part}.weight") for part in "qkv"]
        contents.tensors[f"blk.{layer}.attn_qkv.weight"] = np.concatenate(parts)


def keep_shared_layers_keys(contents):
    for name in ("attn_k", "attn_v", "attn_k_norm"):
        contents.tensors[f"blk.4.{name}.weight"] = contents.tensors[f"blk.0.{name}.weight"] * 2


def drop(*keys):
    return lambda contents: [contents.keys.pop(key) for key in keys]


def put(key, value):
    return lambda contents: contents.keys.update({key: value})


FORMS = {
    "fused": ("llama", fuse_queries_keys_and_values),
    "shared-keys-stored": ("gemma4-small", keep_shared_layers_keys),
    "no-sliding-base": ("gemma3", drop("rope.freq_base_swa")),
    "no-window": ("gemma3", drop("attention.sliding_window")),
    "pattern": ("gemma3", put("attention.sliding_window_pattern", 3)),
    "no-caps": ("gemma2", drop("attn_logit_softcapping", "final_logit_softcapping")),
    "no-positions": ("granite", put("rope.scaling.finetuned", False)),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_of_gguf_files(inlay, tmp_path, form):
    name, change = FORMS[form]
    contents = CASES[name].gguf()
    change(contents)
    path = contents.write(tmp_path / "model.gguf")
    assert distance(inlay_logits(inlay, path), llama_cpp_logits(path)) < TOLERANCE


def test_fused_matrices_are_split_between_quantised_rows(inlay, tmp_path):
    """Phi 3 gives the same bytes as a family that keeps those matrices apart."""
    fused, apart = CASES["phi4-mini"].gguf(), CASES["phi4-mini"].gguf()
    apart.architecture = "qwen2"
    for layer in ("blk.0", "blk.1"):
        halves = np.split(apart.tensors[f"{layer}.ffn_up.weight"], 2)
        apart.tensors[f"{layer}.ffn_gate.weight"], apart.tensors[f"{layer}.ffn_up.weight"] = halves
        apart.tensors[f"{layer}.attn_qkv.bias"] = np.zeros(128, np.float32)
    found = [inlay_logits(inlay, one.write(tmp_path / f"{one.architecture}.gguf", "Q8_0")) for one in (fused, apart)]
    assert found[0].tobytes() == found[1].tobytes()


@pytest.mark.parametrize("large", [False, True])
def test_gemma3_as_ollama_converts_it(inlay, tmp_path, large):
    usual, ollama = CASES["gemma3"].gguf(), CASES["gemma3"].gguf()
    scaling = ("rope.scaling.type", "rope.scaling.factor")
    drop("rope.freq_base", "rope.freq_base_swa", *scaling)(ollama)
    drop("final_logit_softcapping")(usual)
    if large:
        drop("attention.layer_norm_rms_epsilon", "final_logit_softcapping")(ollama)
        ollama.keys["context_length"] = 131072
        ollama.tensors["v.post_layernorm.weight"] = ollama.tensors["mm.mm_soft_emb_norm.weight"] = np.ones(8, "f")
        usual.keys |= {"rope.freq_base": 1e6, "rope.freq_base_swa": 1e4, "rope.scaling.factor": 8.0}
        usual.keys["attention.layer_norm_rms_epsilon"] = 1e-6
    else:
        ollama.keys |= {"rope.global.freq_base": 300.0, "rope.local.freq_base": 50.0}
        drop(*scaling)(usual)
    found, expected = ollama.write(tmp_path / "ollama.gguf"), usual.write(tmp_path / "usual.gguf")
    assert inlay_logits(inlay, found).tobytes() == inlay_logits(inlay, expected).tobytes()


def blocks(attention=None, ffn=None):
    first, *rest = CASES["deci-nemotron"].config["block_configs"]
    return [{"attention": first["attention"] | (attention or {}), "ffn": first["ffn"] | (ffn or {})}, *rest]


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("openelm", {"num_query_heads": [2, 4]}, '"num_query_heads" has 2 values for 3 layers'),
        ("openelm", {"ffn_multipliers": [1, 2, 3, 4]}, '"ffn_multipliers" has 4 values for 3 layers'),
        ("openelm", {"num_kv_heads": [1, 3, 2]}, "layer 1 has 4 heads, which its 3 KV heads do not divide"),
        ("openelm", {"num_kv_heads": [1, 0, 2]}, "layer 1 has no KV heads"),
        ("openelm", {"num_kv_heads": [1, 1, 2]}, "layers.1.attn.qkv_proj.weight: expected 96x64, found 128x64"),
        ("openelm", {"num_kv_heads": [1, -2, 2]}, '"num_kv_heads" must be an integer'),
        ("openelm", {"ffn_with_glu": False}, '"ffn_with_glu": false is not supported'),
        ("deci", {"num_key_value_heads_per_layer": [4]}, '"num_key_value_heads_per_layer" has 1 value for 2 layers'),
        ("deci-nemotron", {"block_configs": blocks() * 2}, '"block_configs" has 10 values for 5 layers'),
        ("deci-nemotron", {"block_configs": blocks({"n_heads_in_group": 3})}, "do not form groups of 3"),
        ("deci-nemotron", {"block_configs": blocks({"window_length": 8})}, '"window_length" is not supported'),
        ("deci-nemotron", {"block_configs": blocks(ffn={"replace_with_linear": True})}, '"replace_with_linear"'),
        ("deci-nemotron", {"block_configs": blocks(ffn={"no_op": True})}, "layers.0.mlp.down_proj.weight is unused"),
        ("solar", {"bskcn_1": [3]}, "layer 2 blends in a skip connection that no earlier layer saves"),
        ("solar", {"bskcn_4": [5]}, '"bskcn_4" must be an array of layers, from 0 to 4'),
        ("gemma2", {"layer_types": ["sliding_attention"] * 3}, '"layer_types" has 3 values for 2 layers'),
        ("gemma2", {"layer_types": ["full_attention", "chunked"]}, 'layer 1 has the unknown type "chunked"'),
        ("gemma3", {"use_bidirectional_attention": True}, '"use_bidirectional_attention" is not supported'),
        ("gemma4-small", {"num_kv_shared_layers": 5, "use_double_wide_mlp": False}, "layer 1 shares keys and values"),
        ("smollm3-window", {"no_rope_layers": [0, 2]}, '"no_rope_layers" must be true or false'),
    ],
)
def test_inconsistent_config_is_refused(inlay, tmp_path, name, changes, message):
    config = CASES[name].save(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    assert message in inlay.refuses(*logits_command(tmp_path, tmp_path / "out.npy"))


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("openelm", "feed_forward_length", [48, 96], '"openelm.feed_forward_length" has 2 values for 3 layers'),
        ("deci", "attention.head_count", [4, 0], "layer 1 has KV heads but no heads"),
        ("solar", "attention.block_skip_connection.2", [0, 1], 'connection.2" has 2 values for 5 layers'),
        ("gemma4-small", "attention.sliding_window_pattern", [True] * 7, 'pattern" has 7 values for 6 layers'),
    ],
)
def test_inconsistent_gguf_is_refused(inlay, tmp_path, name, key, value, message):
    contents = CASES[name].gguf()
    contents.keys[key] = value
    assert message in inlay.refuses(*logits_command(contents.write(tmp_path / "model.gguf"), tmp_path / "out.npy"))
