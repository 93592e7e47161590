"""The Python package's models, against the command line, tokenizers and sentence-transformers."""

import math
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import embedders
import numpy as np
import pydantic
import pytest
import tiny
import torch
import transformers
from conftest import BUILD
from dialects import TOOLS
from inlay import Error, Model, ToolCall
from mock_hub import MockHub
from sentence_transformers import CrossEncoder, SentenceTransformer
from serving import HELLO, PATIENCE, act, build_actor, until

SEEDED = {"seed": 5, "temperature": 1, "max_tokens": 12}
ENDLESS = {"ignore_eos": True, "seed": 1}
TEXTS = ["a cat sat", "the dog", "a cat sat on the mat with the dog"]


@pytest.fixture(scope="module")
def model(talker):
    return Model(talker.folder, threads=1)


@pytest.fixture(scope="module")
def actor(talker, tmp_path_factory):
    return Model(build_actor(talker, tmp_path_factory.mktemp("actor")), threads=1)


def python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(BUILD / "python")}, text=True, **options)


def test_a_reply_is_the_command_lines(model, inlay, talker):
    options = ["--seed", 5, "--temperature", 1, "--max-tokens", 12]
    reply = model.chat("Hello", **SEEDED)
    assert f"{reply}\n" == inlay("run", talker.folder, "Hello", *options)
    assert (reply.finish_reason, reply.summary["completion_tokens"]) == ("length", 12)
    assert reply == model.chat(HELLO, **SEEDED) == pickle.loads(pickle.dumps(reply))
    prompt = model.render("Hello")
    assert reply.text == model.generate(prompt, **SEEDED).text
    assert reply.text == model.generate(np.array(model.tokenize(prompt)), **SEEDED).text


def test_a_stream_adds_up_to_the_reply(model):
    whole = model.chat("Hello", n=2, logprobs=True, **SEEDED)
    stream = model.chat("Hello", n=2, logprobs=True, stream=True, **SEEDED)
    pieces = list(stream)
    assert len(pieces) > 5 and "".join(pieces) == whole.text and stream.reply() == whole
    assert whole.choices[1].text == model.chat("Hello", **SEEDED | {"seed": 6}).text
    assert len(whole.logprobs) == 12


def test_tools_and_reasoning(actor):
    script = act("think", "thought", "say", "call", "called", "call again")
    stream = actor.chat("Hello", tools=TOOLS, stream=True, **script)
    assert {event.kind for event in stream.events()} == {
        "reasoning",
        "content",
        "tool_call",
        "arguments",
        "finish",
        "end",
    }
    reply = stream.reply()
    assert (reply.reasoning, reply.text, reply.finish_reason) == ("It may rain.", "Looking.", "tool_calls")
    first, second = reply.tool_calls
    assert first == ToolCall(first.id, "weather", {"city": "  San José\n"})
    assert second == ToolCall(second.id, "clock", {"zone": 9})
    history = [*HELLO, reply.message, {"role": "tool", "tool_call_id": first.id, "content": "Wet"}]
    assert '{"name": "clock", "arguments": {"zone": 9}}' in actor.render(history, tools=TOOLS)


class Pet(pydantic.BaseModel):
    kind: Literal["cat", "dog"]
    legs: int = pydantic.Field(ge=2, le=4)


class Home(pydantic.BaseModel):
    pets: list[Pet] = pydantic.Field(min_length=1, max_length=2)


def test_schemas(model):
    home = model.chat("Hello", schema=Home, seed=1).parsed
    assert isinstance(home, Home)
    assert model.chat("Hello", schema=Home.model_json_schema(), seed=1).parsed == home.model_dump()
    with pytest.raises(Error, match="length"):
        _ = model.chat("Hello", schema={"type": "integer", "minimum": 10**9}, max_tokens=1).parsed


def test_a_batch_gives_each_prompts_own_reply(model):
    prompts, settings = [f"Count to {i}" for i in range(400)], SEEDED | {"max_tokens": 2}
    replies = model.generate_batch(iter(prompts), **settings)
    assert [reply.summary["prompt_tokens"] for reply in replies] == [len(model.tokenize(text)) for text in prompts]
    assert replies[::57] == [model.generate(prompt, **settings) for prompt in prompts[::57]]
    assert model.chat_batch(["Hi", HELLO], **SEEDED) == [model.chat(text, **SEEDED) for text in ("Hi", "Hello")]
    assert model.chat_batch([]) == []


def test_tokens_and_logits_are_the_command_lines(model, inlay, talker):
    text = "Zoë\0 <|im_end|> 雪 " + "one two three " * 60
    tokens = model.tokenize(text)
    assert tokens == talker.tokenizer.encode(text).ids
    assert model.detokenize(np.array(tokens)) == text and model.tokenize("") == []
    assert len(model.tokenize(text, parse_special_tokens=False)) > len(tokens)
    expected = tiny.inlay_logits(inlay, talker.folder, tokens=tokens)
    logits = model.logits(text)
    np.testing.assert_array_equal(logits, expected)
    for last in 0, 1, 100:
        np.testing.assert_array_equal(model.logits(tokens, last=last), logits[len(tokens) - last :])


