"""Every weight format: unpacked as the gguf package does, and run end to end."""

import gguf
import numpy as np
import pytest
import torch
import transformers
from architectures import CASES
from architectures.llama import llama
from tiny import TOLERANCE, distance, inlay_logits, quantise, transformers_logits

KINDS = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "MXFP4"]
WIDE = llama("wide", hidden_size=256, intermediate_size=768, num_hidden_layers=1)


@pytest.mark.parametrize("kind", KINDS)
def test_unpacker_equals_the_gguf_package(driver, tmp_path, kind):
    type_id = gguf.GGMLQuantizationType[kind]
    length, size = gguf.GGML_QUANT_SIZES[type_id]
    # Random bytes reach every code and scale. An odd count leaves a short last run.
    stored = np.random.default_rng(type_id).integers(256, size=(2**19 // length + 3) * size, dtype=np.uint8)
    stored.tofile(tmp_path / "blocks")
    found = np.frombuffer(driver("unpack")(int(type_id), tmp_path / "blocks", text=False), np.float32)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(stored, type_id)
    numbers = ~np.isnan(expected)
    assert np.array_equal(np.isnan(found), ~numbers)
    assert np.array_equal(found[numbers].view(np.uint32), expected[numbers].view(np.uint32))


def to_int8_and_back(x):
    groups = x.unflatten(-1, (-1, 32))
    scales = groups.abs().amax(-1, keepdim=True) / 127
    return (torch.round(groups / scales) * scales).flatten(-2)


def round_inputs(model, rounding):
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(lambda _, inputs: rounding(inputs[0]))


@pytest.mark.parametrize("kind", KINDS)
def test_model_in_each_format(inlay, tmp_path, kind):
    path = WIDE.gguf().write(tmp_path / "model.gguf", kind)
    model = WIDE.build()
    for parameter in model.parameters():
        if parameter.ndim > 1:
            stored = quantise(parameter.detach().numpy(), kind)
            parameter.data = torch.tensor(gguf.dequantize(stored, gguf.GGMLQuantizationType[kind]))
    expected = transformers_logits(model)
    found = inlay_logits(inlay, path)
    reference = inlay_logits(inlay, path, "--backend", "reference")
    assert distance(reference, expected) < TOLERANCE
    if kind in ("F32", "F16"):
        assert distance(found, expected) < TOLERANCE
    else:
        # The CPU backend may round a matmul's inputs, and must lose no more than transformers does by that rounding.
        round_inputs(model, (lambda x: x.bfloat16().float()) if kind == "BF16" else to_int8_and_back)
        assert np.linalg.norm(found - expected) < 1.1 * np.linalg.norm(transformers_logits(model) - expected)
    for chunk, threads in [("1", "1"), ("5", "3"), ("32", "2")]:
        assert inlay_logits(inlay, path, "--chunk", chunk, "--threads", threads).tobytes() == found.tobytes()


@pytest.mark.parametrize("name", ["llama-biased-tied", "gpt2"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_folder_of_16_bit_floats(inlay, tmp_path, name, dtype):
    """These two reorder or transpose their weights while reading them."""
    model = CASES[name].build()
    model.to(dtype).save_pretrained(tmp_path)
    expected = transformers_logits(transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32))
    assert distance(inlay_logits(inlay, tmp_path, "--backend", "reference"), expected) < TOLERANCE
    assert distance(inlay_logits(inlay, tmp_path), expected) < (TOLERANCE if dtype == torch.float16 else 0.08)
