"""Models on OpenVINO's CPU device, the disk cache, and exporting."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import embedders
import numpy as np
import pytest
import transformers
from architectures import CASES
from architectures.llama import llama
from pictures import picture
from serving import Server
from sighted import SIGHTED
from test_embeddings import EMBEDDERS, TEXTS, embed
from test_rwkv import as_gguf, rwkv6, rwkv7
from tiny import EIGHT_BIT_TOLERANCE, TOKENS, TOLERANCE, distance, inlay_logits, logits_command

pytestmark = pytest.mark.usefixtures("openvino")

DYNAMIC, STATIC = "openvino", "openvino,static"
# Compiling every case takes minutes, so only `make test-openvino` goes beyond the first of each kind.
EVERY_CASE = "INLAY_TEST_EVERY_CASE" in os.environ
FIRST_CASES = sorted({case.model_type: name for name, case in reversed(CASES.items())}.values())
RWKVS = {"rwkv6": rwkv6, "rwkv7": rwkv7}
WIDE = llama("wide", hidden_size=256, intermediate_size=512, num_hidden_layers=1)


def tiny(name, folder):
    return as_gguf(*RWKVS[name]()).write(folder / "model.gguf") if name in RWKVS else CASES[name].save(folder)


def logits(inlay, path, backend, *options, **arguments):
    return inlay_logits(inlay, path, "--backend", backend, "--threads", 1, *options, **arguments)


def split(inlay, path, backend):
    return json.loads(inlay("inspect", path, "--backend", backend, "--json"))["openvino"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return CASES["llama"].gguf().write(tmp_path_factory.mktemp("small") / "model.gguf")


@pytest.mark.parametrize("name", [*(CASES if EVERY_CASE else FIRST_CASES), *RWKVS])
def test_architecture(inlay, tmp_path, name):
    path = tiny(name, tmp_path)
    expected = logits(inlay, path, "reference")
    # Chunks of 23 leave one token, and chunks of 27 leave 16: attention has another form for those.
    for backend, chunk in [(DYNAMIC, 23), (STATIC, 23)] + [(STATIC, 27)] * EVERY_CASE:
        assert distance(logits(inlay, path, backend, "--chunk", chunk), expected) < TOLERANCE


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("llama", DYNAMIC),
        ("llama", STATIC),
        ("gemma3", DYNAMIC),
        ("gemma2", DYNAMIC),
        ("jamba", DYNAMIC),
        ("gemma4-small", "openvino,cpu=attend"),
        ("jamba", "openvino,static,cpu=scan+routed"),  # As on an NPU.
        ("llama", "openvino,cpu=matmul+rope+lookup"),
    ],
)
def test_batches_forks_and_rewinds(inlay, driver, tmp_path, name, backend):
    path = tiny(name, tmp_path)
    tolerance = TOLERANCE * logits(inlay, path, "reference").std()
    driver("wander")(path, 128, json.dumps({"backend": backend, "threads": 1}), tolerance)


@pytest.mark.parametrize("backend", [DYNAMIC, STATIC])
def test_a_sequence_that_outgrows_its_mirror(inlay, tmp_path, backend):
    contents = CASES["gemma2"].gguf()
    contents.keys["context_length"] = 1024
    path, tokens = contents.write(tmp_path / "model.gguf"), TOKENS * 8
    found, expected = (logits(inlay, path, one, "--chunk", 280, tokens=tokens) for one in (backend, "cpu"))
    assert distance(found, expected) < TOLERANCE


def test_eight_bit_cache(inlay, small):
    exact = logits(inlay, small, "reference")
    found, expected = (logits(inlay, small, one, "--cache", "q8", "--chunk", 1) for one in (DYNAMIC, "reference"))
    assert 0 < np.linalg.norm(found - exact) < 1.2 * np.linalg.norm(expected - exact)


@pytest.mark.parametrize("name", SIGHTED)
def test_images(inlay, tmp_path, name):
    case, image = SIGHTED[name], picture(160, 70, seed=1)
    image.save(tmp_path / "image.png")
    tokens = case.inputs(f"Look at {case.marker} and say", [image])["input_ids"][0].tolist()
    path = case.save(tmp_path / "model")
    found, expected = (
        logits(inlay, path, backend, "--image", tmp_path / "image.png", tokens=tokens) for backend in (DYNAMIC, "cpu")
    )
    assert distance(found, expected) < TOLERANCE


def embedder(name, folder):
    model_type, modules, _ = EMBEDDERS[name]
    embedders.save(folder, model_type)
    return embedders.add_modules(folder, *modules) if modules else folder


@pytest.mark.parametrize("name", EMBEDDERS if EVERY_CASE else ["bert", "nomic", "qwen3"])
def test_embedder(inlay, tmp_path, name):
    path = embedder(name, tmp_path)
    expected = embed(inlay, path, "--backend", "reference")
    for backend in DYNAMIC, STATIC:
        assert distance(embed(inlay, path, "--backend", backend, "--threads", 1), expected) < TOLERANCE


def test_a_first_token_keeps_its_inputs_exact(inlay, tmp_path):
    path, tokens = WIDE.gguf().write(tmp_path / "model.gguf", "Q8_0"), TOKENS[:20]
    expected = logits(inlay, path, "reference", tokens=tokens)
    for backend in DYNAMIC, STATIC, "openvino,cpu=attend":
        found = logits(inlay, path, backend, tokens=tokens)
        assert distance(found[:1], expected[:1]) < TOLERANCE
        assert distance(found, expected) < EIGHT_BIT_TOLERANCE


def test_inspect_shows_the_split(inlay, tmp_path):
    path = tiny("jamba", tmp_path)
    whole, parted = split(inlay, path, DYNAMIC), split(inlay, path, "openvino:CPU,static,cpu=scan")
    assert (whole["parts"], whole["on_cpu"]) == (1, {})
    assert parted["on_cpu"] == {"scan": whole["on_device"]["scan"]} and "scan" not in parted["on_device"]
    assert parted["static_shapes"] and not whole["static_shapes"]
    assert re.search(r"on the CPU backend: \d+ scan\n", inlay("inspect", path, "--backend", "openvino,cpu=scan"))
    assert re.search(r"on cpu:\n(.*\n)*?.* scan", inlay("inspect", path, "--backend", "openvino,cpu=scan", "--graph"))


def test_devices(inlay):
    listed = json.loads(inlay("devices", "--json"))
    assert {"cpu:portable", "openvino:CPU"} <= {device["backend"] for device in listed["devices"]}
    assert listed["openvino_version"] in inlay("devices")


def test_the_runtime_is_found_beside_a_python_in_the_path(inlay, tmp_path):
    package = tmp_path / "a[1]" / "lib" / "python3.99" / "site-packages" / "openvino"
    package.mkdir(parents=True)
    (package / "libs").symlink_to(os.environ["INLAY_OPENVINO"])
    (tmp_path / "a[1]" / "bin").mkdir()
    assert "openvino:CPU" in inlay("devices", env={"INLAY_OPENVINO": None, "PATH": f"/none:{tmp_path}/a[1]/bin"})


def test_quick_refusal_without_the_runtime(inlay, small, tmp_path):
    missing, command = {"INLAY_OPENVINO": tmp_path}, logits_command(small, tmp_path / "out.npy")
    assert f"INLAY_OPENVINO is {tmp_path}" in inlay.refuses(*command, "--backend", DYNAMIC, env=missing)
    assert "OpenVINO was not found" in inlay("devices", env=missing)
    (tmp_path / "libopenvino_c.so").write_text("not a library")
    assert "cannot load OpenVINO" in inlay.refuses(*command, "--backend", DYNAMIC, env=missing)
    assert "no setting 'fast'" in inlay.refuses(*command, "--backend", "openvino,fast", env=missing)
    assert "no op 'sum'" in inlay.refuses(*command, "--backend", "openvino,cpu=scan+sum", env=missing)
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize("device", ["GPU.77", "AUTO", ""])
def test_a_missing_device_is_refused(inlay, small, tmp_path, device):
    message = inlay.refuses(*logits_command(small, tmp_path / "out.npy"), "--backend", f"openvino:{device}")
    assert f"no device '{device}' here: it has CPU" in message


def test_disk_cache(inlay, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    contents, folder = CASES["llama"].gguf(), tmp_path / "inlay" / "openvino"
    path = contents.write(tmp_path / "model.gguf", "F16")

    def run():
        return logits(inlay, path, DYNAMIC, "--chunk", 1, tokens=TOKENS[:5])  # A prompt would be a second entry.

    first = run()
    (entry,) = folder.iterdir()
    inode, sound = entry.stat().st_ino, entry.read_bytes()
    assert np.array_equal(run(), first) and entry.stat().st_ino == inode

    at = len(sound) // 4
    for damaged in (sound[:at] + bytes([sound[at] ^ 0x40]) + sound[at + 1 :], sound[:at], b""):
        entry.write_bytes(damaged)
        assert np.array_equal(run(), first)
        assert entry.read_bytes() != damaged

    times = path.stat()
    contents.tensors["blk.1.ffn_up.weight"][3, 5] += 1
    os.utime(contents.write(path, "F16"), ns=(times.st_atime_ns, times.st_mtime_ns))
    changed = run()
    assert not np.array_equal(changed, first) and len(list(folder.iterdir())) == 2

    monkeypatch.setenv("XDG_CACHE_HOME", str(path))  # Nothing can be written there.
    assert np.array_equal(run(), changed)


def exported(inlay, path, folder):
    import openvino

    inlay("export", path, folder, env={"INLAY_OPENVINO": folder})
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return openvino.Core().compile_model(folder / "openvino_model.xml", "CPU", settings)


@pytest.mark.parametrize("name", ["gemma2", "gpt2", "gpt-oss", "jamba", "rwkv7"])
def test_export_runs_in_python(inlay, tmp_path, name):
    path = tiny(name, tmp_path)
    request = exported(inlay, path, tmp_path / "new" / "folder").create_infer_request()
    expected = logits(inlay, path, "reference")
    for cuts in ([], [1, 40, 41, 42]):
        parts = [request.infer({"input_ids": [part]})["logits"][0] for part in np.split(np.array(TOKENS), cuts)]
        assert distance(np.concatenate(parts), expected) < TOLERANCE
        request.reset_state()


@pytest.mark.parametrize("name", ["bert with dense", "xlm-roberta", "nomic", "qwen3 by mean"])
def test_an_exported_encoder_runs_in_python(inlay, tmp_path, name):
    path = embedder(name, tmp_path / "model")
    request = exported(inlay, path, tmp_path / "ir").create_infer_request()
    found = [request.infer({"input_ids": [ids]})["embedding"][0] for ids in embedders.tokenizer()(TEXTS).input_ids]
    assert distance(np.array(found), embed(inlay, path, "--raw", "--backend", "reference")) < TOLERANCE


@pytest.mark.parametrize(("kind", "element"), [("Q8_0", "u8"), ("Q4_K", "u4"), ("Q6_K", "u8"), ("F16", "f16")])
def test_weights_stay_compressed(inlay, tmp_path, kind, element):
    path = WIDE.gguf().write(tmp_path / "model.gguf", kind)
    nodes = exported(inlay, path, tmp_path / "ir").get_runtime_model().get_ops()
    constants = [node.output(0) for node in nodes if node.rt_info["layerType"].astype(str) == "Const"]
    large = [constant for constant in constants if np.prod(constant.shape) >= 101 * 256]
    assert len(large) >= 8 and {constant.element_type.get_type_name() for constant in large} == {element}
    assert (tmp_path / "ir" / "openvino_model.bin").stat().st_size < 1.6 * path.stat().st_size


def test_quick_export_needs_no_runtime_and_names_what_fails(inlay, small, tmp_path):
    inlay("export", small, tmp_path, env={"INLAY_OPENVINO": tmp_path})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["openvino_model.bin", "openvino_model.xml"]
    assert "cannot write" in inlay.refuses("export", small, tmp_path / "openvino_model.xml")


def test_quick_export_replaces_nothing_and_leaves_no_half(inlay, small, tmp_path):
    for path in tmp_path / "openvino_model.xml", tmp_path / "openvino_model.bin":
        path.write_text("another model")
        assert f"{path} exists" in inlay.refuses("export", small, tmp_path)
        assert path.read_text() == "another model"
        path.unlink()
    (tmp_path / "openvino_model.xml.part").mkdir()
    assert "cannot write" in inlay.refuses("export", small, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["openvino_model.xml.part"]


def log_probabilities(rows):
    rows = rows.astype("f8") - rows.max(-1, keepdims=True)
    return rows - np.log(np.exp(rows).sum(-1, keepdims=True))


def test_real_model_in_the_chat_and_the_server(inlay, real_model, f32_backend, tmp_path):
    folder, path = real_model("HuggingFaceTB/SmolLM2-360M-Instruct"), tmp_path / "model.gguf"
    inlay("convert", folder, path, "--type", "Q8_0")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    conversations = [[{"role": "user", "content": text}] for text in ("Why is the sky blue?", "Name three rivers.")]
    settings = {"temperature": 0, "max_tokens": 24, "logprobs": True, "top_logprobs": 20}
    with Server(inlay, path, "--backend", DYNAMIC) as server, ThreadPoolExecutor() as pool:
        create = server.openai.chat.completions.create
        replies = list(pool.map(lambda one: create(model="model", messages=one, **settings), conversations))
        again = create(model="model", messages=conversations[0], **settings)
    assert again.usage.prompt_tokens_details.cached_tokens > 0
    said = inlay("run", path, "Why is the sky blue?", "--backend", DYNAMIC, "--temperature", 0, "--max-tokens", 24)
    assert said.split()[:6] == again.choices[0].message.content.split()[:6]

    # The server gives the likeliest 20 tokens, and the rest count as one.
    spelling = {tokenizer.decode([token]): token for token in range(len(tokenizer))}
    for messages, reply in zip([*conversations, conversations[0]], [*replies, again], strict=True):
        steps = reply.choices[0].logprobs.content
        prompt = tokenizer.encode(tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))
        tokens = prompt + [spelling[step.token] for step in steps]
        expected = log_probabilities(inlay_logits(inlay, folder, "--backend", f32_backend, tokens=tokens))
        divergences = []
        for step, row in zip(steps, expected[len(prompt) - 1 :], strict=False):
            known = [top for top in step.top_logprobs if top.token in spelling and "\ufffd" not in top.token]
            p, q = np.exp(row[[spelling[top.token] for top in known]]), np.exp([top.logprob for top in known])
            p, q = (np.append(shares, max(1 - shares.sum(), 1e-9)) for shares in (p, q))
            divergences.append(p @ np.log(p / q))
        assert np.mean(divergences) < 0.005

    # The whole vocabulary, and the prompt too.
    expected, found = (
        log_probabilities(inlay_logits(inlay, path, "--backend", one, tokens=tokens)) for one in ("reference", DYNAMIC)
    )
    assert (np.exp(expected) * (expected - found)).sum(-1).mean() < 0.005
