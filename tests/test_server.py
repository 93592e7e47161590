"""The server under load, its models and its guards."""

import json
import os
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ollama
import openai
import pytest
from mock_hub import MockHub
from pictures import encoded, image_part, picture
from serving import ENDLESS, HELLO, Server, act, build_actor, until
from sighted import GEMMA3

CHAT = "/v1/chat/completions"
SHORT = {"messages": HELLO, "max_tokens": 2}


@pytest.fixture(scope="module")
def actor(talker, tmp_path_factory):
    return build_actor(talker, tmp_path_factory.mktemp("served") / "actor")


@pytest.fixture(scope="module")
def server(inlay, actor):
    with Server(inlay, actor, "--allow-origin", "https://app.example", "--allow-host", "inlay.example") as made:
        yield made


@pytest.fixture
def hub():
    mock = MockHub()
    yield mock
    mock.close()


def user(text):
    return [{"role": "user", "content": text}]


def cached(server, messages):
    usage = server.answer(CHAT, {"messages": messages, "max_tokens": 1})["usage"]
    return usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]


# Many at once


def test_a_reply_is_the_same_alone_among_others_cached_and_streamed(inlay, actor, server):
    request = {
        "messages": user("Count: " + "one two three " * 60),
        "max_tokens": 24,
        "logprobs": True,
        "top_logprobs": 3,
    }
    requests = [request | {"temperature": 0}, request | {"temperature": 1, "seed": 3}]
    with Server(inlay, actor) as fresh:
        alone = [fresh.answer(CHAT, request | {"speculate": False})["choices"] for request in requests]
    others = [
        server.send(CHAT, ENDLESS | {"messages": user("Count: " + "one " * i), "stream": True}) for i in range(32)
    ]
    until(lambda: server.metric("requests_running") == 32)
    assert [server.answer(CHAT, request)["choices"] for request in requests] == alone
    for other in others:
        other.close()
    for request, [choice] in zip(requests, alone, strict=True):
        again = server.answer(CHAT, request)
        assert again["choices"] == [choice]
        assert again["usage"]["prompt_tokens_details"]["cached_tokens"] == again["usage"]["prompt_tokens"] - 1
        events = re.findall(r"^data: ({.*)$", server.answer(CHAT, request | {"stream": True}), re.MULTILINE)
        deltas = [json.loads(event)["choices"][0] for event in events]
        assert "".join(delta["delta"].get("content", "") for delta in deltas) == choice["message"]["content"]
        assert [t for d in deltas if d["logprobs"] for t in d["logprobs"]["content"]] == choice["logprobs"]["content"]


def test_a_draft_model_changes_no_reply(inlay, actor, server):
    request = ENDLESS | {"max_tokens": 40, "logprobs": True}
    with Server(inlay, actor, "--draft", actor) as drafting:
        assert drafting.answer(CHAT, request)["choices"] == server.answer(CHAT, request)["choices"]
        assert drafting.metric("weight_bytes") == 2 * server.metric("weight_bytes")


def test_a_title_request_and_an_undone_edit_keep_the_cache(server):
    story = [*user("Tell of " + "the sea and " * 200), {"role": "assistant", "content": "No."}]
    first, edited = story + user("Why not? " * 30), story + user("Please do. " * 30)
    cached(server, first)
    assert cached(server, edited)[1] > 600
    cached(server, user("Give this chat a title."))
    for messages in (first, edited):
        prompt, reused = cached(server, messages)
        assert reused == prompt - 1


def inspect_as_served(inlay, model):
    """On one thread, since each adds to what a model holds."""
    one = {min(os.sched_getaffinity(0))}
    return json.loads(inlay("inspect", model, "--json", preexec_fn=lambda: os.sched_setaffinity(0, one)))


