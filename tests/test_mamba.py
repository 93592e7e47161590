"""What test_models.py does not cover of the Mamba family: its memory, and what is refused."""

import json

import pytest
from architectures import CASES
from tiny import logits_command

REFUSALS = [
    ("mamba", {"hidden_act": "gelu"}, '"gelu" is not supported'),
    ("mamba", {"state_size": 8}, "x_proj.weight: expected 20x128"),
    ("mamba", {"conv_kernel": 5}, "conv1d.weight: expected"),
    ("mamba", {"expand": 1e9}, "in_proj.weight: expected"),
    ("mamba2", {"time_step_limit": [0.0, 0.5]}, "time_step_limit"),
    ("mamba2", {"time_step_limit": [0.1, float("inf")]}, "time_step_limit"),
    ("mamba2", {"time_step_limit": 3}, "time_step_limit"),
    ("mamba2", {"n_groups": 8, "state_size": 8}, "the group count (8) does not divide 4"),
    ("mamba2", {"n_groups": 2**30, "state_size": 2**30}, "in_proj.weight: expected"),
    ("granite-hybrid", {"layer_types": ["mamba", "other"]}, 'unknown layer type "other"'),
    ("granite-hybrid", {"layer_types": ["mamba"]}, "1 value for 2 layers"),
    ("nemotron-h", {"hybrid_override_pattern": "M-*"}, "hybrid_override_pattern"),
    ("nemotron-h", {"hybrid_override_pattern": "M-*X"}, "hybrid_override_pattern"),
    ("lfm2", {"full_attn_idxs": [3]}, "full_attn_idxs"),
]


@pytest.mark.parametrize(("name", "changes", "cause"), REFUSALS)
def test_wrong_settings_are_named(inlay, tmp_path, name, changes, cause):
    path = CASES[name].save(tmp_path) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    assert cause in inlay.refuses(*logits_command(tmp_path, tmp_path / "logits.npy"))


def test_inspect_counts_state_and_windows_apart(inlay, tmp_path):
    def facts(name):
        return json.loads(inlay("inspect", CASES[name].save(tmp_path / name), "--json"))

    mamba2, windowed = facts("mamba2"), facts("qwen3-biased-window")
    convolution, scan = 3 * (128 + 2 * 2 * 32), 128 * (32 + 1)
    assert (mamba2["cache_bytes_per_token"], mamba2["state_bytes"]) == (0, 2 * 4 * (convolution + scan))
    assert mamba2["full_context_bytes"] - mamba2["weight_bytes"] == (1 + 8) * mamba2["state_bytes"]
    assert [windowed[key] for key in ("cache_bytes_per_token", "window_bytes_per_token", "window")] == [1024, 1024, 20]
