import hashlib
import json
import os
import pty
import random
import threading
from pathlib import Path

import huggingface_hub
import pytest
from mock_hub import MockHub, blob_name

WEIGHTS = random.Random(0).randbytes(1_500_000)
SIDE_FILES = {"config.json": b"{}", "tokenizer.json": b"[1]", "chat_template.jinja": b"{{ x }}"}
FOLDER = {**SIDE_FILES, "model.safetensors": WEIGHTS}
EXTRAS = {"README.md": b"#", "pytorch_model.bin": b"b", "onnx/config.json": b"o", "consolidated.safetensors": b"c"}
SHARDS = {
    "model.safetensors.index.json": json.dumps({"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}}).encode(),
    "a.safetensors": b"first",
    "b.safetensors": b"second",
}
SPLIT = [f"Q6_K/m-Q6_K-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
VARIANTS = ["m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m.q8_0.gguf", "m-BF16.gguf", "m_f16.gguf", "m-IQ4_XS-imat.gguf"]


def named(*paths):
    return {path: path.encode() for path in paths}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    for variable in ("HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    return tmp_path / "hf/hub"


@pytest.fixture
def hub(cache, monkeypatch):
    hub = MockHub()
    hub.publish("o/folder", {**FOLDER, **EXTRAS})
    hub.publish("o/sharded", {**SIDE_FILES, **SHARDS, "stale.safetensors": b"stale"})
    hub.publish("o/gguf", named("config.json", *VARIANTS, *SPLIT))
    hub.publish("o/one", {"m-Q4_0.gguf": WEIGHTS})
    monkeypatch.setenv("HF_ENDPOINT", hub.url + "/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield hub
    hub.close()


@pytest.fixture
def pull(inlay):
    return lambda name, **options: Path(inlay("pull", name, **options).removesuffix("\n"))


@pytest.fixture
def call(driver):
    return lambda *arguments, **options: driver("hub")(*arguments, **options).removesuffix("\n")


@pytest.fixture
def listed(inlay):
    return lambda: {model["name"]: model for model in json.loads(inlay("list", "--json"))}


@pytest.fixture
def partial(cache):
    return cache / f"models--o--one/blobs/{blob_name('m.gguf', WEIGHTS)}.incomplete"


# Choosing files


def test_a_folder_brings_only_what_is_needed(hub, pull):
    assert contents(pull("o/folder")) == FOLDER
    assert contents(pull("o/sharded")) == {**SIDE_FILES, **SHARDS}


@pytest.mark.parametrize(
    ("offered", "chosen"),
    [(["BF16", "F16", "F32"], "F16"), (["Q8_0", "model-f32"], "model-f32"), (["model"], "model")],
)
def test_a_gguf_model_brings_its_image_encoder(hub, pull, offered, chosen):
    hub.publish("o/sighted", named("m-Q5_0.gguf", *(f"mmproj-{kind}.gguf" for kind in offered)))
    path = pull("o/sighted")
    assert path.name == "m-Q5_0.gguf"
    assert contents(path.parent) == named("m-Q5_0.gguf", f"mmproj-{chosen}.gguf")


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("o/gguf", ["m-Q4_K_M.gguf"]),
        ("hf.co/o/gguf:latest", ["m-Q4_K_M.gguf"]),
        ("https://huggingface.co/o/gguf/", ["m-Q4_K_M.gguf"]),
        ("o/gguf:UD-Q4_K_M", ["m-UD-Q4_K_M.gguf"]),
        ("o/gguf:Q8_0", ["m.q8_0.gguf"]),
        ("o/gguf:F16", ["m_f16.gguf"]),
        ("o/gguf:iq4_xs", ["m-IQ4_XS-imat.gguf"]),
        ("o/gguf:m-BF16.gguf", ["m-BF16.gguf"]),
        ("o/gguf:Q6_K", SPLIT),
    ],
)
def test_a_tag_picks_its_files(hub, pull, call, cache, name, files):
    path = pull(name)
    (snapshot,) = cache.glob("*/snapshots/*")
    assert path == snapshot / files[0]
    assert contents(snapshot) == named(*files)
    assert call("find", name) == str(path)


def test_a_model_both_split_and_whole_is_one_model(hub, pull):
    hub.publish("o/both", named("m-q4_0-00001-of-00002.gguf", "m-q4_0-00002-of-00002.gguf", "m-q4_0.gguf"))
    assert pull("o/both").name == "m-q4_0.gguf"


def test_draft_heads_adapters_and_vocabularies_are_not_models(hub, pull):
    hub.publish("o/x", named("m-Q8_0.gguf", "mtp-m-Q4_K_M.gguf", "m-Q8_0-LoRA.gguf", "m-Q8_0-vocab.gguf"))
    assert pull("o/x").name == "m-Q8_0.gguf"


def test_every_spelling_of_the_next_page(hub, pull):
    hub.write_link = lambda url: [f"<{url}>; rel=next", '<https://example.invalid/?a>; rel="help"']
    assert pull("o/gguf:Q6_K").exists()


def test_an_index_from_notepad(hub, pull, call):
    index = "model.safetensors.index.json"
    hub.publish("o/x", {**SIDE_FILES, **SHARDS, index: b"\xef\xbb\xbf" + SHARDS[index] + b"\r\n"})
    assert str(pull("o/x")) == call("find", "o/x")


def test_odd_characters_in_a_file_name_stay_text(hub, pull):
    name = "a b/%s é?#&.gguf"
    hub.publish("o/odd", named(name))
    assert pull("o/odd").read_bytes() == name.encode()


@pytest.mark.parametrize(
    ("files", "name", "words"),
    [
        (named("m-Q4_0.gguf", "m-Q5_0.gguf"), "o/x:Q4", "has no Q4; it has Q4_0, Q5_0"),
        (named("m-Q4_0.gguf", "m-Q5_0.gguf"), "o/x", "several models; ask for o/x:TAG, with one of Q4_0, Q5_0"),
        (named("a-Q4_0.gguf", "b-Q4_0.gguf"), "o/x:Q4_0", "one of a-Q4_0, b-Q4_0"),
        (named(*SPLIT[:2]), "o/x", f"lacks {SPLIT[2]}"),
        (FOLDER, "o/x:Q4_0", "no GGUF files"),
        (named("config.json", "pytorch_model.bin"), "o/x", "neither GGUF files nor safetensors"),
        ({**SIDE_FILES, "model.safetensors.index.json": b"[]"}, "o/x", "no weight_map"),
        ({}, "o/absent", "o/absent is not on the hub, or is private"),
    ],
)
def test_what_is_not_there_is_named(hub, inlay, listed, files, name, words):
    hub.publish("o/x", files)
    assert words in inlay.refuses("pull", name)
    assert not listed()


@pytest.mark.parametrize("name", ["", "one", "o/", "../o", "o/..", "o/a/b", "o--x/y", "o/x?y", "o/x:", "o/" + "x" * 97])
def test_a_malformed_name_is_not_sent(hub, inlay, name):
    assert "is not a Hugging Face name" in inlay.refuses("pull", name)
    assert not hub.requests


# The cache


def test_what_is_cached_opens_without_the_network(hub, call):
    paths = {name: call("resolve", name) for name in ("o/folder", "o/sharded", "o/gguf:Q6_K")}
    assert all(map(os.path.exists, paths.values()))
    hub.requests.clear()
    assert {name: call("resolve", name) for name in paths} == paths
    assert not hub.requests


def test_a_path_comes_first_but_only_in_resolve(hub, call, tmp_path):
    (tmp_path / "o/folder").mkdir(parents=True)
    assert call("resolve", "o/folder", cwd=tmp_path) == "o/folder"
    for name in ("o/folder", tmp_path):
        assert call("find", name, cwd=tmp_path).startswith("error not found")
    for name in ("models/typo.gguf", "./o/typo", tmp_path / "typo"):
        assert call("resolve", name) == f"error not found: cannot open {name}: No such file or directory"
    assert "no file or folder" in call("resolve", "typo")
    assert "HF_HUB_OFFLINE" in call("resolve", "o/one", env={"HF_HUB_OFFLINE": "1"})
    assert not hub.requests


@pytest.mark.parametrize(
    ("variable", "root"),
    [
        ("HF_HUB_CACHE", ""),
        ("HF_HOME", "hub"),
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HOME", ".cache/huggingface/hub"),
    ],
)
def test_where_the_cache_is(hub, pull, tmp_path, variable, root):
    path = pull("o/one", env={"HF_HOME": None, "XDG_CACHE_HOME": None, variable: tmp_path / "here"})
    assert path.parents[3] == tmp_path / "here" / root


def test_huggingface_hub_finds_what_was_pulled(hub, pull, cache):
    folder, part = pull("o/folder"), pull("o/gguf:Q6_K")
    assert huggingface_hub.snapshot_download("o/folder", cache_dir=cache, local_files_only=True) == str(folder)
    assert huggingface_hub.hf_hub_download("o/gguf", SPLIT[0], cache_dir=cache, local_files_only=True) == str(part)
    report = huggingface_hub.scan_cache_dir(cache)
    assert not report.warnings
    assert report.size_on_disk == sum(map(len, [*FOLDER.values(), *SPLIT]))


def test_what_huggingface_hub_fetched_is_found_once_whole(hub, call, cache):
    def fetch(patterns):
        return huggingface_hub.snapshot_download("o/folder", cache_dir=cache, endpoint=hub.url, allow_patterns=patterns)

    for patterns in (["*.json"], ["model.safetensors"]):
        fetch(patterns)
        assert call("find", "o/folder").startswith("error not found")
    assert fetch(["*.jinja"]) == call("find", "o/folder")


def test_a_repository_without_a_tokenizer_is_whole(hub, pull, call):
    hub.publish("o/bare", named("config.json", "model.safetensors"))
    assert str(pull("o/bare")) == call("find", "o/bare")


@pytest.mark.parametrize("lost", ["b.safetensors", "tokenizer.json"])
def test_a_lost_blob_is_fetched_again(hub, pull, call, lost):
    folder = pull("o/sharded")
    (folder / lost).resolve().unlink()
    assert call("find", "o/sharded").startswith("error not found")
    assert contents(call("resolve", "o/sharded")) == {**SIDE_FILES, **SHARDS}


def test_an_update_fetches_only_what_changed(hub, pull, call):
    old = pull("o/folder")
    hub.publish("o/folder", {**FOLDER, "config.json": b"{ }"})
    assert call("resolve", "o/folder") == str(old)
    new = pull("o/folder")
    assert contents(new) == {**FOLDER, "config.json": b"{ }"}
    assert call("resolve", "o/folder") == str(new)
    assert len(hub.storage_requests()) == 1


def test_a_failed_update_leaves_the_old_model(hub, inlay, pull, call):
    old = pull("o/folder")
    hub.publish("o/folder", {**FOLDER, "model.safetensors": b"new"})
    hub.storage_fault = lambda handler, data: handler.answer(404)
    assert "model.safetensors: the hub answered 404" in inlay.refuses("pull", "o/folder")
    assert call("find", "o/folder") == str(old)


def test_an_earlier_commit_is_found_but_not_another_branch(hub, pull, call, cache):
    old = pull("o/one")
    hub.publish("o/one", {"m-Q4_0.gguf": WEIGHTS, "m-Q8_0.gguf": b"8"})
    pull("o/one:Q8_0")
    assert call("find", "o/one:Q4_0") == str(old)
    (cache / "models--o--one/refs/experiment").write_text(old.parent.name)
    assert call("find", "o/one:Q4_0").startswith("error not found")


# Faults


@pytest.mark.parametrize(
    ("held", "ranges"),
    [
        (WEIGHTS[:1000], ["bytes=1000-"]),
        (WEIGHTS, []),
        (WEIGHTS + b"!", [None]),
        (bytes(1000), ["bytes=1000-", None]),
    ],
    ids=["start", "all", "too much", "damaged"],
)
def test_resuming(hub, pull, partial, held, ranges):
    partial.parent.mkdir(parents=True)
    partial.write_bytes(held)
    assert pull("o/one").read_bytes() == WEIGHTS
    assert [request.headers["Range"] for request in hub.storage_requests()] == ranges
    assert not partial.exists()


def test_a_host_that_ignores_ranges(hub, pull, partial):
    partial.parent.mkdir(parents=True)
    partial.write_bytes(WEIGHTS[:1000])
    hub.storage_fault = lambda handler, data: handler.answer(200, data)
    assert pull("o/one").read_bytes() == WEIGHTS
    assert len(hub.storage_requests()) == 1


def test_a_host_that_sends_less_than_was_asked_for(hub, pull, partial):
    partial.parent.mkdir(parents=True)
    partial.write_bytes(WEIGHTS[:1000])
    hub.storage_fault = lambda handler, data: handler.answer_range(data, most=250_000)
    assert pull("o/one").read_bytes() == WEIGHTS
    assert len(hub.storage_requests()) == 6


def test_a_large_file_is_asked_for_in_pieces(hub, inlay):
    size = 2**30 + 1500
    hub.edit_entry = lambda entry: {**entry, "lfs": {**entry["lfs"], "size": size}}
    hub.storage_fault = lambda handler, data: (
        handler.answer_range(data, most=1000) if len(hub.storage_requests()) < 3 else handler.answer(404)
    )
    inlay.refuses("pull", "o/one")
    ranges = [f"bytes=0-{2**30 - 1}", f"bytes=1000-{2**30 + 999}", f"bytes=2000-{size - 1}"]
    assert [request.headers["Range"] for request in hub.storage_requests()] == ranges


def test_a_download_waits_for_the_rate_limit(hub, pull, call):
    hub.storage_fault = lambda handler, data: handler.answer(429, b"", {"RateLimit": '"resolvers";r=0;t=200'})
    assert call("cancel", "o/one", 10**9).startswith("error cancelled")

    def refuse_once(handler, data):
        hub.storage_fault = None
        handler.answer(429, b"", {"RateLimit": '"resolvers";r=0;t=0'})

    hub.storage_fault = refuse_once
    assert pull("o/one").read_bytes() == WEIGHTS


def test_dropped_connections_go_on_where_they_broke(hub, pull):
    hub.storage_fault = lambda handler, data: handler.answer_range(data, stop_after=250_000)
    assert pull("o/one").read_bytes() == WEIGHTS
    assert len(hub.storage_requests()) == 6


def test_a_killed_download_is_not_a_model_and_resumes(hub, inlay, pull, listed, partial):
    killed = threading.Event()

    def stall(handler, data):
        handler.answer(200, data, stop_after=5000)
        killed.wait(60)

    hub.storage_fault = stall
    with inlay.start("pull", "o/one") as process:
        while process.poll() is None and not (partial.exists() and partial.stat().st_size == 5000):
            killed.wait(0.01)
        process.kill()
    killed.set()
    assert not listed()
    hub.storage_fault = None
    assert pull("o/one").read_bytes() == WEIGHTS
    assert hub.requests[-1].headers["Range"] == "bytes=5000-"


@pytest.mark.parametrize(
    ("status", "change", "words"),
    [
        (200, lambda data: data[:-1] + b"!", "m-Q4_0.gguf arrived damaged"),
        (200, lambda data: data[:10], "sent 10 bytes of m-Q4_0.gguf, which has 1500000"),
        (200, lambda data: data + b"!", "sent more of m-Q4_0.gguf"),
        (403, lambda data: b"No \x1b[2Jentry\n", "answered 403: No ?[2Jentry"),
        (503, lambda data: b"<html>", "answered 503\n"),
    ],
)
def test_a_bad_download_leaves_nothing(hub, inlay, cache, status, change, words):
    hub.storage_fault = lambda handler, data: handler.answer(status, change(data))
    assert words in inlay.refuses("pull", "o/one")
    assert contents(cache / "models--o--one") == {}


def test_a_small_file_is_checked_too(hub, inlay, listed):
    hub.edit_entry = lambda entry: {**entry, "oid": "1" * 40}
    assert "arrived damaged" in inlay.refuses("pull", "o/folder")
    assert not listed()


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ((429, b"", {"Retry-After": 42}), "busy: the hub's rate limit is reached: try again in 42 seconds"),
        ((429, b"", {"RateLimit": '"api";r=0;t=54'}), "busy: the hub's rate limit is reached: try again in 55 seconds"),
        ((429, b"", {"RateLimit": '"api";r=9;t=54'}), "busy: the hub's rate limit is reached: try again in a few"),
        ((429, b"", {"X-Error-Code": "EgressLimitReached"}), "denied: your account has used up"),
        ((404, b"", {"X-Error-Code": "RevisionNotFound"}), "not found: o/one has no main branch"),
        ((200, b"<html>Sign in</html>"), "failed: the hub's answer about o/one is not JSON"),
        ((200, b'{"sha": "../../../escape"}'), "failed: the hub's description of o/one is malformed"),
        ((302, b"", {"Location": "/api/loop"}), "failed: cannot download o/one: Maximum (10) redirects"),
    ],
)
def test_a_bad_answer_from_the_hub(hub, call, cache, answer, expected):
    hub.fault = lambda handler: handler.answer(*answer)
    assert call("resolve", "o/one").startswith(f"error {expected}")
    assert not cache.exists()


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"path": "../../../../escape.gguf"}, "unsafe file name"),
        ({"path": "/escape.gguf"}, "unsafe file name"),
        ({"path": "a\x1b.gguf"}, "unsafe file name: a?.gguf"),
        ({"lfs": {"oid": "../../../../escape", "size": 1}}, "malformed"),
        ({"lfs": {"oid": "0" * 64, "size": -1}}, "malformed"),
        ({"lfs": {"oid": "0" * 64, "size": 10**18}}, "has room for"),
    ],
)
def test_a_bad_listing_writes_nothing(hub, inlay, tmp_path, edit, words):
    hub.edit_entry = lambda entry: {**entry, **edit}
    assert words in inlay.refuses("pull", "o/one")
    assert contents(tmp_path) == {}


