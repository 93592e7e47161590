"""Each allocation, read and write fails in turn. That gives the clean result or an error that names the cause."""

import http.client
import json
import os
import re
import signal

import embedders
import pytest
import test_rwkv
import tokenizer_samples as samples
import transformers
from architectures import CASES
from failing import CAUSES, EXHAUSTIVE, PATIENCE, Supervised, difference, leak, unnamed_cause
from mock_hub import MockHub
from pictures import encoded, image_part, picture
from serving import PHRASES, TEMPLATE, Server
from sighted import SIGHTED
from templating import says, write_model
from test_hub import add_to_ollama
from test_tool_replies import SCHEMAS, STRICT
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from tool_formats import FORMATS, ROUND_TRIPS, TOOLS, assistant, tool, write_chat_model

OPTIONS = {"threads": 1, "memory": 1 << 30}
TEXT = "Ab abé <s>a  b, 12 ﬁ\n字 " * 3
LONG = 'A sentence that is longer than what a buffer first holds, with "quotes" and 🙂, twice: ' * 2
HELLO = [says("system", LONG), says("user", "Hi")]
HISTORY = [*HELLO, assistant(ROUND_TRIPS[4][:1], reasoning_content="Hm."), says("tool", "7", tool_call_id="call_0")]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = tool("weather", parameters=CITY)
SHORT = {"messages": HELLO[1:], "max_tokens": 6, "seed": 1}


def words(*steps):
    return [json.dumps(word) if isinstance(word, dict) else word for word in steps]


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


class Actor:
    """A model with a token for each of the phrases that serving.py has."""

    def __init__(self, folder, template=TEMPLATE, control=("<|im_start|>", "<|im_end|>"), phrases=PHRASES):
        self.folder, self.phrases = folder, phrases
        self.tokenizer = write_chat_model(folder, template, control, phrases.values())
        (folder / "generation_config.json").write_text('{"top_k": 20, "suppress_tokens": [5]}')

    def says(self, *names):
        tokens = [self.tokenizer.token_to_id(self.phrases.get(name, name)) for name in (*names, "</s>")]
        biases = {str(token): 100 - 0.2 * i for i, token in enumerate(tokens)}
        return {"logit_bias": biases, "presence_penalty": 2, "temperature": 0, "seed": 1}


@pytest.fixture(scope="module")
def actor(tmp_path_factory):
    return Actor(tmp_path_factory.mktemp("models") / "actor")


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    folder = embedders.save(tmp_path_factory.mktemp("models") / "embedder", "bert", num_hidden_layers=1)
    dense = {"in_features": 48, "out_features": 32, "bias": True, "activation_function": "torch.nn.Tanh"}
    embedders.write_json(folder / "config_sentence_transformers.json", {"prompts": {"query": "a: "}})
    embedders.write_json(folder / "sentence_bert_config.json", {"max_seq_length": 20})
    return embedders.add_modules(folder, embedders.pooling("mean_tokens"), ("Dense", dense), ("Normalize", None))


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    folder, kind = tmp_path_factory.mktemp("models") / "reranker", transformers.AutoModelForSequenceClassification
    return embedders.save(folder, "bert", kind, num_labels=1, num_hidden_layers=1)


# The library


@pytest.fixture
def sweep(driver, out):
    """The scenario tries again what fails, so it must end with the clean run's results."""

    def judge(clean, run):
        if run.status:
            return f"does not recover from {run.errors.splitlines()[-1:]}"
        return difference(clean, run) or unnamed_cause(run.errors.splitlines()) or leak(clean, run)

    def run(*steps):
        with Supervised(driver("scenario"), *words(*steps), folder=out) as scenario:
            clean = scenario.sweep(judge)
        assert not clean.errors
        assert "tensors" in steps or not any(clean.held[kind] for kind in ("blocks", "threads", "descriptors"))
        return clean.output.decode(errors="replace")

    return run


def loaded(path, **options):
    return "open", path, OPTIONS | {"preload": True} | options, "begin"


FAMILIES = ["qwen3-moe", "mamba2", "gemma3"]
FAMILIES += [
    "gpt2",
    "gpt-oss",
    "deepseek-v3",
    "gemma4-experts",
    "qwen35",
    "nemotron-h",
    "lfm2",
    "phi4-mini",
] * EXHAUSTIVE