def resident_bytes(server):
    return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def test_256_clients_at_once_and_those_that_leave_or_stall_keep_memory_flat(inlay, actor):
    def crowd():
        stalled = [server.connect() for _ in range(32)]
        for i, connection in enumerate(stalled):
            connection.sendall(f"POST {CHAT} HTTP/1.1\r\nContent-Length: 99999\r\n\r\n{{".encode()[: 20 + 2 * i])
        leaving = [server.send(CHAT, ENDLESS | {"stream": i % 2 == 0}) for i in range(16)]
        asking = [server.send(CHAT, SHORT | {"seed": i % 4}) for i in range(256)]
        replies = [json.load(connection.getresponse())["choices"] for connection in asking]
        assert replies == replies[:4] * 64
        for connection in stalled + leaving + asking:
            connection.close()
        server.wait_until_idle()
        return resident_bytes(server)

    budget = inspect_as_served(inlay, actor)["held_bytes"] + 30_000_000
    # The address sanitizer would otherwise hold freed memory back, in its quarantines and its allocator.
    prompt_release = ":quarantine_size_mb=0:thread_local_quarantine_size_kb=0:allocator_release_to_os_interval_ms=0"
    env = {"ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + prompt_release + ":malloc_context_size=0"}
    with Server(inlay, actor, "--memory", budget, env=env) as server:
        settled = max(crowd(), crowd())
        for _ in range(3):
            crowd()
        # The thread sanitizer keeps a history for every thread that there has been.
        if "libtsan" not in Path(f"/proc/{server.process.pid}/maps").read_text():
            until(lambda: resident_bytes(server) < 1.1 * settled, 5)
        assert server.metric("requests_failed_total") == 0


def test_a_reader_that_stalls_holds_nobody_up_and_loses_nothing(server):
    request = ENDLESS | {"stream": True, "max_tokens": 400, "n": 8, "logprobs": True, "top_logprobs": 20}
    stalled = server.send(CHAT, request).getresponse()
    server.answer(CHAT, ENDLESS | {"max_tokens": 500})
    assert stalled.read().count(b'"top_logprobs":[{') == 8 * 400


def test_a_long_prefill_is_kept_alive_and_ends_when_its_client_leaves(server):
    text = "a b c d e f g h " * 30000
    server.wait_until_idle()
    computed, cancelled = server.metric("computed_tokens_total"), server.metric("requests_cancelled_total")
    streams = {
        CHAT: ({"messages": user(text), "stream": True}, b": keep-alive"),
        "/v1/messages": ({"messages": user(text), "stream": True, "max_tokens": 9}, b"event: ping"),
        "/v1/responses": ({"input": text, "stream": True}, b'"response.in_progress","sequence_number":2'),
        "/api/chat": ({"messages": user(text)}, b'"content":""},"done":false'),
    }
    connections = [server.send(path, request) for path, (request, _) in streams.items()]
    silent = server.send(CHAT, {"messages": user(text)})
    for connection, (_, sign) in zip(connections, streams.values(), strict=True):
        assert any(sign in line for line in connection.getresponse())
    server.answer(CHAT, SHORT)
    for connection in [*connections, silent]:
        connection.close()
    server.wait_until_idle()
    assert server.metric("requests_cancelled_total") == cancelled + 5
    assert server.metric("computed_tokens_total") - computed < 200000
    assert cached(server, user(text[:1000]))[1] >= 490


def test_a_full_queue_answers_503(inlay, actor):
    with Server(inlay, actor, "--parallel", 1, "--queue", 2) as server:
        waiting = [server.send(CHAT, ENDLESS) for _ in range(3)]
        until(lambda: server.metric("requests_total") == 3)
        for path in (CHAT, "/v1/messages"):
            assert "queue is full" in server.refusal(path, SHORT, 503)
        assert server.ask("/api/chat", {"messages": HELLO}).headers["Retry-After"] == "1"
        assert server.answer("/health") == {"status": "ok"}
        for connection in waiting:
            connection.close()
        server.wait_until_idle()
        server.answer(CHAT, SHORT)


def test_sigterm_ends_requests_with_an_error_and_logs_no_prompt(inlay, actor):
    with Server(inlay, actor) as server, server.connect() as idle:
        server.refusal(CHAT, {"messages": user("secret"), "secret": 1})
        silent = server.send(CHAT, ENDLESS | {"messages": user("secret")})
        stream = server.openai.chat.completions.create(model="actor", messages=HELLO, stream=True, extra_body=ENDLESS)
        until(lambda: server.metric("requests_running") == 2)
        server.process.terminate()
        with pytest.raises(openai.APIError, match="shutting down"):
            list(stream)
        assert silent.getresponse().status == 503
        assert server.process.wait(30) == 0
        assert idle.recv(1) == b""
        assert server.log().splitlines() == [f"inlay: listening on {server.url}"]


# Models


def test_models_share_one_budget_and_leave_when_idle(inlay, talker, tmp_path):
    for name in "abc":
        shutil.copytree(talker.folder, tmp_path / name)
    budget = int(2.9 * inspect_as_served(inlay, talker.folder)["held_bytes"])
    with Server(inlay, tmp_path / "a", f"{tmp_path}/b/", tmp_path / "c", "--memory", budget) as server:
        assert server.loaded() == ["a", "b"]
        for name in "ac":
            server.answer(CHAT, SHORT | {"model": name})
        assert server.loaded() == ["a", "c"]
        assert 0.99 * budget < server.metric("weight_bytes") + server.metric("cache_budget_bytes") <= budget

        busy = [server.send(CHAT, ENDLESS | {"model": name, "n": 16}) for name in "ac"]
        until(lambda: server.metric("requests_running") == 2)
        waiting = server.send(CHAT, SHORT | {"model": "b"})
        until(lambda: server.metric("http_requests_open") == 3)
        busy[0].close()
        assert waiting.getresponse().status == 200
        assert server.loaded() == ["b", "c"]
        busy[1].close()
        server.wait_until_idle()

        assert server.ollama.generate("b", keep_alive=0).done_reason == "unload"
        server.ollama.chat("c", HELLO, options={"num_predict": 1}, keep_alive="0s")
        assert server.loaded() == []
        assert server.ollama.chat("a", keep_alive=-1).done_reason == "load"
        server.ollama.generate("b", keep_alive="0.1s50ms")
        until(lambda: server.loaded() == ["a"])


def test_a_prompt_past_the_cache_budget_evicts_an_idle_model_or_gets_both_sizes(inlay, talker, actor):
    facts = inspect_as_served(inlay, actor)
    weights, per_token = facts["held_bytes"], facts["cache_bytes_per_token"]
    most = 8192
    with Server(inlay, actor, "--memory", weights + most * per_token) as server:
        error = server.ask("/v1/completions", {"prompt": [5] * (most + 1)})
        assert (error.status, error.json["error"]["code"]) == (400, "context_length_exceeded")
        assert re.search(f"{most + 1} tokens.*--memory.* {most},", error.json["error"]["message"])
        assert f"> {most} maximum" in server.refusal("/v1/messages", {"messages": user("a " * most)})
    with Server(inlay, actor, talker.folder, "--memory", 2 * weights + 8192 * per_token) as server:
        assert len(server.loaded()) == 2
        request = {"prompt": [5] * 4200, "max_tokens": 1}
        busy = server.send(CHAT, ENDLESS | {"model": talker.folder.name, "n": 128, "max_tokens": 4000})
        until(lambda: server.metric("requests_running") == 1)
        assert "busy" in server.refusal("/v1/completions", request, 503)
        busy.close()
        server.wait_until_idle()
        server.answer("/v1/completions", request)
        assert server.loaded() == ["actor"]


def test_a_pulled_model_loads_once_on_demand(inlay, talker, hub):
    files = {path.name: path.read_bytes() for path in talker.folder.iterdir()}
    hub.publish("owner/talker", files)
    hub.publish("owner/broken", files | {"model.safetensors": files["model.safetensors"][:-9]})
    with Server(inlay, env={"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": None, "no_proxy": "127.0.0.1"}) as server:
        request = SHORT | {"model": "owner/talker"}
        assert "model" in server.refusal(CHAT, SHORT)
        server.refusal(CHAT, request, 404)
        assert not hub.requests
        *_, progress, last = server.ollama.pull("owner/talker", stream=True)
        assert (progress.completed, last.status) == (sum(map(len, files.values())), "success")
        assert ([model.model for model in server.ollama.list().models], server.loaded()) == (["owner/talker"], [])
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: server.answer(CHAT, request), range(8)))
        assert server.log().count("loaded owner/talker") == 1
        assert server.openai.models.retrieve("owner/talker").id == "owner/talker"

        assert server.ollama.pull("owner/broken").status == "success"
        assert "cannot load owner/broken" in server.refusal(CHAT, SHORT | {"model": "owner/broken"}, 500)
        server.answer(CHAT, request)
        with pytest.raises(ollama.ResponseError, match="owner/absent"):
            list(server.ollama.pull("owner/absent", stream=True))
        server.refusal("/api/pull", {"model": f"{hub.storage_url}/owner/talker", "stream": False})
        assert not any("owner" in request.path for request in hub.storage_requests())


