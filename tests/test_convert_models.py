"""Converting every architecture and kind of tokenizer, checked by Inlay itself and by llama.cpp."""

import contextlib
import ctypes
import json

import embedders
import gguf
import llama_cpp
import numpy as np
import pytest
import test_f8
import test_rwkv
import tokenizer_samples
import transformers
from architectures import CASES
from llama_cpp import mtmd_cpp
from pictures import encoded, picture
from sighted import SIGHTED, WORDS
from tiny import SIZES, TOLERANCE, Tiny, distance, inlay_logits, llama_cpp_context, llama_cpp_logits, llama_cpp_rows
from tokenizers import pre_tokenizers

# llama.cpp lacks these, or runs them otherwise than transformers does.
NOT_IN_LLAMA_CPP = {name for name, case in CASES.items() if not case.in_llama_cpp} | {"deepseek-v2-groups"}
NOT_IN_LLAMA_CPP |= {"llama-longrope-short"}  # It rounds the context up to 256, and so takes the long factors.
NOT_IN_LLAMA_CPP |= {
    "granite-hybrid-biased",
    "jamba-dense",
    "lfm2-unusual",
    "mamba-unusual",
    "mamba2-unusual",
    "qwen35-variant",
}
# GGUF has no way to say that Gemma 2's scores have no cap.
HELD = [name for name in CASES if name != "gemma2-uncapped"]


def convert(inlay, source, kind="F32", *options):
    """Gives the file and the notes."""
    path = source.parent / f"{source.stem}-{kind}.gguf"
    result = inlay.run("convert", source, path, "--type", kind, "--threads", 1, *options)
    assert result.returncode == 0, result.stderr
    return path, result.stderr


def logits(inlay, path, *options, **tokens):
    return inlay_logits(inlay, path, "--threads", 1, *options, **tokens)


def typical_error(found, expected):
    """A median, since rounding may change a token's experts."""
    return np.median(np.abs(found - expected))


@pytest.mark.parametrize("name", HELD)
def test_architecture(inlay, tmp_path, name):
    folder = CASES[name].save(tmp_path / "model")
    path, notes = convert(inlay, folder)
    expected = logits(inlay, folder)
    # Only what GGUF rounds to f32, such as a RoPE magnitude, and Qwen 3.5's order of heads may change a bit.
    assert distance(logits(inlay, path), expected) < TOLERANCE / 4
    needs_own_keys = "other engines" in notes
    assert not needs_own_keys or not CASES[name].architecture or name == "gpt-oss", notes
    if name not in NOT_IN_LLAMA_CPP and (CASES[name].architecture or not needs_own_keys):
        assert distance(llama_cpp_logits(path), expected) < TOLERANCE
    path, _ = convert(inlay, folder, "Q4_0")
    assert logits(inlay, folder, "--quantize", "Q4_0").tobytes() == logits(inlay, path).tobytes()


@pytest.mark.parametrize("model", [test_rwkv.rwkv6(), test_rwkv.rwkv7()], ids=["rwkv6", "rwkv7"])
def test_rwkv_folder(inlay, tmp_path, model):
    folder = test_rwkv.save(tmp_path / "model", *model)
    path, _ = convert(inlay, folder)
    expected = logits(inlay, folder)
    assert logits(inlay, path).tobytes() == expected.tobytes()
    assert distance(llama_cpp_logits(path), expected) < TOLERANCE


@pytest.mark.parametrize("name", ["llama-llama3", "deepseek-v2", "gemma4-experts", "qwen35", "nemotron-h-experts"])
def test_from_gguf(inlay, tmp_path, name):
    source = CASES[name].gguf().write(tmp_path / "model.gguf")
    expected = logits(inlay, source)
    assert logits(inlay, convert(inlay, source)[0]).tobytes() == expected.tobytes()
    path, _ = convert(inlay, source, "Q8_0")
    found = logits(inlay, path)
    assert logits(inlay, source, "--quantize", "Q8_0").tobytes() == found.tobytes()
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}
    by_ggml = llama_cpp_logits(CASES[name].gguf().write(tmp_path / "ggml.gguf", types.get))
    for quantised in found, llama_cpp_logits(path):
        assert typical_error(quantised, expected) < 1.5 * typical_error(by_ggml, expected)


@pytest.mark.parametrize("name", ["qwen35moe", "deepseek-v3", "gemma4-small", "mamba2"])
def test_calibration(inlay, tmp_path, name):
    folder = CASES[name].save(tmp_path / "model")
    embedders.tokenizer().save_pretrained(folder)
    (folder / "generation_config.json").write_text("{}")
    (tmp_path / "text.txt").write_text(TEXT * 5)
    expected, plain = logits(inlay, folder), logits(inlay, folder, "--quantize", "Q8_0")
    path, _ = convert(inlay, folder, "Q8_0", "--calibration", tmp_path / "text.txt")
    found = logits(inlay, path)
    assert found.tobytes() != plain.tobytes()
    assert typical_error(found, expected) < 1.5 * typical_error(plain, expected)