@pytest.mark.parametrize("name", FAMILIES)
def test_architectures(sweep, tmp_path, name):
    for path in CASES[name].save(tmp_path / "model"), CASES[name].gguf().write(tmp_path / "model.gguf"):
        sweep("begin", "open", path, OPTIONS, "step")


def test_ways_to_load(sweep, inlay, tmp_path):
    case = CASES["llama"]
    shards = case.save(tmp_path / "shards", max_shard_size="200KB")
    sweep("begin", "open", shards, OPTIONS | {"threads": 3, "quantize": "Q4_0", "cache": "q8"}, "describe", "step")
    case.gguf().write(tmp_path / "split.gguf", "Q8_0", split_max_tensors=12)
    split = min(tmp_path.glob("split-*"))
    least = json.loads(inlay("inspect", split, "--json"))["least_memory"]
    sweep("begin", "open", split, OPTIONS | {"memory": least}, "graph", "step")
    sweep("begin", "open", split, OPTIONS | {"backend": "reference"}, "step")


def test_tokenizers(sweep, tmp_path):
    pieces = ["<unk>", "<s>", "</s>", "▁", "a", "b", "ab", "▁ab"]
    ids, merges = {piece: i for i, piece in enumerate(pieces)}, [("a", "b"), ("▁", "ab")]
    bpe = Tokenizer(models.BPE(ids | {"<0x0A>": len(ids)}, merges, unk_token="<unk>", byte_fallback=True))
    bpe.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    bpe.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    bpe.post_processor = samples.BOS_FIRST
    unigram = Tokenizer(models.Unigram([(piece, -1.0 - i) for i, piece in enumerate(pieces)], 0))
    steps = [normalizers.NFKC(), normalizers.Lowercase(), normalizers.Strip(), normalizers.Replace(Regex(" +"), " ")]
    unigram.normalizer, unigram.decoder = normalizers.Sequence(steps), decoders.Metaspace()
    unigram.pre_tokenizer = pre_tokenizers.Sequence([*samples.cuts(samples.LLAMA3), pre_tokenizers.Metaspace()])
    paths = []
    for name, tokenizer in {"bpe": bpe, "unigram": unigram}.items():
        tokenizer.add_special_tokens(pieces[:3])
        paths.append(write_model(tmp_path / name))
        tokenizer.save(str(tmp_path / name / "tokenizer.json"))
    paths.append(write_model(tmp_path / "world"))
    (paths[-1] / "tokenizer.json").unlink()
    (paths[-1] / "tokenizer_config.json").unlink()
    lines = [f"{i} {word!r} {len(word)}\n" for i, word in enumerate(test_rwkv.WORDS, 1)]
    (paths[-1] / "rwkv_vocab_v20230424.txt").write_text("".join(lines))
    own = {"tokens": pieces, "token_type": [2, 3, 3] + [1] * 5, "scores": [-1.0] * 8, "bos_token_id": 1}
    letters = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ab"]
    fields = [own | {"model": "llama"}, own | {"model": "t5"}]
    fields.append({"model": "gpt2", "pre": "qwen2", "tokens": letters, "merges": ["a b"]})
    fields.append({"model": "rwkv", "tokens": [repr(word)[2:-1] for word in test_rwkv.WORDS]})
    paths += [samples.write_gguf(tmp_path / f"{own['model']}.gguf", own) for own in fields]
    for path in paths:
        sweep("begin", "open", path, {"text_only": True}, "tokenize", TEXT)


JINJA = """
{%- set ns = namespace(seen=[]) %}{% macro show(x, end='.') %}{{ x|string|trim|upper ~ end }}{% endmacro %}
{%- for m in messages if m.content %}{% set ns.seen = ns.seen + [m.role[::-1]] %}
{%- set text %}{{ m.content.split(' ')[:3]|map('title')|join('-')|replace('A', 'b')|indent(2) }}{% endset %}
{{- show(text) }}{{ '%s %d'|format(m.role, loop.index) }}{{ '{} {}'.format(1.5, m.content.strip().lower()) }}
{%- endfor %}{{ ns.seen|unique|sort|list }}{{ messages|selectattr('role', 'eq', 'user')|list|tojson(indent=2) }}
{{- dict(a=range(3)|list, b=(1, 2) * 2)|dictsort }}{{ {'a': 1}.items()|list|length }}"""