def test_a_scored_prompt_has_its_logits_probabilities_whatever_is_cached(model):
    tokens = np.random.default_rng(0).integers(3, 49152, 200)
    expected = torch.tensor(model.logits(tokens)).double().log_softmax(1).numpy()
    settings = {"logprobs": True, "top_logprobs": 1, "prompt_logprobs": True, "max_tokens": 1, "logit_bias": {2: 100}}
    model.generate(tokens, max_tokens=1)
    for reply in model.generate_batch([tokens, tokens[:70], tokens[:1], tokens], n=2, **settings):
        count = reply.summary["prompt_tokens"]
        assert reply.choices[1].logprobs == reply.logprobs
        first, *others = reply.logprobs
        assert (first["id"], first["logprob"], first["top_logprobs"]) == (tokens[0], None, None)
        assert [entry["id"] for entry in others] == [*tokens[1:count], 2]
        for row, entry in zip(expected, others, strict=False):
            assert math.isclose(entry["logprob"], row[entry["id"]], abs_tol=1e-5)
            assert entry["top_logprobs"][0]["id"] == row.argmax()


def test_embed_and_rerank(tmp_path):
    folder = embedders.add_modules(embedders.save(tmp_path / "embeds", "bert"), embedders.pooling("mean_tokens"))
    model, expected = Model(folder), SentenceTransformer(str(folder), device="cpu").encode(TEXTS)
    np.testing.assert_allclose(model.embed(TEXTS * 100), np.tile(expected, (100, 1)), atol=0.01)
    assert model.embed(TEXTS[0], dimensions=8).shape == (8,)
    with pytest.raises(Error, match="is an embedder"):
        model.chat("Hello")
    folder = embedders.save(tmp_path / "ranks", "bert", transformers.AutoModelForSequenceClassification, num_labels=1)
    expected = CrossEncoder(str(folder), device="cpu").predict([("a cat", text) for text in TEXTS])
    np.testing.assert_allclose(Model(folder).rerank("a cat", TEXTS), expected, atol=0.002)


def test_convert_and_perplexity(model, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as raised:
        model.convert(tmp_path / "small.gguf", "Q8_0", progress=interrupt)
    assert raised.traceback and not list(tmp_path.iterdir())
    (file,) = model.convert(tmp_path / "small.gguf", "Q8_0")["files"]
    text = "The cat sat on the mat. " * 12
    scores = Model(file["path"]).perplexity(text, model, passage=32)
    assert 0 <= scores["kl_divergence"]["mean"] < 1e-4
    assert scores["reference_perplexity"] == model.perplexity(text, passage=32)["perplexity"] != scores["perplexity"]


def test_a_name_is_downloaded_and_then_found(talker, model, tmp_path, monkeypatch):
    hub = MockHub()
    hub.publish("some/talker", {path.name: path.read_bytes() for path in talker.folder.iterdir()})
    for name, value in {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": 0, "HF_TOKEN": "a"}.items():
        monkeypatch.setenv(name, str(value))
    downloaded = Model("some/talker")
    with pytest.raises(Error, match="some/other"):
        Model("some/other")
    hub.close()
    assert downloaded.path.startswith(str(tmp_path))
    assert Model(talker.folder, draft="some/talker").chat("Hello", **SEEDED) == model.chat("Hello", **SEEDED)


def test_errors(model, inlay, talker):
    with pytest.raises(Error) as raised:
        Model("-missing.gguf")
    assert f"inlay: {raised.value}\n" == inlay.refuses("locate", "--", "-missing.gguf")
    for kind, cause, attempt in [
        (Error, '"thread"', lambda: Model(talker.folder, thread=1)),
        (Error, '"temprature"', lambda: model.chat("Hello", temprature=0)),
        (Error, "temperature", lambda: model.chat("Hello", temperature=math.nan)),
        (Error, "prompt_logprobs", lambda: model.chat("Hello", logprobs=True, prompt_logprobs=True)),
        (Error, "the context holds 8192", lambda: model.generate([1] * 9000)),
        (Error, "the context holds 8192", lambda: model.logits([1] * 9000)),
        (Error, "vocabulary", lambda: model.logits([49152])),
        (Error, "the prompt is empty", lambda: model.generate_batch(["a", ""], **ENDLESS)),
        (Error, "text generator", lambda: model.embed(TEXTS)),
        (OverflowError, "maximum", lambda: model.logits(np.array([2**32 + 5]))),
        (TypeError, "one text", lambda: model.generate_batch("Hello")),
        (TypeError, "set", lambda: model.chat("Hello", stop={"a"})),
    ]:
        with pytest.raises(kind, match=re.escape(cause)):
            attempt()


def test_a_stream_outlives_its_model_and_can_be_cancelled(talker):
    with Model(talker.folder, threads=1) as model:
        stream = model.chat("Hello", stream=True, **ENDLESS)
    with pytest.raises(Error, match="closed"):
        model.tokenize("a")
    with stream:
        first = next(stream)
    assert stream.reply().finish_reason == "cancelled" and stream.reply().text.startswith(first)


def test_dropping_a_model_ends_its_threads(talker):
    before = set(os.listdir("/proc/self/task"))
    model = Model(talker.folder, threads=2)
    next(model.chat("Hello", stream=True, **ENDLESS))
    started = set(os.listdir("/proc/self/task")) - before
    del model
    until(lambda: not started & set(os.listdir("/proc/self/task")))
    assert started


def test_threads_share_a_model_beside_pytorch(model, talker):
    def work(model, seed):
        assert torch.ones(64, 64).matmul(torch.ones(64, 64)).sum() == 64**3
        return model.chat("Hello", **SEEDED | {"seed": seed}), model.logits([seed, 7]).tobytes()

    fresh = Model(talker.folder, threads=2)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, [fresh] * 16, range(16))) == [work(model, seed) for seed in range(16)]
    assert torch.tensor(1e-40).mul(1).item() > 0, "the thread's float mode was not restored"