def test_a_template_that_writes_bos_gives_exactly_one(inlay, talker, tmp_path):
    bos = "<|im_start|>"
    single = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    special = {bos: {"id": bos, "ids": [1], "tokens": [bos]}}
    processor = {"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": special}
    config = {"chat_template": "{{ bos_token }}{{ messages[0].content }}", "add_bos_token": True}
    model = talker.changed(tmp_path, tokenizer={"post_processor": processor}, tokenizer_config=config)
    with Server(inlay, model) as server:
        assert (
            cached(server, HELLO)[0]
            == server.anthropic.messages.count_tokens(model="", messages=HELLO).input_tokens
            == 2
        )
        for prompt in ("Hello", bos + "Hello"):
            assert (
                server.ollama.generate(model.name, prompt, raw=True, options={"num_predict": 1}).prompt_eval_count == 2
            )


def test_a_loaded_model_has_its_listed_name(inlay, talker, hub):
    hub.publish("owner/talker", {path.name: path.read_bytes() for path in talker.folder.iterdir()})
    with Server(inlay, env={"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": None, "no_proxy": "127.0.0.1"}) as server:
        server.ollama.pull("owner/talker")
        server.ollama.generate("hf.co/owner/talker")
        assert server.loaded() == [model.model for model in server.ollama.list().models] == ["owner/talker"]