def test_templates(sweep, actor, tmp_path):
    sweep("begin", "open", actor.folder, OPTIONS, "capabilities")
    sweep(*loaded(actor.folder), "render", {"messages": HISTORY, "tools": TOOLS})
    folder = Actor(tmp_path / "jinja").folder
    (folder / "chat_template.jinja").write_text(JINJA)
    sweep("open", folder, OPTIONS, "tokenize", "a", "begin", "render", {"messages": HISTORY, "tools": TOOLS[1:]})


def test_sampling(sweep, actor):
    settings = {"n": 2, "top_p": 0.9, "min_p": 0.01, "repetition_penalty": 1.2, "stop": ["zz", "y"], "logprobs": True}
    first = SHORT | settings | {"top_logprobs": 2, "frequency_penalty": 0.5, "logit_bias": {"9": 1}}
    raw = {"prompt": "ab ab", "max_tokens": 2, "logprobs": True, "prompt_logprobs": True}
    sweep(*loaded(actor.folder), "reply", first, "reply", SHORT | {"messages": HELLO}, "reply", raw | {"seed": 1})


RICH = {
    "$defs": {"leaf": {"anyOf": [{"const": {"a": [1, "b"]}}, {"type": "string", "format": "date"}]}},
    "type": "object",
    "properties": {
        "a": {"type": "array", "prefixItems": [{"$ref": "#/$defs/leaf"}], "items": {"enum": [1, None]}, "maxItems": 2},
        "b": {"allOf": [{"type": "number", "minimum": 0.5}, {"maximum": 3}]},
        "c": {"oneOf": [{"type": "null"}, {"type": "integer", "multipleOf": 5, "minimum": 0, "maximum": 20}]},
        "d": {"type": "string", "pattern": "^(a|[b-d]+)\\d$", "maxLength": 4},
    },
    "required": ["a", "d"],
    "additionalProperties": False,
}


@pytest.mark.parametrize("schema", [RICH, SCHEMAS["plot"], None], ids=["rich", "plot", "any"])
def test_schemas(sweep, actor, schema):
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    request = SHORT | {"max_tokens": 16, "response_format": wanted if schema else {"type": "json_object"}}
    assert "{" in sweep(*loaded(actor.folder), "reply", request)


def test_thinking_and_calling(sweep, actor):
    request = {"messages": HELLO[1:], "tools": [WEATHER]}
    script = actor.says("think", "thought", "say", "call", "called")
    assert "José" in sweep(*loaded(actor.folder), "reply", request | script)


REFERRING = tool("write", {"count": {"$ref": "#/properties/size"}, "size": {"type": "integer"}})
CALLS = {
    "qwen-xml": "\n<function=write>\n<parameter=count>\n7\n</parameter>\n<parameter=b>\n[1]\n</parameter>\n</function>",
    "gemma4": "call:write{count:7,options:{deep:[true]}}",
}


@pytest.mark.parametrize("name", FORMATS if EXHAUSTIVE else CALLS)
def test_formats_of_calls(sweep, tmp_path, name):
    form, phrases = FORMATS[name], {"call": CALLS[name]} if name in CALLS else {}
    model = Actor(tmp_path / "model", form.template, form.control.split(), phrases)
    forced = SHORT | {"tools": STRICT[1:], "tool_choice": "required", "max_tokens": 30, "think": False}
    steps = ["reply", forced]
    if phrases:
        opening, closing = form.control.split()[:2]
        steps += [
            "reply",
            {"messages": HELLO[1:], "tools": [REFERRING], "think": False} | model.says(opening, "call", closing),
        ]
    output = sweep(*loaded(model.folder), *steps)
    assert not phrases or '"count"' in output


def test_speculation(sweep, actor):
    request = {"prompt": "ab ab ab ab a", "max_tokens": 24, "temperature": 0}
    sweep("open", actor.folder, OPTIONS | {"draft": str(actor.folder)}, "tokenize", "a", "begin", "reply", request)