def test_from_eight_bit_floats(inlay, tmp_path):
    folder = CASES["deepseek-v3"].save(tmp_path / "model")
    _, expected = test_f8.quantise_folder(folder)
    assert distance(logits(inlay, convert(inlay, folder)[0]), expected) < TOLERANCE


def seen_by_llama_cpp(path, projector, image):
    """The last logits of "a", the image and "b"."""
    with llama_cpp_context(path) as (model, context):
        options = mtmd_cpp.mtmd_context_params_default()
        options.n_threads, options.flash_attn_type, options.warmup = 1, 0, False
        eyes = mtmd_cpp.mtmd_init_from_file(bytes(projector), model, options)
        assert eyes, f"llama.cpp cannot load {projector}"
        pixels = np.array(image)
        bitmap = mtmd_cpp.mtmd_bitmap_init(*image.size, pixels.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8)))
        prompt, chunks = b"a" + mtmd_cpp.mtmd_default_marker() + b"b", mtmd_cpp.mtmd_input_chunks_init()
        text = mtmd_cpp.mtmd_input_text(prompt, len(prompt), False, True)
        assert mtmd_cpp.mtmd_tokenize(eyes, chunks, text, (ctypes.c_void_p * 1)(bitmap), 1) == 0
        assert mtmd_cpp.mtmd_helper_eval_chunks(eyes, context, chunks, 0, 0, 512, True, ctypes.c_int32()) == 0
        return llama_cpp_rows(model, llama_cpp.llama_get_logits_ith(context, -1), 1)


@pytest.mark.parametrize("name", SIGHTED)
def test_image_encoder(inlay, tmp_path, name):
    model, image = SIGHTED[name], picture(56, 56)  # llama.cpp resizes in its own way, and this size needs none.
    (tmp_path / "image.png").write_bytes(encoded(image))
    tokens = model.inputs(f"a{model.marker}b", [image])["input_ids"][0].tolist()
    tokens = [token for token in tokens if token != WORDS["ĊĊ"]]  # llama.cpp puts no blank lines around Gemma's images.
    folder = model.save(tmp_path / "model")
    if name == "qwen35":  # llama.cpp needs sections of nearly one size, as the published models have.
        config = json.loads((folder / "config.json").read_text())
        config["text_config"]["rope_parameters"]["mrope_section"] = [3, 3, 2]
        embedders.write_json(folder / "config.json", config)
    # GGUF has no name for a byte-level tokenizer that cuts no words.
    assert "no name for its pre-tokenizer" in inlay.refuses("convert", folder, tmp_path / "x.gguf", "--type", "F32")
    spec = json.loads((folder / "tokenizer.json").read_text())
    spec["pre_tokenizer"]["use_regex"] = True
    embedders.write_json(folder / "tokenizer.json", spec)

    def seen(path, *options):
        return logits(inlay, path, "--image", tmp_path / "image.png", *options, tokens=tokens)

    path, _ = convert(inlay, folder)
    assert distance(seen(path), seen(folder)) < TOLERANCE / 4
    assert distance(seen(folder, "--quantize", "F32"), seen(folder)) < TOLERANCE / 4
    projector = tmp_path / f"mmproj-{path.name}"
    assert projector.exists() == (name != "mllama")
    if projector.exists():
        (tmp_path / "reference").mkdir()
        model.gguf(tmp_path / "reference")
        expected = {t.name: t.data for t in gguf.GGUFReader(tmp_path / "reference/mmproj-F32.gguf").tensors}
        found = {t.name: t.data for t in gguf.GGUFReader(projector).tensors}
        assert found.keys() == expected.keys()
        assert all(np.array_equal(found[key], expected[key]) for key in found)
        assert distance(seen_by_llama_cpp(path, projector, image), seen(folder)[-1:]) < TOLERANCE


def embeddings(inlay, path, tmp_path, *options):
    inlay("embed", path, "--file", "-", "-o", tmp_path / "rows.npy", *options, input="a cat\nyes no. a dog\n")
    return np.load(tmp_path / "rows.npy")


@pytest.mark.parametrize(
    ("model_type", "pooling"),
    [("bert", "cls_token"), ("xlm-roberta", "mean_tokens"), ("nomic_bert", "mean_tokens"), ("qwen3", "lasttoken")],
)
def test_embedder(inlay, tmp_path, model_type, pooling):
    folder = embedders.add_modules(embedders.save(tmp_path / "model", model_type), embedders.pooling(pooling))
    embedders.write_json(folder / "config_sentence_transformers.json", {"prompts": {"query": "q: "}})
    path, _ = convert(inlay, folder)
    for options in [], ["--prompt-name", "query"]:
        assert np.array_equal(
            embeddings(inlay, path, tmp_path, *options), embeddings(inlay, folder, tmp_path, *options)
        )
    tokens = embedders.tokenizer().encode("a cat")
    theirs = embedders.llama_cpp_pooled(path, [tokens], embedders.SIZES["hidden_size"])
    assert distance(theirs, embeddings(inlay, folder, tmp_path)[:1]) < TOLERANCE


