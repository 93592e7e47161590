"""Every architecture against transformers and llama.cpp."""

import numpy as np
import pytest
import torch
import transformers
from architectures import CASES
from tiny import TOKENS, TOLERANCE, distance, inlay_logits, llama_cpp_logits, transformers_logits

GGUF_CASES = [name for name, case in CASES.items() if case.architecture]


@pytest.mark.parametrize("name", CASES)
def test_folder_matches_transformers(inlay, tmp_path, name):
    case = CASES[name]
    expected = transformers_logits(case.model)
    found = inlay_logits(inlay, case.save(tmp_path / "published"))
    assert distance(found, expected) < TOLERANCE
    assert distance(inlay_logits(inlay, tmp_path / "published", "--backend", "reference"), expected) < TOLERANCE
    assert inlay_logits(inlay, case.save(tmp_path / "current", published=False)).tobytes() == found.tobytes()


@pytest.mark.parametrize("name", GGUF_CASES)
def test_gguf_matches_llama_cpp_and_transformers(inlay, tmp_path, name):
    path = CASES[name].gguf().write(tmp_path / "model.gguf")
    found = inlay_logits(inlay, path)
    if CASES[name].in_llama_cpp:
        assert distance(found, llama_cpp_logits(path)) < TOLERANCE
    assert distance(found, transformers_logits(CASES[name].model)) < TOLERANCE


@pytest.mark.parametrize("name", CASES)
def test_same_bytes_for_any_chunks_threads_neighbours_and_rewinds(inlay, driver, tmp_path, name):
    folder = CASES[name].save(tmp_path)
    runs = [("70", "1"), ("1", "2"), ("7", "3"), ("33", "2")]
    results = {inlay_logits(inlay, folder, "--chunk", chunk, "--threads", threads).tobytes() for chunk, threads in runs}
    assert len(results) == 1
    driver("wander")(folder, len(TOKENS))


def test_sizes_that_differ_by_layer(inlay, tmp_path):
    """Heads and FFN units whose outputs are zero can be left out of a layer, to the same effect."""
    whole, cut = CASES["llama"].gguf(), CASES["llama"].gguf()
    whole.tensors["blk.1.attn_output.weight"][:, 32:] = 0
    whole.tensors["blk.0.ffn_down.weight"][:, 40:] = 0
    cut.keys |= {"attention.head_count": [4, 2], "attention.head_count_kv": [2, 1], "feed_forward_length": [40, 96]}
    rows = {"1.attn_q": 32, "1.attn_k": 16, "1.attn_v": 16, "0.ffn_gate": 40, "0.ffn_up": 40}
    parts = {name: np.s_[:count] for name, count in rows.items()}
    for name, part in (parts | {"1.attn_output": np.s_[:, :32], "0.ffn_down": np.s_[:, :40]}).items():
        cut.tensors[f"blk.{name}.weight"] = cut.tensors[f"blk.{name}.weight"][part]
    expected = llama_cpp_logits(whole.write(tmp_path / "whole.gguf"))
    assert distance(inlay_logits(inlay, cut.write(tmp_path / "cut.gguf")), expected) < TOLERANCE


@pytest.mark.parametrize("fixture", ["smollm2", "distilgpt2"])
def test_real_model_matches_transformers(inlay, request, f32_backend, fixture):
    folder = request.getfixturevalue(fixture)
    text = "The lighthouse keeper counted 214 steps, then wrote in his log: wind from the north, sea calm, no ships."
    tokens = transformers.AutoTokenizer.from_pretrained(folder).encode(text)
    expected = transformers_logits(
        transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), tokens
    )
    found = inlay_logits(inlay, folder, "--backend", f32_backend, tokens=tokens)
    assert distance(found, expected) < TOLERANCE
    chunked = inlay_logits(inlay, folder, "--backend", f32_backend, "--chunk", "5", "--threads", "3", tokens=tokens)
    assert chunked.tobytes() == found.tobytes()