def test_scheduler(sweep, actor, tmp_path):
    recurrent = CASES["qwen35"].save(tmp_path / "recurrent")
    pieces = {piece: i for i, piece in enumerate([*"abc ", "ab"])}
    Tokenizer(models.BPE(pieces, [("a", "b")])).save(str(recurrent / "tokenizer.json"))
    prompts = [{"prompt": "abc " * count, "max_tokens": 4, "seed": 1} for count in (8, 6, 9)]
    sweep(*loaded(recurrent), "schedule", {}, *prompts)
    first = {"messages": HELLO, "max_tokens": 8, "seed": 1, "n": 2}
    respelled = {"messages": HELLO[1:]} | actor.says("L", "o", "k", "think")
    sweep(*loaded(actor.folder), "schedule", {"budget": 60000}, first, respelled, SHORT)


def test_embedding_and_reranking(sweep, embedder, reranker):
    sweep("begin", "open", embedder, OPTIONS, "describe", "embed", "a b", TEXT)
    sweep("begin", "open", embedders.to_gguf(embedder, "MEAN"), OPTIONS, "embed", "a b", TEXT)
    sweep("begin", "open", reranker, OPTIONS, "rerank", "a b", TEXT)


def showing(*kinds):
    parts = [image_part(encoded(picture(20, 18, mode), kind)) for mode, kind in kinds]
    return SHORT | {"messages": [says("user", [*parts, {"type": "text", "text": "Hi"}])], "max_tokens": 2}


@pytest.mark.parametrize("name", SIGHTED if EXHAUSTIVE else ["qwen35"])
def test_images(sweep, inlay, out, tmp_path, name):
    folder = SIGHTED[name].save(tmp_path / "model")
    kinds = {"qwen35": [("RGBA", "PNG"), ("RGB", "JPEG"), ("RGB", "WEBP")]}.get(name, [("RGB", "PNG")])
    sweep(*loaded(folder), "reply", showing(*kinds))
    spec = json.loads((folder / "tokenizer.json").read_text())
    spec["pre_tokenizer"]["use_regex"] = True  # GGUF has a name only for that.
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    if EXHAUSTIVE:
        sweep(*loaded(folder), *("convert", out / "a.gguf", {"type": "F16", "force": True}) * 2)
    inlay("convert", folder, tmp_path / "model.gguf", "--type", "F32")
    sweep(*loaded(tmp_path / "model.gguf"), "capabilities", "describe", "reply", showing(kinds[0]))


def test_converting(sweep, actor, out, tmp_path):
    calibrated = {"type": "Q4_0", "calibration": LONG, "calibration_tokens": 64}
    sweep(*loaded(actor.folder), "convert", out / "a.gguf", calibrated)
    folder = embedders.add_modules(embedders.save(tmp_path / "embedder", "bert"), embedders.pooling("cls_token"))
    embedders.write_json(folder / "config_sentence_transformers.json", {"prompts": {"query": "a: " * 20}})
    sweep(*loaded(folder), *("convert", out / "a.gguf", {"type": "F16", "force": True}) * 2)


def test_perplexity(sweep, actor):
    sweep(*loaded(actor.folder), "perplexity", TEXT)


@pytest.mark.parametrize("kind", ["matmul", "convolution", "rnn", "reorder"])
def test_tensors(sweep, kind):
    sweep("begin", "tensors", kind)


# The programs


@pytest.fixture
def preloaded(build, out, tmp_path):
    stores = {"HF_HOME": out, "HF_HUB_CACHE": None, "HF_TOKEN": None, "OLLAMA_MODELS": tmp_path / "ollama"}
    return stores | {"LD_PRELOAD": build / "tests/libfaults.so", "FAULTS_BEFORE_MAIN": 1, "HF_HUB_OFFLINE": 1}


@pytest.fixture
def command(inlay, out, preloaded):
    """A command that fails may leave without freeing, but leaves no file that is not whole."""

    def judge(clean, run):
        if run.status == 0:
            return difference(clean, run)
        if run.status not in (1, 2):
            return f"exits with {run.status} after {run.errors!r}"
        broken = [path.name for path, data in run.files.items() if clean.files.get(path) != data]
        if broken := [name for name in broken if not name.endswith(".incomplete")]:  # A download resumes from those.
            return f"leaves {broken} after {run.errors!r}"
        return unnamed_cause([run.errors])

    def run(*arguments, **env):
        with Supervised(inlay, *arguments, folder=out, env=preloaded | env) as program:
            return program.sweep(judge).output.decode(errors="replace")

    return run


