"""Every weight format: unpacked as the gguf package does, and run end to end."""

import dataclasses
import itertools

import gguf
import numpy as np
import pytest
import torch
import transformers
from architectures import CASES
from architectures.llama import llama
from random_model import TYPES, Matrix, random_matrix
from tiny import (
    TOLERANCE,
    dequantise,
    distance,
    inlay_logits,
    llama_cpp_logits,
    logits_command,
    quantise,
    to_int8_and_back,
    transformers_logits,
)

GRIDS = ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
KINDS = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
KINDS += ["IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4", "TQ1_0", "TQ2_0", "Q1_0", "Q2_0", *GRIDS]
WIDE = llama("wide", hidden_size=256, intermediate_size=768, num_hidden_layers=1)


@pytest.mark.parametrize("kind", KINDS)
def test_unpacker_equals_the_gguf_package(driver, tmp_path, kind):
    type_id = TYPES[kind]
    length, size = gguf.GGML_QUANT_SIZES[type_id]
    # Random bytes reach every code and scale. An odd count leaves a short last run.
    stored = np.random.default_rng(type_id).integers(256, size=(2**19 // length + 3) * size, dtype=np.uint8)
    stored.tofile(tmp_path / "blocks")
    found = np.frombuffer(driver("unpack")(int(type_id), tmp_path / "blocks", text=False), np.float32)
    with np.errstate(all="ignore"):
        expected = dequantise(stored, kind)
    numbers = ~np.isnan(expected)
    assert np.array_equal(np.isnan(found), ~numbers)
    assert np.array_equal(found[numbers].view(np.uint32), expected[numbers].view(np.uint32))


def round_inputs(model, rounding):
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(lambda _, inputs: rounding(inputs[0]))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in GRIDS])
def test_model_in_each_format(inlay, tmp_path, kind):
    path = WIDE.gguf().write(tmp_path / "model.gguf", kind)
    model = WIDE.build()
    for parameter in model.parameters():
        if parameter.ndim > 1:
            stored = quantise(parameter.detach().numpy(), kind)
            parameter.data = torch.tensor(dequantise(stored, kind))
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


def test_formats_mixed_in_one_file(inlay, tmp_path):
    """With the grids, whose blocks are random here, since fitting one takes ggml seconds."""
    contents = llama("mixed", hidden_size=256, intermediate_size=256, num_hidden_layers=3).gguf()
    random = np.random.default_rng(0)
    matrices = [name for name, values in contents.tensors.items() if values.ndim > 1]
    kinds = dict(zip(matrices, itertools.cycle(reversed(KINDS[3:])), strict=False))
    for name, kind in kinds.items():
        shape = contents.tensors[name].shape
        blocks = random_matrix(random, Matrix(shape, TYPES[kind], 1 / 32))
        contents.tensors[name] = blocks.reshape(shape[0], -1)
    path = contents.write(tmp_path / "mixed.gguf", kinds.get)
    contents.tensors |= {name: dequantise(contents.tensors[name], kind) for name, kind in kinds.items()}
    expected = llama_cpp_logits(contents.write(tmp_path / "floats.gguf"))
    assert distance(inlay_logits(inlay, path, "--backend", "reference"), expected) < TOLERANCE
    found = inlay_logits(inlay, path)
    assert np.linalg.norm(found - expected) < 1.1 * np.linalg.norm(llama_cpp_logits(path) - expected)
    for chunk, threads in [("1", "1"), ("7", "3"), ("32", "2")]:
        assert inlay_logits(inlay, path, "--chunk", chunk, "--threads", threads).tobytes() == found.tobytes()


def test_nvfp4_with_a_scale_for_each_matrix(inlay, tmp_path):
    case = CASES["qwen3-moe"]
    contents = dataclasses.replace(case, config=case.config | {"moe_intermediate_size": 64}).gguf()
    names = [name for name in contents.tensors if name.endswith(("attn_q.weight", "attn_v.weight", "_exps.weight"))]
    floats, random = dict(contents.tensors), np.random.default_rng(0)
    for name in names:
        scales = random.uniform(0.001, 0.01, (*floats[name].shape[:-2], 1, 1)).astype(np.float32)
        contents.tensors[name] = quantise(floats[name] / scales, "NVFP4")
        contents.tensors[name.replace("weight", "scale")] = scales.ravel()
        contents.tensors[name.replace("weight", "input_scale")] = scales.ravel()
        floats[name] = dequantise(contents.tensors[name], "NVFP4") * scales
    path = contents.write(tmp_path / "scaled.gguf", lambda name: "NVFP4" if name in names else "F32")
    contents.tensors = floats
    expected = llama_cpp_logits(contents.write(tmp_path / "floats.gguf"))
    assert distance(inlay_logits(inlay, path, "--backend", "reference"), expected) < TOLERANCE
    # Rounded inputs choose other experts for a few tokens.
    ours, theirs = (
        np.median(np.abs(found - expected)) for found in (inlay_logits(inlay, path), llama_cpp_logits(path))
    )
    assert ours < 1.1 * theirs < 0.05 * expected.std()


def test_the_environment_caps_the_instruction_set(inlay, tmp_path):
    path, out = WIDE.gguf().write(tmp_path / "model.gguf", "Q4_0"), tmp_path / "capped.npy"
    command, cap = logits_command(path, out), "INLAY_MAX_INSTRUCTION_SET"
    inlay(*command, "--backend", "cpu:portable")
    portable = out.read_bytes()
    inlay(*command, env={cap: "portable"})
    assert out.read_bytes() == portable
    inlay(*command, env={cap: ""})
    assert out.read_bytes() != portable
    assert f"under {cap}: it has cpu:portable" in inlay.refuses(
        *command, "--backend", "cpu:avx2", env={cap: "portable"}
    )
    assert f"{cap} is 'sse9', which is none of" in inlay.refuses(*command, env={cap: "sse9"})


@pytest.mark.parametrize("name", ["llama-biased-tied", "gpt2"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_folder_of_16_bit_floats(inlay, tmp_path, name, dtype):
    """These two reorder or transpose their weights while reading them."""
    model = CASES[name].build()
    model.to(dtype).save_pretrained(tmp_path)
    expected = transformers_logits(transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32))
    assert distance(inlay_logits(inlay, tmp_path, "--backend", "reference"), expected) < TOLERANCE
    assert distance(inlay_logits(inlay, tmp_path), expected) < (TOLERANCE if dtype == torch.float16 else 0.08)
