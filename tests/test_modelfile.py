"""A model from Ollama's store answers as its Modelfile says, as if each request had spelled that out."""

import hashlib
import json

import pytest
from serving import HELLO, Server

SYSTEM = {"role": "system", "content": "Talk like a pirate \U0001f99c.\n"}
EXAMPLES = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Me."}]
PARAMETERS = {"seed": 3, "temperature": 1.5, "top_k": 5, "repeat_penalty": 1.5, "num_predict": 9, "num_ctx": 4}
SETTINGS = {"seed": 3, "temperature": 1.5, "top_k": 5, "repetition_penalty": 1.5, "max_tokens": 9}
MODELFILES = {
    "plain": {},
    "pirate": {"system": SYSTEM["content"], "params": json.dumps(PARAMETERS), "messages": json.dumps(EXAMPLES)},
    "terse": {"params": json.dumps({"stop": ["<|im_start|>"]})},
    "broken": {"params": '{"top_p": 2}'},
    "cut": {"params": "{"},
}


@pytest.fixture(scope="module")
def store(inlay, talker, tmp_path_factory):
    root = tmp_path_factory.mktemp("ollama")
    (root / "blobs").mkdir()
    inlay("convert", talker.folder, root / "model.gguf", "--type", "F16")

    def layer(kind, data):
        digest = hashlib.sha256(data).hexdigest()
        (root / f"blobs/sha256-{digest}").write_bytes(data)
        return {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    weights = layer("model", (root / "model.gguf").read_bytes())
    for name, lines in MODELFILES.items():
        manifest = root / f"manifests/registry.ollama.ai/library/{name}/latest"
        manifest.parent.mkdir(parents=True)
        manifest.write_text(json.dumps({"layers": [weights, *(layer(k, text.encode()) for k, text in lines.items())]}))
    return {"OLLAMA_MODELS": root}


@pytest.fixture(scope="module")
def server(inlay, store):
    with Server(inlay, env=store) as made:
        yield made


def reply(server, model, messages, **settings):
    answer = server.answer("/v1/chat/completions", {"model": model, "messages": messages} | settings)
    return answer["choices"][0]["message"]["content"], answer["usage"]["prompt_tokens"]


def test_every_dialect_and_the_command_line(inlay, store, server):
    text, count = reply(server, "plain", [SYSTEM, *EXAMPLES, *HELLO], **SETTINGS)
    assert reply(server, "pirate", HELLO) == (text, count)
    assert server.ollama.chat("pirate:latest", HELLO).message.content == text
    assert server.ollama.generate("pirate", "Hello").response == text
    assert server.openai.responses.create(model="pirate", input="Hello").output_text == text
    assert server.anthropic.messages.create(model="pirate", messages=HELLO, max_tokens=9).content[0].text == text
    assert server.anthropic.messages.count_tokens(model="pirate", messages=HELLO).input_tokens == count
    assert inlay("run", "pirate", "Hello", "--threads", 1, env=store).strip() == text.strip()
    shown = server.answer("/api/show", {"model": "pirate"})
    assert shown["system"] == SYSTEM["content"] and "temperature 1.5" in shown["parameters"]
    assert "system" not in server.answer("/api/show", {"model": "plain"})


def test_the_request_has_the_last_word(inlay, store, server):
    own = {"role": "system", "content": "Be brief."}
    expected = reply(server, "plain", [own, *EXAMPLES, *HELLO], **SETTINGS | {"seed": 4})
    assert reply(server, "pirate", [own, *HELLO], seed=4) == expected
    printed = inlay("run", "pirate", "Hello", "--system", own["content"], "--seed", 4, "--threads", 1, env=store)
    assert printed.strip() == expected[0].strip()
    options = {"num_predict": -1, "num_ctx": 30, "ignore_eos": True}
    raw = server.ollama.generate("pirate", "Hello", raw=True, options=options)
    assert (raw.prompt_eval_count, raw.eval_count) == (1, 29)


def test_a_modelfiles_stop_ends_the_turn(server, talker):
    script = talker.script("one", "<|im_start|>", "two")
    answer = server.answer("/v1/messages", {"model": "terse", "messages": HELLO} | script)
    assert (answer["content"][0]["text"], answer["stop_reason"], answer["stop_sequence"]) == ("one", "end_turn", None)


def test_what_is_wrong_with_a_modelfile_is_named(inlay, store, server):
    assert 'Modelfile: "top_p"' in inlay.refuses("run", "broken", "Hello", env=store)
    assert "JSON" in server.refusal("/api/chat", {"model": "cut", "messages": HELLO}, 500)
