"""Safetensors whose matrices are 8-bit floats with scales, against PyTorch's own widening."""

import json

import pytest
import safetensors.torch
import torch
import transformers
from architectures import CASES
from architectures.llama import llama
from tiny import TOLERANCE, distance, inlay_logits, logits_command, transformers_logits

ODD = llama("odd", hidden_size=64, intermediate_size=298)
BLOCKS = {"quant_method": "fp8", "activation_scheme": "dynamic", "fmt": "e4m3", "weight_block_size": [16, 32]}
DOWN = "model.layers.0.mlp.down_proj.weight"


def compressed(**weights):
    group = {"targets": ["Linear"], "weights": {"num_bits": 8, "type": "float", "symmetric": True, **weights}}
    return {"quant_method": "compressed-tensors", "format": "float-quantized", "config_groups": {"group_0": group}}


def narrow(matrix, rows, columns, dtype):
    """Gives the F8 numbers, their scales, and their products. Every block has its own size of number."""
    rows, columns = rows or matrix.shape[-2], columns or matrix.shape[-1]
    shape = (*matrix.shape[:-2], -(-matrix.shape[-2] // rows), -(-matrix.shape[-1] // columns))
    exponents = torch.rand(shape, generator=torch.Generator().manual_seed(matrix.numel()))
    scales = (matrix.abs().max() / 400 * 2 ** (14 * exponents)).to(dtype)
    spread = scales.float().repeat_interleave(rows, -2).repeat_interleave(columns, -1)
    spread = spread[..., : matrix.shape[-2], : matrix.shape[-1]]
    numbers = (matrix / spread).to(torch.float8_e4m3fn)
    return numbers, scales, numbers.float() * spread


def save(folder, tensors, config):
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    settings = json.loads((folder / "config.json").read_text()) | {"quantization_config": config}
    (folder / "config.json").write_text(json.dumps(settings))


def quantise_folder(folder, config=BLOCKS, block=(16, 32), dtype=torch.float32):
    """Gives the new tensors, and transformers' logits for the floats that they stand for."""
    floats = safetensors.torch.load_file(folder / "model.safetensors")
    tensors = dict(floats)
    for name, matrix in floats.items():
        if "_proj" in name and matrix.ndim > 1:
            tensors[name], scales, floats[name] = narrow(matrix, *block, dtype)
            ending = "_scale_inv" if config["quant_method"] == "fp8" else "_scale"
            tensors[name + ending] = scales if any(block) else scales.reshape(1)
            if not any(block):
                tensors[name.replace(".weight", ".input_scale")] = torch.ones(1)
    safetensors.torch.save_file(floats, folder / "model.safetensors", {"format": "pt"})
    expected = transformers_logits(transformers.AutoModelForCausalLM.from_pretrained(folder))
    save(folder, tensors, config)
    return tensors, expected


def check(inlay, folder, expected):
    found = inlay_logits(inlay, folder)
    assert distance(found, expected) < TOLERANCE
    assert distance(inlay_logits(inlay, folder, "--backend", "reference"), expected) < TOLERANCE
    for chunk, threads in [("1", "1"), ("7", "3")]:
        assert inlay_logits(inlay, folder, "--chunk", chunk, "--threads", threads).tobytes() == found.tobytes()


@pytest.mark.parametrize(
    ("config", "block", "dtype"),
    [
        (BLOCKS | {"weight_block_size": [128, 128]}, (128, 128), torch.bfloat16),
        (compressed(strategy="tensor"), (None, None), torch.float32),
        (compressed(strategy="channel"), (1, None), torch.bfloat16),
        (compressed(strategy="block", block_structure=[24, 20]), (24, 20), torch.float16),
    ],
)
def test_each_kind_of_scale(inlay, tmp_path, config, block, dtype):
    _, expected = quantise_folder(ODD.save(tmp_path), config, block, dtype)
    check(inlay, tmp_path, expected)
    assert json.loads(inlay("inspect", tmp_path, "--json"))["parameters"] == ODD.model.num_parameters()


@pytest.mark.parametrize(("name", "options"), [("deepseek-v3", {}), ("qwen3-moe", {"save_original_format": False})])
def test_experts_and_latent_attention(inlay, tmp_path, name, options):
    config = BLOCKS | {"weight_block_size": [24, 32]}
    check(inlay, tmp_path, quantise_folder(CASES[name].save(tmp_path, **options), config, (24, 32))[1])


def test_transformers_reads_the_scales_alike(inlay, tmp_path):
    quantise_folder(llama("even").save(tmp_path))
    config = transformers.FineGrainedFP8Config(weight_block_size=(16, 32), dequantize=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=config, dtype=torch.float32)
    assert distance(inlay_logits(inlay, tmp_path), transformers_logits(model)) < TOLERANCE


def test_refusals(inlay, tmp_path):
    tensors, _ = quantise_folder(ODD.save(tmp_path))
    scales, spoilt = DOWN + "_scale_inv", tensors[DOWN].clone()
    spoilt.view(torch.uint8)[3, 70] = 0xFF
    for message, changes, config in [
        (f"{scales} (or {DOWN}_scale) is missing", {scales: None}, BLOCKS),
        (f"{scales}: its shape fits neither", {scales: tensors[scales].T.contiguous()}, BLOCKS),
        ("its shape fits neither", {}, BLOCKS | {"weight_block_size": [0, -32]}),
        ("scales of type U8", {scales: tensors[scales].byte()}, BLOCKS),
        ("has scales, but is F32", {DOWN: tensors[DOWN].float()}, BLOCKS),
        ("type F8_E5M2 are not supported", {DOWN: tensors[DOWN].float().to(torch.float8_e5m2)}, BLOCKS),
        ("weight_zero_point is unused", {DOWN + "_zero_point": torch.zeros(1)}, BLOCKS),
        ("not finite", {DOWN: spoilt}, BLOCKS),
        ("has no quantization_config", {}, None),
        ("(compressed-tensors, pack-quantized)", {}, compressed() | {"format": "pack-quantized"}),
        ("with transforms", {}, compressed() | {"transform_config": {"config_groups": {}}}),
        ("(fbgemm_fp8)", {}, {"quant_method": "fbgemm_fp8"}),
    ]:
        save(tmp_path, {name: value for name, value in (tensors | changes).items() if value is not None}, config)
        assert message in inlay.refuses(*logits_command(tmp_path, tmp_path / "out"))