def test_a_cache_that_cannot_be_written(hub, inlay, tmp_path):
    (tmp_path / "hf").write_text("")
    assert "Not a directory" in inlay.refuses("pull", "o/one")


# Tokens


@pytest.mark.parametrize("name", ["o/one", "o/folder"])
def test_a_gated_repository(hub, inlay, pull, name):
    hub.token = "hf_secret"
    assert f"{name} is gated" in inlay.refuses("pull", name)
    message = inlay.refuses("pull", name, env={"HF_TOKEN": "hf_wrong"})
    assert "check that your token" in message and "hf_wrong" not in message
    assert pull(name, env={"HF_TOKEN": "hf_secret\n"}).exists()


def test_the_token_goes_to_the_hub_alone(hub, pull, tmp_path):
    hub.token, hub.link_host = "hf_secret", hub.storage_url
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_bytes(b"\xef\xbb\xbfhf_secret\r\n")
    pull("o/folder")
    assert [request.headers["Authorization"] for request in hub.storage_requests()] == [None]


def test_the_variables_that_huggingface_hub_reads(hub, inlay, pull):
    hub.token = "hf_secret"
    assert "TRANSFORMERS_OFFLINE is set" in inlay.refuses("pull", "o/one", env={"TRANSFORMERS_OFFLINE": 1})
    assert "gated" in inlay.refuses("pull", "o/one", env={"HF_TOKEN": hub.token, "HF_HUB_DISABLE_IMPLICIT_TOKEN": 1})
    assert not any(request.headers["Authorization"] for request in hub.requests)
    assert pull("o/one", env={"HUGGING_FACE_HUB_TOKEN": hub.token}).exists()


