"""The quantisers, what `inlay convert` does with bad input, and `inlay perplexity`."""

import json
import os
import resource
import shutil
import signal
import time

import gguf
import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from architectures import CASES
from tiny import SIZES, Gguf, Tiny, inlay_logits, llama_cpp_logits, quantise
from tokenizer_samples import CODE

MIXES = ["Q8_0", "Q6_K", "Q5_K_S", "Q5_0", "Q4_K_S", "Q4_0", "IQ4_NL", "IQ4_XS", "Q3_K_S", "Q2_K"]
UP, DOWN = "blk.0.ffn_up.weight", "blk.0.ffn_down.weight"


def tensors(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def values(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A model whose rows are whole K blocks, but for those of "ffn_down", and its matrices."""
    random, width, ffn_width = np.random.default_rng(0), 256, 96
    shapes = {f"blk.0.attn_{part}": (width, width) for part in ("q", "k", "v", "output")} | {"token_embd": (101, width)}
    shapes |= {
        "blk.0.ffn_up": (ffn_width, width),
        "blk.0.ffn_gate": (ffn_width, width),
        "blk.0.ffn_down": (width, ffn_width),
    }
    weights = {f"{name}.weight": np.float32(random.standard_t(8, shape) / 20) for name, shape in shapes.items()}
    gate = weights["blk.0.ffn_gate.weight"]
    gate[0], gate[1], gate[2], gate[3], gate[4], gate[5, 7] = 0, 0.05, -0.05, abs(gate[3]), 1e-30 * gate[4], 2
    weights |= {f"{name}_norm.weight": np.ones(width, np.float32) for name in ("blk.0.attn", "blk.0.ffn", "output")}
    keys = {"block_count": 1, "context_length": 128, "embedding_length": width, "feed_forward_length": ffn_width}
    keys |= {"attention.head_count": 4, "attention.layer_norm_rms_epsilon": 1e-5, "vocab_size": 101}
    return Gguf("llama", keys, weights).write(tmp_path_factory.mktemp("wide") / "model.gguf"), weights


@pytest.mark.parametrize("kind", MIXES)
def test_quantiser_is_no_worse_than_ggmls(inlay, wide, tmp_path, kind):
    source, weights = wide
    inlay("convert", source, tmp_path / "one.gguf", "--type", kind, "--threads", 1)
    inlay("convert", source, tmp_path / "three.gguf", "--type", kind.lower(), "--threads", 3)
    assert (tmp_path / "one.gguf").read_bytes() == (tmp_path / "three.gguf").read_bytes()
    written = tensors(tmp_path / "one.gguf")
    assert written[UP].tensor_type.name == kind.removesuffix("_S")
    assert written[DOWN].tensor_type.name in ("Q8_0", "Q5_1", "Q5_0", "Q4_0", "IQ4_NL")
    for name in UP, DOWN:
        theirs = gguf.dequantize(quantise(weights[name], written[name].tensor_type.name), written[name].tensor_type)
        assert np.square(values(written[name]) - weights[name]).sum() < np.square(theirs - weights[name]).sum()
    # Rows of zeros, of one value, of one sign, of tiny values and with an outlier.
    original, found = weights["blk.0.ffn_gate.weight"][:6], values(written["blk.0.ffn_gate.weight"])[:6]
    assert not found[0].any()
    assert np.abs(found[1:3] - original[1:3]).max() < 1e-3
    assert (np.linalg.norm(found - original, axis=1) <= 0.4 * np.linalg.norm(original, axis=1) + 1e-20).all()
    ours, theirs = inlay_logits(inlay, tmp_path / "one.gguf"), llama_cpp_logits(tmp_path / "one.gguf")
    assert np.abs(ours - theirs).mean() < 0.03 * ours.std()


@pytest.mark.parametrize(("kind", "dtype"), [("F16", torch.float16), ("BF16", torch.bfloat16)])
def test_floats_are_rounded_to_nearest(inlay, wide, tmp_path, kind, dtype):
    inlay("convert", wide[0], tmp_path / "out.gguf", "--type", kind)
    expected = torch.from_numpy(wide[1][UP]).to(dtype).float().numpy()
    assert np.array_equal(values(tensors(tmp_path / "out.gguf")[UP]), expected)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refused(inlay, tmp_path, *arguments, **options):
    """Gives the message, once sure that no file has come, gone or changed."""
    before = contents(tmp_path)
    message = inlay.refuses("convert", *arguments, **options)
    assert contents(tmp_path) == before
    return message


def test_existing_file_is_replaced_only_when_asked(inlay, wide, tmp_path):
    out = tmp_path / "out.gguf"
    out.write_text("precious")
    assert "exists" in refused(inlay, tmp_path, wide[0], out, "--type", "Q8_0")
    assert "the types are" in refused(inlay, tmp_path, wide[0], out, "--type", "Q7", "--force")
    assert "not a regular file" in refused(inlay, tmp_path, wide[0], tmp_path, "--type", "Q8_0", "--force")
    assert "No such file" in refused(inlay, tmp_path, wide[0], tmp_path / "none/out.gguf", "--type", "Q8_0")
    assert "bits a weight" in inlay("convert", wide[0], out, "--type", "Q8_0", "--force")
    assert list(tmp_path.iterdir()) == [out]
    assert UP in tensors(out)


def test_output_that_is_an_input(inlay, tmp_path):
    folder = CASES["llama"].save(tmp_path / "folder")
    source = CASES["llama"].gguf().write(tmp_path / "model.gguf")
    CASES["llama"].gguf().write(tmp_path / "split.gguf", split_max_tensors=12)
    first, second = sorted(tmp_path.glob("split-*"))
    (tmp_path / "soft.gguf").symlink_to(source)
    os.link(source, tmp_path / "hard.gguf")
    (tmp_path / "config.gguf").symlink_to(folder / "config.json")
    pairs = [(source, tmp_path / name) for name in ("model.gguf", "soft.gguf", "hard.gguf", "folder/../model.gguf")]
    pairs += [(tmp_path / "soft.gguf", source), (first, second), (folder, folder / "model.safetensors")]
    for model, out in [*pairs, (folder, tmp_path / "config.gguf")]:
        assert "a file of the model itself" in refused(inlay, tmp_path, model, out, "--type", "F16", "--force")
    inlay("convert", second, tmp_path / "joined.gguf", "--type", "F32")
    assert inlay_logits(inlay, tmp_path / "joined.gguf").tobytes() == inlay_logits(inlay, source).tobytes()


def test_no_room(inlay, wide, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    (tmp_path / "out.gguf").write_text("precious")
    arguments = wide[0], tmp_path / "out.gguf", "--type", "F16", "--force"
    assert "cannot write" in refused(inlay, tmp_path, *arguments, preexec_fn=limit)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_of_a_real_model(inlay, smollm2, tmp_path, number):
    out = tmp_path / "out.gguf"
    out.write_text("precious")
    arguments = "convert", smollm2, out, "--type", "IQ4_XS", "--force", "--threads", 1
    with inlay.start(*arguments, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        while len(list(tmp_path.iterdir())) == 1 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert process.wait() == -number
    assert contents(tmp_path) == {out: b"precious"}


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "a NaN"), (-np.inf, "an infinity"), (1e6, "too large for Q8_0")])
def test_values_that_cannot_be_stored(inlay, tmp_path, value, cause):
    folder, name = CASES["llama"].save(tmp_path / "model"), "model.layers.1.mlp.up_proj.weight"
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    weights[name] = weights[name].copy()
    weights[name][50, 3] = value
    (folder / "model.safetensors").unlink()
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    message = refused(inlay, tmp_path, folder, tmp_path / "out.gguf", "--type", "Q8_0")
    assert name in message
    assert cause in message
    assert cause in inlay.refuses("logits", folder, "--quantize", "Q8_0", "--tokens", "1", "-o", tmp_path / "out.npy")


def test_quantised_source(inlay, wide, tmp_path):
    source, out = tmp_path / "source.gguf", tmp_path / "out.gguf"
    inlay("convert", wide[0], source, "--type", "Q8_0")
    assert "already quantised" in refused(inlay, tmp_path, source, out, "--type", "Q4_0")
    assert "already quantised" in inlay.refuses("inspect", source, "--quantize", "Q4_0")
    inlay("convert", source, out, "--type", "Q8_0")
    assert out.read_bytes() == source.read_bytes()
    inlay("convert", source, out, "--type", "F32", "--force")
    assert np.array_equal(values(tensors(out)[UP]), values(tensors(source)[UP]))
    inlay("convert", source, out, "--type", "Q4_0", "--force", "--requantize")
    assert tensors(out)[UP].tensor_type.name == "Q4_0"


def test_quantising_at_load_leaves_no_file(inlay, wide, tmp_path):
    arguments = "inspect", wide[0], "--quantize", "Q4_K_M", "--json"
    assert "Q4_K" in json.loads(inlay(*arguments, env={"TMPDIR": tmp_path}))["tensor_types"]
    assert not list(tmp_path.iterdir())
    assert "TMPDIR" in inlay.refuses(*arguments, env={"TMPDIR": tmp_path / "none"})


def uneven_gains(model):
    for name, parameter in model.named_parameters():
        if name.endswith("norm.weight"):
            parameter[::16] *= 3
            parameter[1::2] *= 0.1


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """A tiny model with a token for each byte, whose matrices' inputs differ in size, and a text for it."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    case = Tiny("", "llama", SIZES | {"vocab_size": 256}, adjust=uneven_gains)
    folder = case.save(tmp_path_factory.mktemp("reader") / "model")
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    text = CODE[:700].strip()
    (folder.parent / "text.txt").write_text(text)
    return case.model, folder, folder.parent / "text.txt", tokenizer.encode(text).ids


def perplexity(inlay, *arguments):
    return json.loads(inlay("perplexity", *arguments, "--json"))


def test_perplexity_and_divergence_match_transformers(inlay, reader, tmp_path):
    reference, folder, text, tokens = reader
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    model.model.layers[1].mlp.down_proj.weight.data *= 0.3
    shutil.copytree(folder, tmp_path / "changed")
    model.save_pretrained(tmp_path / "changed")
    passages = [torch.tensor(tokens[first : first + 100]) for first in range(0, 650, 100)]
    passages[-1] = passages[-1][:50]
    with torch.no_grad():
        own, other = (
            torch.cat([m(p[None]).logits[0, :-1] for p in passages]).double().log_softmax(-1)
            for m in (model, reference)
        )
    following = torch.cat([p[1:] for p in passages])
    divergences = (other.exp() * (other - own)).sum(-1).numpy()
    found = perplexity(
        inlay, tmp_path / "changed", "--file", text, "--against", folder, "--passage", 100, "--max-tokens", 650
    )
    assert found["scored_tokens"] == len(following)
    for key, scores in ("perplexity", own), ("reference_perplexity", other):
        assert found[key] == pytest.approx(torch.nn.functional.nll_loss(scores, following).exp().item(), 1e-3)
    shares = {"median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
    expected = {key: np.quantile(divergences, share, method="inverted_cdf") for key, share in shares.items()}
    expected |= {"mean": divergences.mean(), "error": divergences.std(ddof=1) / len(divergences) ** 0.5}
    assert found["kl_divergence"] == pytest.approx(expected, 1e-2)
    assert found["top_token_agreement"] == pytest.approx((own.argmax(1) == other.argmax(1)).numpy().mean(), abs=0.005)


def test_perplexity_of_texts_as_people_save_them(inlay, reader, tmp_path):
    _, folder, text, _ = reader
    expected, path = inlay("perplexity", folder, "--file", text, "--against", folder), tmp_path / "text.txt"
    assert "KL divergence    0.000000" in expected
    path.write_bytes(b"\xef\xbb\xbf" + text.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert inlay("perplexity", folder, "--file", path, "--against", folder, "--threads", 3) == expected
    assert "does not fit" in inlay.refuses("perplexity", folder, "--file", path, "--passage", 129)
    for saved, cause in (b"\n", "too short"), ("text".encode("utf-16"), "UTF-16"), (b"caf\xe9 noir", "not valid UTF-8"):
        path.write_bytes(saved)
        assert cause in inlay.refuses("perplexity", folder, "--file", path)


def test_reference_needs_the_same_vocabulary(inlay, reader, talker):
    assert "vocabulary" in inlay.refuses("perplexity", reader[1], "--file", reader[2], "--against", talker.folder)


def test_calibration_lessens_the_error_where_inputs_are_large(inlay, reader, tmp_path):
    model, folder, text, tokens = reader
    ffn, inputs = model.model.layers[1].mlp, {}
    matrices = {
        "blk.1.ffn_up.weight": ffn.up_proj,
        "blk.1.ffn_down.weight": ffn.down_proj,
        "output.weight": model.lm_head,
    }
    hooks = [m.register_forward_pre_hook(lambda m, x: inputs.update({m: x[0][0]})) for m in matrices.values()]
    with torch.no_grad():
        model(torch.tensor([tokens[:128]]))
    for hook in hooks:
        hook.remove()

    def errors(*options):
        inlay("convert", folder, tmp_path / "out.gguf", "--type", "Q4_0", "--force", *options)
        written = tensors(tmp_path / "out.gguf")
        squares = {m: np.square(values(written[name]) - m.weight.detach().numpy()) for name, m in matrices.items()}
        return np.array([(squares[m] * inputs[m].square().mean(0).numpy()).sum() for m in squares])

    assert (errors("--calibration", text, "--calibration-tokens", 128) < 0.9 * errors()).all()
    message = refused(inlay, tmp_path, folder, tmp_path / "other.gguf", "--type", "F16", "--calibration", text)
    assert "not quantised" in message


def test_template_and_sampling_are_kept(inlay, talker, tmp_path):
    folder = shutil.copytree(talker.folder, tmp_path / "model")
    settings = {"do_sample": True, "temperature": 0.5, "top_k": 7, "eos_token_id": [2, 5]}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    inlay("convert", folder, tmp_path / "out.gguf", "--type", "F16")
    request = json.dumps({"messages": [{"role": "user", "content": "Hi"}]})
    facts = [
        (
            inlay("template", path, "--file", "-", input=request),
            json.loads(inlay("inspect", path, "--json"))["sampling"],
        )
        for path in (folder, tmp_path / "out.gguf")
    ]
    assert facts[0] == facts[1]
    assert b"tokenizer.ggml.eot_token_id\x04\0\0\0\x05\0\0\0" in (tmp_path / "out.gguf").read_bytes()
