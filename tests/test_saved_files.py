"""Each kind of text that Inlay reads, as editors save it: the clean file's result, or a message with the cause."""

import json
import shutil
from pathlib import Path

import embedders
import pytest
from serving import Server
from sighted import GEMMA3

FORMS = {
    "Notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: text.replace("\n", "\r\n") + "\r\n\r\n",
    "carriage returns": lambda text: text.replace("\n", "\r"),
    "no last line end": lambda text: text.removesuffix("\n"),
}
ENCODINGS = {"utf-16": "is UTF-16", "utf-16-le": "UTF-16", "latin-1": "Latin-1"}
TEXT = "the cat sat\non a caf\u00e9 mat\n"
REPLY = ["--max-tokens", 12, "--seed", 1, "--threads", 1]


def pretty(value):
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


SCHEMA = pretty({"enum": ["caf\u00e9"]})
REQUEST = pretty({"messages": [{"role": "user", "content": TEXT}]})


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    (root / "talker").mkdir()
    GEMMA3.save(root / "talker")
    embedders.add_modules(embedders.save(root / "embedder", "bert"), embedders.pooling("cls_token"))
    return root


def as_argument(data):
    """What "$(cat FILE)" gives."""
    return data.rstrip(b"\n")


# The text, and the command that reads it from FILE, from an ARGUMENT, or else from standard input.
READERS = {
    "piped prompt": (TEXT, ["run", "talker", *REPLY]),
    "prompt": (TEXT, ["run", "talker", "ARGUMENT", *REPLY]),
    "system prompt": (TEXT, ["run", "talker", "hi", "--system", "ARGUMENT", *REPLY]),
    "schema file": (SCHEMA, ["run", "talker", "hi", "--schema", "FILE", *REPLY]),
    "schema": (SCHEMA, ["run", "talker", "hi", "--schema", "ARGUMENT", *REPLY]),
    "JSON option": (SCHEMA, ["run", "talker", "hi", "--chat-template-kwargs", "ARGUMENT", *REPLY]),
    "request": (REQUEST, ["template", "talker", "--file", "FILE"]),
    "texts to embed": (TEXT, ["embed", "embedder", "--file", "FILE", "--threads", 1]),
    "text to score": (TEXT * 4, ["perplexity", "talker", "--file", "FILE", "--threads", 1]),
}


@pytest.mark.parametrize("reader", READERS)
def test_what_commands_read(inlay, models, tmp_path, reader):
    text, command = READERS[reader]

    def run(data):
        (tmp_path / "saved").write_bytes(data)
        given = {"FILE": tmp_path / "saved", "ARGUMENT": as_argument(data)}
        piped = None if given.keys() & set(command) else data
        return inlay.run(*[given.get(word, word) for word in command], input=piped, cwd=models)

    clean = run(text.encode())
    assert clean.returncode == 0 and clean.stdout.strip(), clean.stderr
    for name, form in FORMS.items():
        assert run(form(text).encode()).stdout == clean.stdout, name
    for encoding, cause in ENCODINGS.items():
        if "ARGUMENT" not in command or encoding == "latin-1":  # An argument cannot hold a NUL.
            assert cause in run(text.encode(encoding)).stderr


def test_files_that_were_joined_lose_every_mark(inlay, models):
    prompt = ["run", models / "talker", *REPLY]
    assert inlay(*prompt, input=FORMS["Notepad"](TEXT) * 2 + " \r\n") == inlay(*prompt, input=TEXT * 2)


@pytest.mark.parametrize("command", [["run", "talker", "hi", *REPLY], ["embed", "embedder", "hi", "--threads", 1]])
def test_the_files_of_a_model(inlay, models, tmp_path, command):
    folder = Path(shutil.copytree(models / command[1], tmp_path / command[1]))
    texts = {path: pretty(json.loads(path.read_text())) for path in folder.rglob("*.json")}
    texts |= {path: path.read_text() + "\n" for path in folder.glob("*.jinja")}
    expected = inlay(*command, cwd=tmp_path)
    for name, form in FORMS.items():
        for path, text in texts.items():
            if path.suffix == ".json" or name != "blank lines":  # A template prints its blank lines.
                path.write_bytes(form(text).encode())
        assert inlay(*command, cwd=tmp_path) == expected, name
    for path, text in texts.items():
        if path.name != "preprocessor_config.json":  # It is read for the first image.
            path.write_bytes(text.encode("utf-16"))
            message = inlay.refuses(*command, cwd=tmp_path)
            assert path.name in message and "is UTF-16" in message
            path.write_bytes(text.encode())


SLIPS = {"comma comes before": '{\n"a": 1,\n}', "no comments": "// a\n{}", "Markdown fence": "```json\n{}\n```"}


def test_slips_in_a_schema_are_named(inlay, models, tmp_path):
    for cause, text in SLIPS.items():
        (tmp_path / "schema.json").write_text(text)
        for schema in (tmp_path / "schema.json", text):
            assert cause in inlay.refuses("run", models / "talker", "hi", "--schema", schema, status=2)


def test_bodies(inlay, models):
    path = "/v1/messages/count_tokens"
    with Server(inlay, models / "talker") as server:
        for form in FORMS.values():
            assert server.answer(path, form(REQUEST).encode()) == server.answer(path, REQUEST.encode())
        for encoding, cause in ENCODINGS.items():
            assert cause in server.refusal(path, REQUEST.encode(encoding))
        for cause, text in SLIPS.items():
            assert cause in server.refusal(path, text.encode())