def test_commands(command, actor, embedder, reranker, out, tmp_path):
    text, request, schema, model = tmp_path / "text", tmp_path / "request", tmp_path / "schema", actor.folder
    text.write_text(f"{LONG}\nb c\n")
    request.write_text(json.dumps({"messages": HELLO}))
    schema.write_text(json.dumps(SCHEMAS["plot"]))
    sizes = "--threads", 1, "--memory", "1GB"
    command("run", model, "Hi", "-s", LONG, "--schema", schema, "-n", 6, "--seed", 1, *sizes)
    # More than a stream in memory first holds, each way.
    long = "ab" * 500
    wordy = Actor(tmp_path / "wordy", phrases={"long": long})
    bias = json.dumps({wordy.tokenizer.token_to_id(long): 100})
    assert long * 9 in command("run", wordy.folder, long * 9, "-n", 9, "--logit-bias", bias, *sizes)
    command("inspect", model, "--memory", "1GB")
    command("inspect", model, "--json", "--memory", "1GB")
    command("tokenize", model, "--file", text)
    command("template", model, "--file", request)
    command("logits", model, "--tokens", "1,2", "-o", out / "logits.npy", *sizes)
    command("embed", embedder, "--file", text, "--truncate", "-o", out / "rows.npy", *sizes)
    command("rerank", reranker, "a", "b", "c", "--json", *sizes)
    command("convert", model, out / "a.gguf", "--type", "Q8_0", "--threads", 1)
    command("perplexity", model, "--file", text, "--max-tokens", 20, "--json", *sizes)


def test_hub(command, inlay, preloaded, tmp_path):
    hub = MockHub()
    index = json.dumps({"weight_map": {"a": "a.safetensors"}}).encode()
    files = {"config.json": b"{}", "tokenizer.json": b"1", "model.safetensors.index.json": index, "a.safetensors": b"a"}
    hub.publish("o/folder", files | {"README.md": b"#"})
    hub.publish("o/gguf", {"m-Q4_K_M.gguf": b"4", "m-Q8_0.gguf": b"8"})
    online = {"HF_ENDPOINT": hub.url, "no_proxy": "127.0.0.1", "HF_HUB_OFFLINE": None}
    store = {"HF_HOME": tmp_path / "store"}
    try:
        command("pull", "o/folder", **online)
        for name in "o/folder", "o/gguf", "o/gguf:Q8_0":
            inlay("pull", name, env=preloaded | online | store | {"LD_PRELOAD": None})
    finally:
        hub.close()
    add_to_ollama(tmp_path, "registry.ollama.ai/library/tiny/latest")
    assert "o/folder" in command("list", "--json", **store)
    for name in "o/folder", "o/gguf", "tiny":
        command("locate", name, **store)