def test_a_missing_repository_is_not_blamed_on_the_token(hub, call):
    token = {"HF_TOKEN": "hf_secret"}
    hub.fault = lambda handler: handler.answer(401, b"", {"X-Error-Code": "RepoNotFound"})
    assert "is not on the hub" in call("resolve", "o/one", env=token)
    hub.fault = lambda handler: handler.answer(401, b"", {"X-Error-Message": "Invalid credentials"})
    assert "refused your token" in call("resolve", "o/one", env=token)


def test_a_token_cannot_add_a_header(hub, inlay):
    assert "odd characters" in inlay.refuses("pull", "o/one", env={"HF_TOKEN": "a\r\nX-Other: b"})
    assert not hub.requests


# Threads, locks and progress


def test_threads_share_one_download(hub, call):
    paths = call("resolve", *["o/folder"] * 16).splitlines()
    assert paths == paths[:1] * 16
    assert contents(paths[0]) == FOLDER
    assert len(hub.storage_requests()) == 1


def test_cancelling_keeps_the_bytes(hub, call, partial):
    hub.storage_fault = lambda handler, data: handler.answer(200, data, stop_after=5000)
    assert call("cancel", "o/one", 5000).startswith("error cancelled")
    assert partial.read_bytes() == WEIGHTS[:5000]