@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta"])
def test_reranker(inlay, tmp_path, model_type):
    kind = transformers.AutoModelForSequenceClassification
    folder = embedders.save(tmp_path / "model", model_type, kind, num_labels=1)
    scores = [
        inlay("rerank", path, "a cat", "--file", "-", input="a dog\nyes\n")
        for path in (folder, convert(inlay, folder)[0])
    ]
    assert scores[0] == scores[1]


def test_what_gguf_cannot_hold_is_refused(inlay, tmp_path):
    folder = embedders.add_modules(embedders.save(tmp_path / "model", "bert"), embedders.pooling("max_tokens"))
    assert "GGUF cannot hold this model" in inlay.refuses("convert", folder, tmp_path / "out.gguf", "--type", "F16")
    folder = CASES["gemma2-uncapped"].save(folder.with_name("gemma"))
    assert "GGUF cannot hold this model" in inlay.refuses("convert", folder, tmp_path / "out.gguf", "--type", "F16")
    assert all(path.is_dir() for path in tmp_path.iterdir())


@contextlib.contextmanager
def llama_cpp_tokenizer(path):
    options = llama_cpp.llama_model_default_params()
    options.vocab_only = True
    model = llama_cpp.llama_model_load_from_file(bytes(path), options)
    assert model

    def encode(text):
        data, ids = text.encode(), (ctypes.c_int32 * (4 * len(text) + 8))()
        vocabulary = llama_cpp.llama_model_get_vocab(model)
        return ids[: llama_cpp.llama_tokenize(vocabulary, data, len(data), ids, len(ids), True, True)]

    yield encode
    llama_cpp.llama_model_free(model)


def folder_around(folder, rows):
    sizes = {"vocab_size": rows, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    return Tiny("", "llama", SIZES | sizes | {"tie_word_embeddings": True}).save(folder)


TEXT = "He said: it's 12345 o'clock, didn't he? Привет, 世界!\n\n  def f(x):\n\treturn x+1"


@pytest.mark.parametrize("name", [*tokenizer_samples.BYTE_LEVEL, *tokenizer_samples.SENTENCEPIECE])
def test_tokenizer_family(inlay, tmp_path, name):
    # llama.cpp cuts a token's spelling at a NUL, which no published vocabulary has.
    tokenizer = tokenizer_samples.Tokenizer.from_str(
        tokenizer_samples.family(name).to_str().replace("\\u0000", "\ue123")
    )
    folder = folder_around(tmp_path / "model", tokenizer.get_vocab_size() + 5)
    tokenizer.save(str(folder / "tokenizer.json"))
    embedders.write_json(folder / "tokenizer_config.json", {"bos_token": "<s>", "eos_token": "</s>"})
    path, _ = convert(inlay, folder)
    text = "".join(tokenizer_samples.SCRIPTS) + "<think>" + TEXT + "<|im_end|>"
    assert json.loads(inlay("tokenize", path, "--file", "-", input=text)) == tokenizer.encode(text).ids
    if name == "falcon":  # llama.cpp's pipeline of this name lacks the step that cuts around digits.
        steps = tokenizer_samples.BYTE_LEVEL[name]["steps"]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps[:2], *steps[3:]])
    with llama_cpp_tokenizer(path) as encode:
        assert encode(TEXT) == tokenizer.encode(TEXT).ids
    if name in tokenizer_samples.BYTE_LEVEL:
        pre = {"refact": "smollm"}.get(name, name).encode()
        assert b"tokenizer.ggml.pre\x08\0\0\0" + len(pre).to_bytes(8, "little") + pre in path.read_bytes()


@pytest.mark.parametrize(
    "repository", ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "sentence-transformers/all-MiniLM-L6-v2"]
)
def test_real_tokenizer(inlay, tmp_path, real_model, repository):
    original = real_model(repository, weights=False)
    tokenizer = tokenizer_samples.Tokenizer.from_file(str(original / "tokenizer.json"))
    tokenizer.no_padding()
    folder = folder_around(tmp_path / "model", tokenizer.get_vocab_size())
    (folder / "tokenizer.json").symlink_to(original / "tokenizer.json")
    path, _ = convert(inlay, folder)
    assert json.loads(inlay("tokenize", path, "--file", "-", input=TEXT)) == tokenizer.encode(TEXT).ids
    with llama_cpp_tokenizer(path) as encode:
        assert encode(TEXT) == tokenizer.encode(TEXT).ids


def test_world_tokenizer(inlay, tmp_path):
    words = test_rwkv.WORDS
    folder = test_rwkv.save(tmp_path / "model", *test_rwkv.rwkv7(len(words) + 4))
    lines = [f"{id} {word!r} {len(word)}\n" for id, word in enumerate(words, 1)]
    (folder / "rwkv_vocab_v20230424.txt").write_text("".join(lines))
    path, _ = convert(inlay, folder)
    text = TEXT + " Hello \\'"
    expected = json.loads(inlay("tokenize", folder, "--file", "-", input=text))
    assert json.loads(inlay("tokenize", path, "--file", "-", input=text)) == expected
    with llama_cpp_tokenizer(path) as encode:
        assert encode(text) == expected
