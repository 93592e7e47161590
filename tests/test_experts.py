"""The ways in which experts and latent attention are stored, and settings that cannot be right."""

import dataclasses
import json

import gguf
import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers.integrations.mxfp4
from architectures import CASES, deepseek, gpt_oss
from tiny import TOLERANCE, distance, inlay_logits, llama_cpp_logits, logits_command, quantise, transformers_logits


def rewrite(folder, change):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    change(tensors)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


def configure(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def test_fused_and_separate_experts_give_the_same_bytes(inlay, tmp_path):
    case = CASES["qwen3-moe"]
    fused = case.save(tmp_path / "fused", save_original_format=False)
    assert "model.layers.0.mlp.experts.gate_up_proj" in safetensors.numpy.load_file(fused / "model.safetensors")
    expected = inlay_logits(inlay, case.save(tmp_path / "separate")).tobytes()
    assert inlay_logits(inlay, fused).tobytes() == expected
    contents = case.gguf()
    for layer in range(2):
        halves = [contents.tensors.pop(f"blk.{layer}.ffn_{name}_exps.weight") for name in ("gate", "up")]
        contents.tensors[f"blk.{layer}.ffn_gate_up_exps.weight"] = np.concatenate(halves, axis=1)
    assert inlay_logits(inlay, contents.write(tmp_path / "joined.gguf")).tobytes() == expected


def test_early_gguf_with_a_tensor_for_each_expert(inlay, tmp_path):
    contents = CASES["mixtral"].gguf()
    expected = inlay_logits(inlay, contents.write(tmp_path / "stacked.gguf")).tobytes()
    for name in [name for name in contents.tensors if "_exps" in name]:
        for index, matrix in enumerate(contents.tensors.pop(name)):
            contents.tensors[name.replace("_exps", f".{index}")] = matrix
    assert inlay_logits(inlay, contents.write(tmp_path / "early.gguf")).tobytes() == expected


def test_mxfp4_from_a_folder_and_from_gguf(inlay, tmp_path):
    config = gpt_oss.CONFIG | {"rope_scaling": gpt_oss.YARN, "intermediate_size": 288, "num_hidden_layers": 1}
    case = dataclasses.replace(CASES["gpt-oss"], config=config, gain=1)
    random, parts = np.random.default_rng(0), {}
    for name, parameter in case.model.named_parameters():
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            count, inputs, outputs = parameter.shape
            blocks = random.integers(256, size=(count, outputs, inputs // 32, 16), dtype=np.uint8)
            scales = random.integers(120, 123, size=blocks.shape[:-1], dtype=np.uint8)
            parts[name] = {f"{name}_blocks": blocks, f"{name}_scales": scales}
            parameter.data = transformers.integrations.mxfp4.convert_moe_packed_tensors(
                torch.tensor(blocks), torch.tensor(scales), dtype=torch.float32
            )

    def pack(tensors):
        for name, packed in parts.items():
            del tensors[name]
            tensors.update(packed)

    folder = case.save(tmp_path / "folder")
    rewrite(folder, pack)
    configure(folder, quantization_config={"quant_method": "mxfp4"})
    expected = transformers_logits(case.model)
    assert distance(inlay_logits(inlay, folder, "--backend", "reference"), expected) < TOLERANCE
    found = inlay_logits(inlay, folder)
    assert distance(found, expected) < 0.08  # Inputs are rounded to int8, as in test_formats.py.
    # These values are MXFP4 already, so quantising them loses nothing. The file does not say how YaRN is rounded.
    path = case.gguf().write(tmp_path / "model.gguf", lambda name: "MXFP4" if "_exps.weight" in name else "F32")
    assert distance(inlay_logits(inlay, path, "--backend", "reference"), expected) < TOLERANCE
    assert distance(inlay_logits(inlay, path), found) < 1e-4
    counts = [json.loads(inlay("inspect", source, "--json"))["parameters"] for source in (folder, path)]
    assert counts == [case.model.num_parameters()] * 2

    name = "model.layers.0.mlp.experts.down_proj_scales"
    rewrite(folder, lambda tensors: tensors.update({name: tensors[name][:, 1:].copy()}))
    assert f"{name}: expected U8 for 6 MXFP4 matrices" in inlay.refuses(*logits_command(folder, tmp_path / "out"))


@pytest.mark.parametrize("convert", [deepseek.convert, deepseek.convert_whole])
def test_quantised_latent_attention(inlay, tmp_path, convert):
    """One layer, which has no experts, since rounded inputs may choose others."""
    case = dataclasses.replace(CASES["deepseek-v3"], config=deepseek.V3 | {"num_hidden_layers": 1}, convert=convert)
    contents = case.gguf()
    matrices = [name for name in contents.tensors if name.endswith("_b.weight")]
    path = contents.write(tmp_path / "quantised.gguf", lambda name: "Q8_0" if name in matrices else "F32")
    for name in matrices:
        contents.tensors[name] = gguf.dequantize(
            quantise(contents.tensors[name], "Q8_0"), gguf.GGMLQuantizationType.Q8_0
        )
    expected = llama_cpp_logits(contents.write(tmp_path / "floats.gguf"))
    assert distance(inlay_logits(inlay, path, "--backend", "reference"), expected) < TOLERANCE
    assert distance(inlay_logits(inlay, path), expected) < 0.08


def test_prediction_layers_are_left_out(inlay, tmp_path):
    folder = CASES["deepseek-v3"].save(tmp_path / "folder")
    expected = inlay_logits(inlay, folder).tobytes()
    rewrite(folder, lambda tensors: tensors.update({"model.layers.2.enorm.weight": np.ones(64, np.float32)}))
    assert inlay_logits(inlay, folder).tobytes() == expected
    configure(folder, num_nextn_predict_layers=0)
    assert "enorm.weight is unused" in inlay.refuses(*logits_command(folder, tmp_path / "out"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_experts_per_tok": 7}, "cannot choose 7 of 6 experts"),
        ({"n_group": 5}, "the group count (5) does not divide 12"),
        ({"topk_group": 5}, "cannot choose 5 of 4 groups"),
        ({"n_routed_experts": 8}, "mlp.gate.weight: expected 8x64, found 12x64"),
        ({"n_shared_experts": 0}, "shared_experts.down_proj.weight is unused"),
        ({"moe_intermediate_size": 48}, "experts.0.gate_proj.weight: expected 48x64, found 32x64"),
        ({"scoring_func": "tanh"}, 'unknown scoring_func "tanh"'),
        ({"v_head_dim": 2**30}, "latent attention cannot have"),
    ],
)
def test_wrong_settings(inlay, tmp_path, changes, message):
    folder = CASES["deepseek-v3"].save(tmp_path)
    configure(folder, **changes)
    assert message in inlay.refuses(*logits_command(folder, tmp_path / "out"))