def test_other_threads_run_during_a_call(model):
    """With this interval, a thread is never made to give up the GIL."""
    go, ran, interval = threading.Event(), [], sys.getswitchinterval()
    threading.Thread(target=lambda: go.wait() and ran.append(True)).start()
    sys.setswitchinterval(1000)
    try:
        go.set()
        assert any(model.tokenize("Hello there. " * 2000) and ran for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_in_the_middle_of_a_reply(model):
    def child():
        with pytest.raises(Error, match="process"):
            next(running)
        sender.send(model.chat("Hello", **SEEDED))

    receiver, sender = multiprocessing.Pipe(False)
    with model.chat("Hello", stream=True, **ENDLESS) as running:
        next(running)
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        sender.close()
        assert receiver.poll(PATIENCE) and receiver.recv() == model.chat("Hello", **SEEDED)
        assert next(running)
    assert pickle.loads(pickle.dumps(model)).chat("Hello", **SEEDED) == model.chat("Hello", **SEEDED)


INTERRUPTED = """
import signal, sys, inlay
assert not {"numpy", "subprocess"} & set(sys.modules)
signal.signal(signal.SIGINT, signal.default_int_handler)
model = inlay.Model(sys.argv[1], threads=1)
model.logits([1]), model.chat("Hello", max_tokens=1)
for call in lambda: model.chat("Hello", ignore_eos=True), lambda: model.logits([1] * 250_000, last=1):
    try:
        print("calling", flush=True)
        call()
    except KeyboardInterrupt:
        print(model.chat("Hello", max_tokens=1).finish_reason, flush=True)
left_running = model.chat("Hello", ignore_eos=True, stream=True)
"""


# Each call that reads the weights first waits in C, where no signal ends it, for a lock that the caller holds.
INTERRUPTED_LOADING = """
import ctypes, os, signal, sys, threading, inlay
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(int(sys.argv[2]))
libc = ctypes.CDLL(None)
for name, call in {
    "scheduler_open": lambda: model.chat("Hello"),
    "session_open": lambda: model.logits([1]),
    "embed_open": lambda: model.embed("Hello"),
    "model_open": lambda: inlay.Model(sys.argv[1], preload=True),
}.items():
    model, real, lock = inlay.Model(sys.argv[1], threads=1), getattr(inlay.library, name), (ctypes.c_int64 * 8)()
    def slow(*arguments, real=real, lock=lock):
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        libc.pthread_mutex_lock(lock)
        return real(*arguments)
    libc.pthread_mutex_lock(lock)
    setattr(inlay.library, name, slow)
    try:
        call()
    except KeyboardInterrupt:
        setattr(inlay.library, name, real)
        libc.pthread_mutex_unlock(lock)
        print(model.chat("Hello", max_tokens=1).finish_reason)
"""


def test_ctrl_c_does_not_wait_for_the_weights(talker):
    with python(INTERRUPTED_LOADING, talker.folder, int(PATIENCE), stdout=subprocess.PIPE) as run:
        assert (run.stdout.read(), run.wait()) == ("length\n" * 4, 0)


def test_ctrl_c_ends_a_call_and_leaves_the_model_usable(actor):
    with python(INTERRUPTED, actor.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            for _ in range(2):
                assert process.stdout.readline() == "calling\n"
                time.sleep(0.2)
                process.send_signal(signal.SIGINT)
                assert process.stdout.readline() == "length\n"
            assert (process.stdout.read(), process.wait()) == ("", 0)
        finally:
            process.kill()