def test_the_context_is_a_cap(inlay, talker, actor, tmp_path):
    (tmp_path / "Other.v2.gguf").symlink_to(talker.folder)
    with Server(inlay, actor, tmp_path / "Other.v2.gguf", "--context", 10000) as server:
        assert {m.model: m.context_length for m in server.ollama.ps().models} == {"actor": 10000, "Other.v2": 8192}
        assert re.search("10000 tokens.*10000", server.refusal("/v1/completions", {"prompt": [5] * 10000}))


def test_bad_starts(inlay, talker, server, tmp_path):
    def refuses(*words, **options):
        return inlay.refuses("serve", "--port", 0, *words, env={"INLAY_API_KEY": None}, timeout=60, **options)

    assert "--allow-no-key" in refuses("--host", "0.0.0.0")
    assert "in use (stop the other server" in refuses("--port", server.port)
    assert "absent.gguf" in refuses(tmp_path / "absent.gguf")
    assert "--memory allows 1.0 MB" in refuses(talker.folder, "--memory", "1MB")
    assert str(tmp_path) in refuses(talker.folder, "--draft", tmp_path)
    assert "two models" in refuses(talker.folder, talker.folder, status=2)
    for option, value in [("--port", 65536), ("--memory", "much"), ("--keep-alive", "5 days"), ("--api-key", "")]:
        assert f"{option[2:]} " in refuses(option, value, status=2)


# Guards


