"""What the server refuses, in each dialect's own shape."""

import anthropic
import ollama
import openai
import pytest
from dialects import chat, chunks, message, ollama_lines, parts, serve_every_kind
from serving import HELLO

server = pytest.fixture(scope="module", name="server")(serve_every_kind)


def test_the_wrong_kind_of_model(server):
    assert "cannot generate" in server.refusal("/v1/chat/completions", {"model": "embedder", "messages": HELLO})
    assert "embed" in server.refusal("/v1/embeddings", {"model": "talker", "input": "a"})
    assert "rank" in server.refusal("/v1/rerank", {"model": "embedder", "query": "a", "documents": ["b"]})


def test_each_package_raises_its_own_errors(server):
    long = [{"role": "user", "content": "a " * 9000}]
    with pytest.raises(openai.BadRequestError, match=r"90\d\d.*8192") as caught:
        chunks(server, long)
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: 90\d\d.*8192"):
        message(server, True, "talker", long)
    with pytest.raises(ollama.ResponseError, match=r"90\d\d.*8192"):
        ollama_lines(server, True, "talker", long)
    with pytest.raises(openai.NotFoundError, match="absent"):
        chat(server, model="absent")
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        message(server, False, "absent")
    with pytest.raises(ollama.ResponseError, match="not found") as caught:
        server.ollama.show("absent")
    assert caught.value.status_code == 404


REQUESTS = {
    "/v1/chat/completions": {"messages": HELLO, "max_tokens": 1},
    "/v1/completions": {"prompt": "a", "max_tokens": 1},
    "/v1/responses": {"input": "a", "max_output_tokens": 1},
    "/v1/messages": {"messages": HELLO, "max_tokens": 1},
    "/api/chat": {"messages": HELLO, "options": {"num_predict": 1}},
    "/api/generate": {"prompt": "a", "options": {"num_predict": 1}},
    "/v1/embeddings": {"model": "embedder", "input": "a"},
    "/api/embed": {"model": "embedder", "input": "a"},
    "/v1/rerank": {"model": "reranker", "query": "a", "documents": ["b"]},
}


@pytest.mark.parametrize(
    ("path", "change", "cause"),
    [
        *[(path, {"invented": 1}, "invented") for path in REQUESTS],
        ("/v1/chat/completions", {"temperature": "low"}, "temperature"),
        ("/v1/chat/completions", {"messages": []}, "messages"),
        ("/v1/chat/completions", {"stream": "yes"}, "stream"),
        ("/v1/chat/completions", {"n": 0}, '"n"'),
        ("/v1/chat/completions", {"logit_bias": {str(2**32 + 5): 1}}, "logit_bias"),
        ("/v1/chat/completions", {"seed": 2**70}, "seed"),
        ("/v1/chat/completions", {"seed\0x": 1}, "u0000"),
        ("/v1/chat/completions", {"model": "talker\0x"}, "model"),
        ("/v1/chat/completions", {"modalities": ["audio"]}, "modalities"),
        ("/v1/completions", {"prompt": [2**32 + 5]}, "4294967301"),
        ("/v1/completions", {"prompt": "\ud83d"}, "surrogate"),
        ("/v1/completions", {"suffix": "b"}, "suffix"),
        ("/v1/completions", {"best_of": 2}, "best_of"),
        ("/v1/completions", {"echo": 1}, "echo"),
        ("/v1/responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("/v1/responses", {"truncation": "auto"}, "truncation"),
        ("/v1/responses", {"input": [{"type": "item_reference", "id": "a"}]}, "item_reference"),
        ("/v1/messages", {"messages": []}, "messages"),
        ("/v1/messages", {"system": 5}, "system"),
        ("/v1/messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search"),
        ("/api/chat", {"options": {"mirostat": 2}}, "mirostat"),
        ("/api/chat", {"keep_alive": "soon"}, "keep_alive"),
        ("/api/generate", {"template": "{{ .Prompt }}"}, "template"),
        ("/api/generate", {"context": [1, 2]}, "context"),
    ],
)
def test_what_cannot_be_honoured_is_named(server, path, change, cause):
    assert cause in server.refusal(path, REQUESTS[path] | change)


def test_what_changes_nothing_is_taken(server):
    server.answer(
        "/v1/chat/completions", REQUESTS["/v1/chat/completions"] | {"user": "a", "metadata": {}, "stop": None}
    )
    options = {"num_predict": 1, "num_ctx": 2048, "mirostat": 0, "mirostat_tau": 5, "tfs_z": 1.0, "num_gpu": 0}
    options |= {"vocab_only": False, "logits_all": False, "embedding_only": False}
    server.answer("/api/generate", {"prompt": "a", "options": options, "suffix": "", "format": "", "images": []})


def with_each_value_replaced(value):
    yield from (None, 1, "a", [1], {})
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        for changed in with_each_value_replaced(inner):
            copy = value.copy()
            copy[key] = changed
            yield copy


def test_values_of_the_wrong_type_get_an_answer_or_a_refusal(server):
    source = {"type": "image", "source": {"type": "base64", "media_type": "a", "data": "a"}}
    blocks = [{"type": "thinking", "thinking": "a"}, {"type": "tool_use", "id": "a", "name": "a", "input": {}}]
    results = [{"type": "tool_result", "tool_use_id": "a", "content": [source]}]
    items = [{"type": "reasoning", "summary": parts("a")}, {"role": "assistant", "content": parts("a")}, *HELLO]
    turn = {"role": "user", "images": ["a"], "tool_calls": [{"function": {"name": "a"}}]}
    rich = {
        "/v1/messages": {
            "messages": [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}],
            "tool_choice": {"type": "tool", "name": "a"},
            "context_management": {"edits": [{"keep": "all"}]},
        },
        "/v1/responses": {"input": items, "tools": [{"type": "namespace", "tools": [{"type": "custom", "name": "a"}]}]},
        "/api/chat": {"messages": [turn], "think": True},
        "/api/generate": {"prompt": "a", "system": "a", "raw": False},
        "/v1/completions": {"prompt": ["a", "b"], "echo": True, "stream_options": {"include_usage": True}},
        "/v1/rerank": {"query": "a", "documents": [{"text": "a"}], "top_n": 1, "return_documents": True},
    }
    for path, request in rich.items():
        for changed in list(with_each_value_replaced(request))[5:]:
            assert server.ask(path, REQUESTS[path] | changed).status in (200, 400), changed