def exchange(port, path, body):
    """The status and the text, without what differs from run to run, or None if the connection breaks."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        connection.request("POST" if body else "GET", path, body and json.dumps(body))
        response = connection.getresponse()
        text = response.read().decode()
    except (ConnectionError, http.client.HTTPException):
        return None
    finally:
        connection.close()
    varying = r'[0-9a-f]{16,}|"\w*(created|_at|duration|cache|_ms)\w*":[^,}]*|"input_tokens":\d+'
    return response.status, re.sub(varying, "", text)


@pytest.fixture
def serve(inlay, out, preloaded):
    """A request that fails is made again, and must then get the clean answer. Gives that."""

    def judge(clean, run):
        if not run.answers:
            return unnamed_cause([run.errors]) if run.status == 1 else f"exits with {run.status}"
        if run.status or run.answers[-1] != clean.answers[-1]:
            return f"does not recover: {run.status}, {run.answers[-1]}"
        for status, text in filter(None, run.answers[:-1]):
            if text != clean.answers[-1][1] and (400 <= status < 500 or not CAUSES.search(text[-400:])):
                return f"answers {status} {text[-300:]}"
        return leak(clean, run)

    def run(model, path, body=None, from_start=False):
        def client(server):
            if not (listening := server.wait_for(r"listening on .*:(\d+)\n")):
                return None
            if not from_start:
                server.skip_calls_so_far()
            answers = [exchange(int(listening[1]), path, body)]
            if server.clean and answers != server.clean.answers:
                answers.append(exchange(int(listening[1]), path, body))
            os.kill(server.child, signal.SIGTERM)
            return answers

        arguments = "serve", model, "--port", 0, "--threads", 1, "--memory", "1GB"
        with Supervised(inlay, *arguments, folder=out, env=preloaded, client=client) as server:
            [(status, text)] = server.sweep(judge).answers
        assert status == 200, text
        return text

    return run


def test_serving_openai(serve, actor):
    script = actor.says("think", "thought", "say", "call", "called") | {"model": "actor"}
    chat = script | {"messages": HELLO, "tools": [WEATHER], "logprobs": True}
    assert "José" in serve(actor.folder, "/v1/chat/completions", chat, from_start=True)
    serve(actor.folder, "/v1/chat/completions", chat | {"stream": True, "stream_options": {"include_usage": True}})
    raw = {"model": "actor", "prompt": "ab", "max_tokens": 2, "seed": 1, "logprobs": 1, "echo": True, "best_of": 1}
    serve(actor.folder, "/v1/completions", raw)
    tools = [{"type": "custom", "name": "apply_patch"}]
    asked = {"model": "actor", "input": HELLO, "tools": tools, "stream": True} | actor.says("say", "patch")
    assert "custom_tool_call" in serve(actor.folder, "/v1/responses", asked)
    serve(actor.folder, "/v1/models")


def test_serving_anthropic(serve, actor):
    used = {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": LONG}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "7"}
    messages = [HELLO[1], says("assistant", [used]), says("user", [result])]
    asked = {"model": "actor", "messages": messages, "tools": [{"name": "weather", "input_schema": CITY}]}
    serve(actor.folder, "/v1/messages/count_tokens", asked)
    asked |= actor.says("think", "thought", "call", "called") | {"max_tokens": 9}
    for stream in False, True:
        assert "José" in serve(actor.folder, "/v1/messages", asked | {"stream": stream})


def test_serving_ollama(serve, actor):
    asked = {"model": "actor", "messages": HELLO, "tools": [WEATHER], "keep_alive": 300}
    options = actor.says("think", "thought", "call", "called")
    assert "José" in serve(actor.folder, "/api/chat", asked | {"options": options})
    reloading = {"num_predict": 3, "seed": 1, "num_ctx": 256}
    serve(actor.folder, "/api/generate", {"model": "actor", "prompt": "a", "format": "json", "options": reloading})
    serve(actor.folder, "/api/show", {"model": "actor"})
    serve(actor.folder, "/api/tags")


def test_serving_embeddings(serve, embedder, reranker):
    serve(embedder, "/v1/embeddings", {"model": "embedder", "input": ["a", "b c"], "encoding_format": "base64"})
    serve(embedder, "/api/embed", {"model": "embedder", "input": "a"})
    serve(reranker, "/v1/rerank", {"model": "reranker", "query": "a", "documents": ["b", "c"]})


# A mapped file that is cut short


def test_a_file_that_is_cut_before_its_weights_are_read_is_an_error(driver, tmp_path):
    folder = Actor(tmp_path / "model").folder
    result = driver("scenario").run(*words("open", folder, OPTIONS, "cut", folder / "model.safetensors", "step"))
    assert result.returncode == 3
    assert "model.safetensors: the file has been cut short" in result.stderr


def test_a_file_that_is_cut_while_in_use_ends_the_program_with_its_cause(inlay, tmp_path):
    folder = Actor(tmp_path / "model").folder
    server = Server(inlay, folder)
    asked = "/v1/completions", {"model": "model", "prompt": "a", "max_tokens": 1}
    try:
        server.answer(*asked)
        os.truncate(folder / "model.safetensors", 0)
        assert not exchange(server.port, *asked)
        assert server.process.wait(PATIENCE) == 1
        assert "a model's file was cut short" in server.log()
    finally:
        server.process.kill()
        server.process.communicate()