def test_an_api_key(inlay, actor):
    with Server(inlay, actor, env={"INLAY_API_KEY": "sesame"}, key="sesame") as server:
        server.openai.chat.completions.create(model="actor", **SHORT)
        server.anthropic.messages.create(model="actor", **SHORT)
        server.answer("/v1/messages?beta=true", SHORT, {"Authorization": "bearer sesame"})
        for headers in ({}, {"Authorization": "Bearer sesam"}, {"x-api-key": "sesame2"}, {"Authorization": "sesame"}):
            for path, body in [(CHAT, SHORT), ("/v1/messages", SHORT), ("/api/tags", None), ("/metrics", None)]:
                assert "API key" in server.refusal(path, body, 401, headers=headers)
        server.answer("/health")
        server.answer("/", method="HEAD")


def test_foreign_hosts_and_origins(server):
    for host in ("localhost", f"LOCALHOST:{server.port}", "[::1]:1", "127.0.0.1", "inlay.example:443"):
        server.answer("/health", headers={"Host": host})
    for host in ("other.example", "localhost.example", "127.0.0.1.example", "localhost:1@other.example", "[::1", ""):
        assert "Host" in server.refusal("/api/tags", None, 403, headers={"Host": host})
    assert "Access-Control-Allow-Origin" not in server.ask(CHAT, SHORT, {"Origin": server.url}).headers
    server.answer(CHAT, SHORT, {"Origin": server.url})
    for origin in ("https://other.example", "null", "http://127.0.0.1:1", "https://app.example.example"):
        assert "Origin" in server.refusal(CHAT, SHORT, 403, headers={"Origin": origin})
    asked = {"Origin": "https://app.example", "Access-Control-Request-Headers": "authorization"}
    preflight = server.ask(CHAT, headers=asked, method="OPTIONS")
    assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (200, "authorization")
    assert server.ask(CHAT, SHORT, asked).headers["Access-Control-Allow-Origin"] == "https://app.example"


def test_no_error_or_listing_gives_a_path(inlay, talker, hub, tmp_path):
    private = tmp_path / "my private files"
    shutil.copytree(talker.folder, private / "plain")
    shutil.copytree(talker.folder, private / "gone")
    files = {path.name: path.read_bytes() for path in talker.folder.iterdir()}
    hub.publish("owner/broken", files | {"model.safetensors": files["model.safetensors"][:-9]})
    hub.publish("owner/blocked", files)
    (private / "hub").mkdir()
    (private / "hub/models--owner--blocked").write_text("not a folder")
    env = {"HF_HOME": private, "HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": None, "no_proxy": "127.0.0.1"}
    with Server(inlay, private / "plain", f"{private}/gone/", env=env) as server:
        server.ollama.generate("gone", keep_alive=0)
        shutil.rmtree(private / "gone")
        server.ollama.pull("owner/broken")
        image = {"messages": user([image_part(encoded(picture(9, 9)))])}
        texts = [
            server.refusal(CHAT, image),
            server.ask(CHAT, SHORT | {"model": "gone"}).json["error"]["message"],
            server.refusal("/api/show", {"model": "gone"}, 500),
            server.refusal(CHAT, SHORT | {"model": "owner/broken"}, 500),
            server.refusal("/api/pull", {"model": "owner/blocked", "stream": False}, 502),
            server.answer("/api/pull", {"model": "owner/blocked"}),
            server.ask("/v1/embeddings", {"input": "a"}).json,
            server.answer("/api/show", {"model": "plain"}),
            *map(server.answer, ["/api/tags", "/api/ps", "/v1/models", "/metrics"]),
        ]
    print(*texts[:7], sep="\n")
    assert "image" in texts[0] and "gone" in texts[1] and "model.safetensors" in texts[3]
    assert not [text for text in texts if "private" in str(text) or str(tmp_path) in str(text)]