def test_the_lock_of_huggingface_hub_is_honoured(hub, call, cache):
    answers = []

    def pull_meanwhile(handler, data):
        if handler.command == "GET":
            hub.storage_fault = None
            answers.append(call("cancel", "o/one", 10**9))
        handler.answer(200, data)

    hub.storage_fault = pull_meanwhile
    path = huggingface_hub.hf_hub_download("o/one", "m-Q4_0.gguf", cache_dir=cache, endpoint=hub.url)
    assert answers == ["error cancelled: the download of o/one was cancelled"]
    assert call("cancel", "o/one", 10**9) == path


def test_a_terminal_gets_a_bar_and_a_pipe_nothing(hub, inlay):
    assert inlay.run("pull", "o/folder").stderr == ""
    reader, terminal = pty.openpty()
    inlay("pull", "o/one", stderr=terminal)
    os.write(terminal, b"END")
    shown = ""
    while not shown.endswith("END"):
        shown += os.read(reader, 65536).decode()
    os.close(reader)
    os.close(terminal)
    assert shown.startswith("Downloading o/one") and "% of 1.5 MB" in shown and shown.endswith("\r\x1b[KEND")


# Ollama and the list


def add_to_ollama(tmp_path, name, kinds=("model", "template")):
    layers = []
    for kind in kinds:
        data = f"{name} {kind}".encode()
        digest = hashlib.sha256(data).hexdigest()
        (tmp_path / "ollama/blobs").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"ollama/blobs/sha256-{digest}").write_bytes(data)
        layers += [
            {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}
        ]
    manifest = tmp_path / "ollama/manifests" / name
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text(json.dumps({"schemaVersion": 2, "layers": layers}))
    return manifest


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("tiny", "registry.ollama.ai/library/tiny/latest"),
        ("Tiny:1B", "registry.ollama.ai/library/tiny/1b"),
        ("o/one", "registry.ollama.ai/o/one/latest"),
        ("hf.co/o/gguf:Q8_0", "hf.co/o/gguf/Q8_0"),
    ],
)
def test_ollama_names(hub, call, tmp_path, name, stored):
    for other in ("registry.ollama.ai/library/tiny/0b", stored):
        add_to_ollama(tmp_path, other)
    before = contents(tmp_path)
    assert Path(call("resolve", name)).read_text() == f"{stored} model"
    assert contents(tmp_path) == before and not hub.requests


