"""The 8-bit cache, and what the cache holds."""

import json
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
import transformers
from architectures import CASES
from tiny import EIGHT_BIT_TOLERANCE, TOKENS, inlay_logits, transformers_logits

WITH_EXPERTS = ["gpt-oss", "deepseek-v3-plain"]


# Plain, capped with windows, shared layers, beside recurrent state, sinks and a latent.
@pytest.mark.parametrize("name", ["llama", "gemma2", "gemma4-small", "qwen35", *WITH_EXPERTS])
def test_eight_bits_are_close_and_repeatable(inlay, driver, tmp_path, name):
    folder, expected = CASES[name].save(tmp_path), transformers_logits(CASES[name].model)
    found = inlay_logits(inlay, folder, "--cache", "q8")
    assert found.tobytes() != inlay_logits(inlay, folder, "--cache", "f16").tobytes()
    for logits in (found, inlay_logits(inlay, folder, "--cache", "q8", "--backend", "reference")):
        # The error may tip a few tokens' choice of experts.
        close = np.abs(logits - expected).max(1) < EIGHT_BIT_TOLERANCE * expected.std()
        assert close.mean() > 0.9 if name in WITH_EXPERTS else close.all()
    for chunk, threads in (("1", "2"), ("7", "3")):
        again = inlay_logits(inlay, folder, "--cache", "q8", "--chunk", chunk, "--threads", threads)
        assert again.tobytes() == found.tobytes()
    driver("wander")(folder, len(TOKENS), json.dumps({"cache": "q8", "threads": 2}))


def test_eight_bits_withstand_a_real_models_outliers(inlay, smollm2, f32_backend):
    """The bound is about twice what docs/cache.md gives for this model."""
    tokens = transformers.AutoTokenizer.from_pretrained(smollm2).encode(topics["specialnames"][:2000])[:128]
    p, q = (
        torch.tensor(inlay_logits(inlay, smollm2, "--backend", f32_backend, "--cache", kind, tokens=tokens))
        .double()
        .log_softmax(1)
        for kind in ("f16", "q8")
    )
    assert 0 < (p.exp() * (p - q)).sum(1).mean() < 0.0005


def cache_bytes(inlay, folder, *options):
    return json.loads(inlay("inspect", folder, "--json", *options))["cache_bytes_per_token"]


def test_inspect_counts_codes_and_scales(inlay, smollm2):
    keys_and_values = 30 * 3 * 2
    assert cache_bytes(inlay, smollm2) == keys_and_values * 64 * 2
    assert cache_bytes(inlay, smollm2, "--cache", "q8") == keys_and_values * (64 + 4)


def test_a_latent_is_kept_once(inlay, tmp_path):
    case = CASES["deepseek-v3"]
    config = case.model.config
    expected = config.num_hidden_layers * (config.kv_lora_rank + config.qk_rope_head_dim) * 2
    assert cache_bytes(inlay, case.save(tmp_path)) == expected


def test_other_types_are_refused(inlay, smollm2):
    assert 'the cache is "f16" or "q8", not "q4"' in inlay.refuses("inspect", smollm2, "--cache", "q4")