def test_a_request_reads_no_file_and_fetches_no_url(inlay, talker, hub, tmp_path):
    (tmp_path / "seer").mkdir()
    GEMMA3.save(tmp_path / "seer")
    (tmp_path / "a.png").write_bytes(encoded(picture(9, 9)))
    with Server(inlay, tmp_path / "seer") as server:
        for name in (str(talker.folder), os.path.relpath(talker.folder), str(tmp_path / "seer")):
            server.refusal(CHAT, SHORT | {"model": name}, 404)
            server.refusal("/api/show", {"model": name}, 404)
        for url in (f"{hub.url}/a.png", f"file://{tmp_path}/a.png", f"{tmp_path}/a.png"):
            server.refusal(CHAT, {"messages": user([{"type": "image_url", "image_url": {"url": url}}])})
            server.refusal("/v1/responses", {"input": user([{"type": "input_image", "image_url": url}])})
            server.refusal(
                "/v1/messages", {"messages": user([{"type": "image", "source": {"type": "url", "url": url}}])}
            )
            server.refusal("/api/generate", {"prompt": "a", "images": [url]})
            server.refusal("/api/generate", {"prompt": "a", "format": {"$ref": url}})
        assert not hub.requests


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "needs a JSON body"),
        (b'{"messages": [', "invalid JSON"),
        (b'{"a": "\\', "invalid JSON"),
        (b"{} {}", "invalid JSON"),
        (b"[]", "object"),
        (b"null", "object"),
        (b'{"a": "\xff"}', "UTF-8"),
        (b'{"a": "\xed\xa0\x80"}', "UTF-8"),
        (b'{"a": 1}\0 junk', "NUL"),
        (b'{"temperature": NaN}', "temperature"),
        (b"{'a': 1}", "unexpected"),
        (b'{"a":' * 100000, "128 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_bodies(server, body, cause):
    for path in (CHAT, "/v1/messages", "/api/chat"):
        assert cause in server.refusal(path, body)


def test_a_thinking_budget_ends_the_thinking(server):
    def ask(budget):
        thinking = {"type": "enabled", "budget_tokens": budget}
        return server.anthropic.messages.create(
            model="actor", max_tokens=40, messages=HELLO, thinking=thinking, extra_body=act("think", "say")
        ).content

    assert [block.thinking for block in ask(1024)] == ["It mayLooking."]
    thought, answer = ask(1)
    assert (thought.thinking, answer.text) == ("It may", "Looking.")
    assert "budget_tokens" in server.refusal(
        "/v1/messages", {"messages": HELLO, "thinking": {"type": "enabled", "budget_tokens": 0}}
    )


def test_a_response_is_bounded(server):
    request = {"prompt": [("#" * 32 + " ") * 512] * 128, "n": 128, "echo": True, "stream": True}
    assert "256 MiB" in server.refusal("/v1/completions", request)
    server.answer(CHAT, SHORT)


def test_limits(server):
    def nested(depth):
        return json.dumps(SHORT)[:-1].encode() + b',"metadata":' + b"[" * (depth - 1) + b"1" + b"]" * (depth - 1) + b"}"

    server.answer(CHAT, b"\xef\xbb\xbf" + nested(128) + b"\r\n")
    server.refusal(CHAT, nested(129))
    assert "64 MiB" in server.refusal(CHAT, b"", 413, headers={"Content-Length": str(2**26 + 1)})
    assert "64 MiB" in server.refusal(CHAT, b" " * (2**26 + 1), 413)
    assert "64 MiB" in server.refusal("/api/chat", iter([b" " * 2**20] * 65), 413)
    assert "objects" in server.refusal(CHAT, b"[" + b"{}," * 10**6 + b"1]", 413)
    assert "gzip" in server.refusal(CHAT, SHORT, 415, headers={"Content-Encoding": "gzip"})
    assert "POST" in server.refusal(CHAT, None, 405)
    assert "no route" in server.refusal("/api/absent%ff", None, 404)
    with server.connect() as connection:
        connection.sendall(b"nonsense\r\n\r\n")
        connection.shutdown(socket.SHUT_WR)
        assert b" 200 " not in connection.recv(100)
    server.answer(CHAT, SHORT)