def test_a_manifest_that_was_edited(cache, call, tmp_path):
    manifest = add_to_ollama(tmp_path, "registry.ollama.ai/library/tiny/latest")
    text, expected = manifest.read_text(), call("find", "tiny")
    manifest.write_bytes(b"\xef\xbb\xbf" + text.replace(", ", ",\r\n").encode())
    assert call("find", "tiny") == expected
    manifest.write_text(text, "utf-16")
    assert "is UTF-16" in call("find", "tiny")


def test_unusable_ollama_models_are_refused_and_not_listed(cache, call, listed, tmp_path):
    def add(name, *kinds):
        return add_to_ollama(tmp_path, f"registry.ollama.ai/library/{name}/latest", kinds)

    add("cut", "model")
    next(tmp_path.glob("ollama/blobs/*")).write_text("x")
    add("tuned", "model", "adapter")
    add("cloud", "template")
    add("damaged", "model").write_text("{")
    escaping = add("escaping", "model")
    escaping.write_text(escaping.read_text().replace("sha256:", "sha256:/../"))
    causes = {
        "cut": "incomplete",
        "tuned": "adapter",
        "cloud": "0 model",
        "damaged": "unreadable",
        "escaping": "digest",
    }
    for name, cause in causes.items():
        assert cause in call("resolve", name)
    assert not listed()


