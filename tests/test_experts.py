"""The ways in which experts and latent attention are stored, and settings that cannot be right."""

import dataclasses
import json

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers.integrations.mxfp4
from architectures import CASES, deepseek, gpt_oss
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
from torch.utils._python_dispatch import TorchDispatchMode
from transformers.models.deepseek_v3 import modeling_deepseek_v3


class RoundedInputs(TorchDispatchMode):
    """Rounds to int8 whatever is multiplied by one of these parameters, or by a part of one."""

    def __init__(self, model, endings):
        super().__init__()
        self.storages = {
            p.untyped_storage().data_ptr() for name, p in model.named_parameters() if name.endswith(endings)
        }

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        is_product = function.overloadpacket.__name__.endswith("mm")
        if is_product and arguments[1].untyped_storage().data_ptr() in self.storages:
            arguments = (to_int8_and_back(arguments[0]), *arguments[1:])
        return function(*arguments, **(options or {}))


def assert_loses_no_more(found, rounded, exact):
    assert np.linalg.norm(found - exact) < 1.1 * np.linalg.norm(rounded - exact)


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
    with RoundedInputs(case.model, ("experts.gate_up_proj", "experts.down_proj")):
        assert_loses_no_more(found, transformers_logits(case.model), expected)
    # These values are MXFP4 already, so quantising them loses nothing. The file does not say how YaRN is rounded.
    path = case.gguf().write(tmp_path / "model.gguf", lambda name: "MXFP4" if "_exps.weight" in name else "F32")
    assert distance(inlay_logits(inlay, path, "--backend", "reference"), expected) < TOLERANCE
    assert distance(inlay_logits(inlay, path), found) < 1e-4
    counts = [json.loads(inlay("inspect", source, "--json"))["parameters"] for source in (folder, path)]
    assert counts == [case.model.num_parameters()] * 2

    name = "model.layers.0.mlp.experts.down_proj_scales"
    rewrite(folder, lambda tensors: tensors.update({name: tensors[name][:, 1:].copy()}))
    assert f"{name}: expected U8 for 6 MXFP4 matrices" in inlay.refuses(*logits_command(folder, tmp_path / "out"))


def round_latent_attention(model, monkeypatch, rounds_queries):
    """Inlay multiplies a head's key matrix by its query, and its value matrix by the mean of the latents."""
    attend, latents, plain = modeling_deepseek_v3.eager_attention_forward, [], model.config.qk_nope_head_dim
    for layer in model.model.layers:
        layer.self_attn.kv_a_layernorm.register_forward_hook(lambda _, inputs, output: latents.append(output))

    def rounded(module, query, key, value, *arguments, **options):
        heads = query.shape[1]
        if rounds_queries:
            query = torch.cat([to_int8_and_back(query[..., :plain]), query[..., plain:]], -1)
        latent = latents[-1].reshape(1, 1, key.shape[2], -1).expand(-1, heads, -1, -1)
        means, weights = attend(module, query, key, latent, *arguments, **options)
        matrices = module.kv_b_proj.weight.unflatten(0, (heads, -1))[:, plain:]
        return torch.einsum("bthl,hvl->bthv", to_int8_and_back(means), matrices), weights

    monkeypatch.setattr(modeling_deepseek_v3, "eager_attention_forward", rounded)


@pytest.mark.parametrize("convert", [deepseek.convert, deepseek.convert_whole])
def test_quantised_latent_attention(inlay, tmp_path, monkeypatch, convert):
    case = dataclasses.replace(CASES["deepseek-v3"], convert=convert)
    # At a near tie, any rounding chooses another expert. These biases leave none.
    case.model.model.layers[1].mlp.gate.e_score_correction_bias.copy_(3 * torch.arange(12))
    contents = case.gguf()
    tensors = contents.tensors
    matrices = [name for name in tensors if name.endswith("_b.weight")]
    path = contents.write(tmp_path / "quantised.gguf", lambda name: "Q8_0" if name in matrices else "F32")
    tensors.update({name: dequantise(quantise(tensors[name], "Q8_0"), "Q8_0") for name in matrices})
    expected = llama_cpp_logits(contents.write(tmp_path / "floats.gguf"))
    assert distance(inlay_logits(inlay, path, "--backend", "reference"), expected) < TOLERANCE

    is_split = convert is deepseek.convert
    for i, layer in enumerate(case.model.model.layers):
        own = {name.split(".")[2]: torch.tensor(tensors[name]) for name in matrices if name.startswith(f"blk.{i}.")}
        both = torch.cat([own["attn_k_b"].mT, own["attn_v_b"]], 1).flatten(0, 1) if is_split else own["attn_kv_b"]
        layer.self_attn.q_b_proj.weight.data, layer.self_attn.kv_b_proj.weight.data = own["attn_q_b"], both
    assert distance(transformers_logits(case.model), expected) < TOLERANCE
    round_latent_attention(case.model, monkeypatch, rounds_queries=is_split)
    with RoundedInputs(case.model, "q_b_proj.weight"):
        assert_loses_no_more(inlay_logits(inlay, path), transformers_logits(case.model), expected)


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
