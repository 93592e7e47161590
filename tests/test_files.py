"""Model files as they lie on users' disks, whole and broken."""

import json
import random
import shutil
import struct

import numpy as np
import pytest
from architectures import CASES
from safetensors.numpy import load_file, save_file
from tiny import inlay_logits, logits_command

LLAMA = CASES["llama"]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 269060552\n"
INDEX = "model.safetensors.index.json"


@pytest.fixture
def folder(tmp_path):
    return LLAMA.save(tmp_path / "model")


@pytest.fixture
def sharded(tmp_path):
    return LLAMA.save(tmp_path / "sharded", max_shard_size="100KB")


@pytest.fixture
def single(tmp_path):
    return LLAMA.gguf().write(tmp_path / "model.gguf")


@pytest.fixture
def parts(tmp_path):
    LLAMA.gguf().write(tmp_path / "split.gguf", split_max_tensors=8, small_first_shard=True)
    return sorted(tmp_path.glob("split-*.gguf"))


@pytest.fixture(scope="module")
def gives_llama(inlay, tmp_path_factory):
    expected = inlay_logits(inlay, LLAMA.save(tmp_path_factory.mktemp("plain"))).tobytes()
    return lambda path: inlay_logits(inlay, path).tobytes() == expected


@pytest.fixture
def refusal(inlay, tmp_path):
    def message(path):
        line = inlay.refuses(*logits_command(path, tmp_path / "out.npy"))
        assert not (tmp_path / "out.npy").exists()
        # The folder is named after the test, so it may hold the words that the test looks for.
        return line.replace(str(tmp_path), "")

    return message


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_tensors(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors")


def edit_header(data, change):
    end = 8 + int.from_bytes(data[:8], "little")
    header = change(data[8:end])
    return struct.pack("<Q", len(header)) + header + data[end:]


def put(data, offset, layout, *values):
    return data[:offset] + struct.pack(layout, *values) + data[offset + struct.calcsize(layout) :]


def after(data, name):
    return data.index(name) + len(name)


def zero_tail(data, count):
    return data[:-count] + bytes(count)


def test_gguf_versions_2_and_3(single, gives_llama):
    assert gives_llama(single)
    edit(single, lambda data: put(data, 4, "<I", 2))
    assert gives_llama(single)


@pytest.mark.parametrize("alignment", [24, 4096])
def test_gguf_with_its_own_alignment_and_nested_arrays(tmp_path, gives_llama, alignment):
    contents = LLAMA.gguf()
    contents.keys |= {"general.alignment": alignment, "general.notes": [["a", "b"], ["c"]]}
    assert gives_llama(contents.write(tmp_path / "model.gguf"))


def test_what_gguf_reserves_or_forbids(tmp_path, refusal):
    def written(keys, *kind):
        contents = LLAMA.gguf()
        contents.keys |= keys
        return contents.write(tmp_path / "model.gguf", *kind)

    assert "quantization version 3" in refusal(written({"general.quantization_version": 3}, "Q8_0"))
    assert "LoRA adapter" in refusal(written({"general.type": "adapter"}))
    path = written({"general.flag": True})
    edit(path, lambda data: put(data, after(data, b"general.flag") + 4, "B", 2))
    assert "general.flag: a boolean is neither" in refusal(path)


def test_any_part_opens_a_split_model(parts, gives_llama):
    assert len(parts) == 4
    assert gives_llama(parts[0]) and gives_llama(parts[2])


def test_shards_and_named_files(sharded, folder, gives_llama):
    shards = sorted(sharded.glob("*.safetensors"))
    assert len(shards) > 2
    assert gives_llama(sharded) and gives_llama(shards[1]) and gives_llama(folder / "model.safetensors")


def test_links_as_in_hugging_faces_cache(tmp_path, sharded, parts, gives_llama):
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    for i, path in enumerate([*sharded.iterdir(), *parts]):
        path.rename(tmp_path / "blobs" / str(i))
        (snapshot / path.name).symlink_to(f"../../blobs/{i}")
    assert gives_llama(snapshot) and gives_llama(snapshot / parts[0].name)


def test_unaligned_tensors_and_a_config_from_notepad(folder, gives_llama):
    edit(folder / "model.safetensors", lambda data: edit_header(data, lambda header: header + b" "))
    edit(folder / "config.json", lambda data: b"\xef\xbb\xbf" + data.replace(b", ", b",\r\n"))
    assert gives_llama(folder)


def test_stored_frequencies_and_names_without_a_root(folder, gives_llama):
    extra = {"layers.0.self_attn.rotary_emb.inv_freq": np.ones(8, np.float32)}
    edit_tensors(folder, lambda tensors: {name.removeprefix("model."): t for name, t in tensors.items()} | extra)
    assert gives_llama(folder)


def test_tied_folder_that_kept_only_the_output_matrix(inlay, tmp_path):
    folder = CASES["qwen3"].save(tmp_path)
    expected = inlay_logits(inlay, folder)
    edit_tensors(folder, lambda found: {name.replace("model.embed_tokens", "lm_head"): t for name, t in found.items()})
    assert np.array_equal(inlay_logits(inlay, folder), expected)


@pytest.mark.parametrize(
    "zeroed",
    [{"blk.1.attn_output.weight": np.s_[:], "blk.1.ffn_down.weight": np.s_[:]}, {"output.weight": np.s_[-3:]}],
    ids=["matrices", "padding"],
)
def test_zeros_that_a_model_may_end_in(inlay, tmp_path, zeroed):
    contents = LLAMA.gguf()
    for name, part in zeroed.items():
        contents.tensors[name] = contents.tensors.pop(name)
        contents.tensors[name][part] = 0
    assert inlay_logits(inlay, contents.write(tmp_path / "model.gguf")).std() > 0.5


BROKEN_DOWNLOADS = {
    "empty": (lambda data: b"", "empty"),
    "pointer": (lambda data: LFS_POINTER, "Git LFS pointer"),
    "page": (lambda data: b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML page"),
    "cut in the first bytes": (lambda data: data[:6], "truncated"),
    "cut in the header": (lambda data: data[:700], "truncated"),
    "cut in the data": (lambda data: data[: len(data) // 2], "truncated"),
    "one byte short": (lambda data: data[:-1], "truncated"),
    "all zeros": (lambda data: bytes(len(data)), "did not finish"),
    "half zeros": (lambda data: zero_tail(data, len(data) // 2), "did not finish"),
    "last pages zeros": (lambda data: zero_tail(data, 8192), "did not finish"),
    "last bytes zeros": (lambda data: zero_tail(data, 1000), "did not finish"),
}


@pytest.mark.parametrize("case", BROKEN_DOWNLOADS)
def test_broken_download(single, folder, refusal, case):
    change, cause = BROKEN_DOWNLOADS[case]
    for model, path in [(single, single), (folder, folder / "model.safetensors")]:
        edit(path, change)
        message = refusal(model)
        assert cause in message and path.name in message


# A matrix's name is followed by its rank (4 bytes), two sizes (16), its type (4) and its offset (8).
MATRIX = b"blk.0.attn_q.weight"
DAMAGED_GGUF = {
    "not a GGUF": lambda data: b"PK\3\4" + data[4:],
    "GGML file": lambda data: b"tjgg" + data[4:],
    "version 1": lambda data: put(data, 4, "<I", 1),
    "version 4": lambda data: put(data, 4, "<I", 4),
    "big-endian": lambda data: put(data, 4, ">I", 3),
    "past the end": lambda data: put(data, 8, "<Q", 2**63),
    "general.architecture: the header runs past": lambda data: put(data, after(data, b"architecture") + 4, "<q", -1),
    "unknown value type 99": lambda data: put(data, after(data, b"block_count"), "<I", 99),
    "9 dimensions": lambda data: put(data, after(data, MATRIX), "<I", 9),
    "shape is impossibly large": lambda data: put(data, after(data, MATRIX) + 4, "<QQ", 2**32, 2**32),
    "unknown tensor type 200": lambda data: put(data, after(data, MATRIX) + 20, "<I", 200),
    "Q4_0_4_4 is not supported": lambda data: put(data, after(data, MATRIX) + 20, "<I", 31),
    "Q8_K is not supported": lambda data: put(data, after(data, MATRIX) + 20, "<I", 15),
    "type I32 are not supported": lambda data: put(data, after(data, MATRIX) + 20, "<I", 26),
    "not whole Q4_K blocks": lambda data: put(data, after(data, MATRIX) + 20, "<I", 12),
    "overlap": lambda data: put(data, after(data, MATRIX) + 24, "<Q", 32),
    "not a multiple of 32": lambda data: put(data, after(data, MATRIX) + 24, "<Q", 33),
    "offset is impossibly large": lambda data: put(data, after(data, MATRIX) + 24, "<Q", 2**64 - 32),
    "blk.0.attn_k.weight occurs twice": lambda data: data.replace(MATRIX, b"blk.0.attn_k.weight"),
    "no valid name": lambda data: data.replace(MATRIX, bytes(len(MATRIX))),
}


@pytest.mark.parametrize("cause", DAMAGED_GGUF)
def test_damaged_gguf(single, refusal, cause):
    edit(single, DAMAGED_GGUF[cause])
    assert cause in refusal(single)


DAMAGED_ENTRIES = {
    'unknown tensor type "F7"': {"dtype": "F7"},
    "type F4 is not supported": {"dtype": "F4"},
    "its shape takes 64 bytes": {"dtype": "F8_E4M3FNUZ"},
    "type I32 are not supported": {"dtype": "I32"},
    '"shape" must be': {"shape": [-64]},
    "impossibly large": {"shape": [2**40, 2**40]},
    "offsets span 256": {"shape": [65]},
    '"data_offsets" must be': {"data_offsets": [0]},
    "overlap": {"data_offsets": [0, 256]},
}


@pytest.mark.parametrize("cause", DAMAGED_ENTRIES)
def test_damaged_safetensors(folder, refusal, cause):
    def change(text):
        header = json.loads(text)
        header["model.norm.weight"] |= DAMAGED_ENTRIES[cause]
        return json.dumps(header).encode()

    edit(folder / "model.safetensors", lambda data: edit_header(data, change))
    assert cause in refusal(folder)


def test_broken_split_model(tmp_path, parts, refusal):
    assert "must end in -00001-of-00004.gguf" in refusal(shutil.copy(parts[0], tmp_path / "renamed.gguf"))
    shutil.copy(parts[1], parts[2])
    assert "not part 3" in refusal(parts[0])
    parts[2].unlink()
    assert f"{parts[2].name}: part 3 of 4 is missing" in refusal(parts[0])


def test_broken_folder(sharded, refusal):
    shard = sorted(sharded.glob("*.safetensors"))[1]
    shard.unlink()
    assert f"{shard.name}: this shard is missing" in refusal(sharded)
    edit_json(sharded / INDEX, weight_map={"lm_head.weight": "../model.safetensors"})
    assert "not the name of a file in this folder" in refusal(sharded)
    (sharded / INDEX).unlink()
    assert "neither model.safetensors nor" in refusal(sharded)
    (sharded / "pytorch_model.bin").touch()
    assert "pickled" in refusal(sharded)
    (sharded / "config.json").write_text('{\n"model_type": llama}')
    assert "config.json: invalid JSON on line 2" in refusal(sharded)
    (sharded / "config.json").unlink()
    assert "no config.json" in refusal(sharded)


WRONG_CONFIGS = {
    "model.layers.1.input_layernorm.weight is unused": {"num_hidden_layers": 1},
    "layers.2.input_layernorm.weight is missing": {"num_hidden_layers": 3},
    "past the limit": {"num_hidden_layers": 10**9},
    "layers.0.self_attn.q_proj.bias is missing": {"attention_bias": True},
    "k_proj.weight: expected 64x64, found 32x64": {"num_key_value_heads": 4},
    "embed_tokens.weight: expected 100x64, found 101x64": {"vocab_size": 100},
    "3 KV heads do not divide": {"num_key_value_heads": 3},
    '"intermediate_size" has 3 values for 2 layers': {"intermediate_size": [96, 96, 96]},
    '"hidden_size" is missing': {"hidden_size": None},
    '"num_attention_heads" is missing': {"num_attention_heads": None},
    '"hidden_size" must be an integer': {"hidden_size": "64"},
    '"rms_norm_eps" must be a positive number': {"rms_norm_eps": -1},
    'architecture "alpaca9" is not supported': {"model_type": "alpaca9"},
    'unknown activation "tanhshrink"': {"hidden_act": "tanhshrink"},
    'unknown RoPE scaling "spiral"': {"rope_scaling": {"rope_type": "spiral"}},
    '"rope_scaling.low_freq_factor" is missing': {"rope_scaling": {"rope_type": "llama3", "factor": 8}},
    "must be an object that names": {"rope_scaling": "yarn"},
    'names its "rope_type"': {"rope_scaling": {"factor": 4.0}},
    '"rope_scaling.factor" is missing': {"rope_scaling": {"rope_type": "linear"}},
    "array of 8 positive numbers": {"rope_scaling": {"rope_type": "longrope", "short_factor": [1.0]}},
    "for each layer type": {"rope_parameters": {"full_attention": {"rope_theta": 5.0}}},
    "quantised safetensors (gptq)": {"quantization_config": {"quant_method": "gptq"}},
    "not causal": {"is_causal": False},
}


@pytest.mark.parametrize("cause", WRONG_CONFIGS)
def test_wrong_config(folder, refusal, cause):
    edit_json(folder / "config.json", **WRONG_CONFIGS[cause])
    assert cause in refusal(folder)


WRONG_CONTENTS = {
    "blk.1.attn_k.bias is missing": lambda file: file.tensors.pop("blk.1.attn_k.bias"),
    "blk.0.extra.weight is unused": lambda file: file.tensors.update({"blk.0.extra.weight": np.ones(8, "f")}),
    "output_norm.weight: expected 64, found 8": lambda file: file.tensors.update(
        {"output_norm.weight": np.ones(8, "f")}
    ),
    "blk.1.attn_k.bias is unused": lambda file: file.keys.update(block_count=1),
    '"qwen2.context_length" is missing': lambda file: file.keys.pop("context_length"),
    "has 1 value for 2 layers": lambda file: file.keys.update({"attention.head_count": [4]}),
    "cannot rotate 18 columns": lambda file: file.keys.update({"rope.dimension_count": 18}),
    "finite": lambda file: file.tensors["blk.1.ffn_up.weight"].put(5, np.nan),
}


@pytest.mark.parametrize("cause", WRONG_CONTENTS)
def test_wrong_gguf_contents(tmp_path, refusal, cause):
    contents = CASES["qwen2"].gguf()
    WRONG_CONTENTS[cause](contents)
    assert cause in refusal(contents.write(tmp_path / "model.gguf"))


def mutate(data, span, generator):
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 5])):
        at = generator.randrange(span)
        flipped = bytes([data[at] ^ 1 << generator.randrange(8)])
        new = generator.choice([flipped, flipped, b"\0", b"0", b"9", b"\xff" * 4, b"\xff" * 7 + b"\x7f"])
        data[at : at + len(new)] = new
    return data[: generator.randrange(len(data))] if generator.random() < 0.05 else data


@pytest.mark.parametrize("name", ["llama-longrope", "gpt2"])
def test_mutated_files_never_crash(inlay, driver, tmp_path, name):
    generator = random.Random(name)
    whole = CASES[name].gguf().write(tmp_path / "model.gguf", "Q8_0").read_bytes()
    folder = CASES[name].save(tmp_path / "model")
    weights, config = (folder / "model.safetensors").read_bytes(), json.loads((folder / "config.json").read_text())
    odd_values = [0, 1, 3, -1, 2**24, 2**30, 2**63, 0.5, 1e300, None, True, "", [], [0, 1], [[1], {}], {}]
    paths = []
    for i in range(150):
        paths += [tmp_path / f"{i}.gguf", tmp_path / f"header{i}", tmp_path / f"config{i}"]
        file, header, settings = paths[-3:]
        file.write_bytes(mutate(whole, 2000, generator))
        header.mkdir()
        (header / "config.json").symlink_to(folder / "config.json")
        (header / "model.safetensors").write_bytes(mutate(weights, 2000, generator))
        settings.mkdir()
        (settings / "model.safetensors").symlink_to(folder / "model.safetensors")
        key = generator.choice([*config, "head_dim", "partial_rotary_factor", "original_max_position_embeddings"])
        (settings / "config.json").write_text(json.dumps(config | {key: generator.choice(odd_values)}))
    verdicts = driver("record")(*paths, text=False).split(b"\0")[:-1]
    accepted = [path for path, verdict in zip(paths, verdicts, strict=True) if verdict == b"ok"]
    assert all(verdict == b"ok" or verdict.startswith(bytes(tmp_path)) for verdict in verdicts)
    assert 0 < len(accepted) < len(paths) / 2
    for path in accepted:
        result = inlay.run(*logits_command(path, tmp_path / "out.npy", [1, 2, 3]))
        assert result.returncode in (0, 1), f"{path}: {result.stderr}"


def test_control_characters_in_a_name_stay_out_of_the_message(inlay, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "one\ntwo\x1b[2J\x9b"}))
    header = json.dumps({"x": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}).encode()
    (tmp_path / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"x")
    assert '"one two?[2J??" is not supported' in inlay.refuses("inspect", tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": [1,\n]}', "line 2: a comma comes before"),
        ('{"a": 1, }', "a comma comes before"),
        ('{\n// why\n"a": 1}', "line 2: JSON has no comments"),
        ("```json\n{}\n```", "Markdown fence"),
    ],
)
def test_slips_in_json_are_named(inlay, tmp_path, text, cause):
    (tmp_path / "config.json").write_text(text)
    assert cause in inlay.refuses("inspect", tmp_path)