def test_list(hub, inlay, pull, call, listed, tmp_path):
    assert "No models yet" in inlay.run("list").stderr
    for name in ("o/gguf:Q6_K", "o/gguf:Q8_0", "o/folder"):
        pull(name)
    add_to_ollama(tmp_path, "registry.ollama.ai/library/tiny/1b")
    models = listed()
    assert list(models) == ["o/folder", "o/gguf:Q6_K", "o/gguf:q8_0", "tiny:1b"]
    assert models["o/gguf:Q6_K"]["bytes"] == sum(map(len, SPLIT))
    assert all(call("find", name) == model["path"] for name, model in models.items())
    rows = [line.split() for line in inlay("list").splitlines()]
    assert rows[1][:3] == ["o/folder", "1.5", "MB"] and rows[4][-1] == "ollama"


def test_the_real_hub(smollm2, cache, pull, call):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert call("find", name, env={"HF_HUB_CACHE": smollm2.parents[2]}) == str(smollm2)
    # With all but the end of the weights at hand, the test stays quick and also resumes against the real host.
    weights = (smollm2 / "model.safetensors").read_bytes()
    start = cache / smollm2.parents[1].name / f"blobs/{hashlib.sha256(weights).hexdigest()}.incomplete"
    start.parent.mkdir(parents=True)
    start.write_bytes(weights[:-100_000])
    folder = pull(name)
    assert folder.relative_to(cache) == smollm2.relative_to(smollm2.parents[2])
    assert {"config.json", "tokenizer.json", "model.safetensors"} <= set(os.listdir(folder))
    for file in folder.iterdir():
        assert os.readlink(file) == os.readlink(smollm2 / file.name)
        assert hashlib.sha1(file.read_bytes()).digest() == hashlib.sha1((smollm2 / file.name).read_bytes()).digest()
    (folder / "model.safetensors").resolve().unlink()
