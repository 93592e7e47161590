"""The ways that Qwen 3.5 is published, beyond the cases in architectures/."""

import json

import numpy as np
import safetensors.numpy
from architectures import CASES
from tiny import Tiny, inlay_logits, logits_command


def test_text_side_of_a_whole_checkpoint(inlay, tmp_path):
    """Its settings are nested, and its weights lie beside those for images and for predicting further tokens."""
    case = CASES["qwen35"]
    expected = inlay_logits(inlay, case.save(tmp_path))
    tensors = {name.replace("model.", "model.language_model."): values for name, values in Tiny.named_tensors(case)}
    tensors |= dict.fromkeys(("mtp.fc.weight", "model.visual.pos_embed.weight"), np.ones((2, 2), np.float32))
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "qwen3_5", "text_config": case.config}))
    assert inlay_logits(inlay, tmp_path).tobytes() == expected.tobytes()


def test_gguf_that_lists_its_recurrent_layers(inlay, tmp_path):
    contents = CASES["qwen35"].gguf()
    expected = inlay_logits(inlay, contents.write(tmp_path / "interval.gguf"))
    contents.keys |= {"full_attention_interval": 4, "attention.recurrent_layers": [True, False, True, False]}
    assert inlay_logits(inlay, contents.write(tmp_path / "listed.gguf")).tobytes() == expected.tobytes()


def test_unknown_layer_type(inlay, tmp_path):
    case = CASES["qwen35"]
    config = case.config | {"model_type": case.model_type, "layer_types": ["sliding_attention"] * 3}
    (case.save(tmp_path) / "config.json").write_text(json.dumps(config))
    assert 'unknown layer type "sliding_attention"' in inlay.refuses(*logits_command(tmp_path, tmp_path / "out.npy"))
