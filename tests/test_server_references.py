"""The server against what its clients' packages declare and document. They do not check responses themselves."""

import json

import anthropic.types
import ollama
import openai.types
import pytest
from dialects import ANTHROPIC_TOOLS, CITY, FLAT_TOOLS, PERFORMANCE, TOOLS
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter
from serving import HELLO, Server, act, build_actor

CHAT = "/v1/chat/completions"
CONTEXT = 512


@pytest.fixture(scope="module")
def server(inlay, talker, tmp_path_factory):
    actor = build_actor(talker, tmp_path_factory.mktemp("served") / "actor")
    with Server(inlay, actor, "--context", CONTEXT) as made:
        yield made


def events(server, path, request):
    lines = server.answer(path, request | {"stream": True}).splitlines()
    parsed = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith(("{", "data: {"))]
    return [event for event in parsed if event.get("type") != "ping"]


CUSTOM = {"input": "a", "tools": [{"type": "custom", "name": "apply_patch"}]} | act("patch")
SCORED = {"logprobs": True, "top_logprobs": 1}
EXCHANGES = [
    (CHAT, {"messages": HELLO, "tools": TOOLS} | SCORED | PERFORMANCE, ChatCompletion, ChatCompletionChunk),
    ("/v1/completions", {"prompt": "a", "logprobs": 1} | act("say"), openai.types.Completion, None),
    (
        "/v1/responses",
        {"input": "a", "tools": FLAT_TOOLS, "top_logprobs": 1} | PERFORMANCE,
        Response,
        ResponseStreamEvent,
    ),
    ("/v1/responses", CUSTOM, Response, ResponseStreamEvent),
    (
        "/v1/messages",
        {"messages": HELLO, "tools": ANTHROPIC_TOOLS, "max_tokens": 50} | PERFORMANCE,
        anthropic.types.Message,
        anthropic.types.RawMessageStreamEvent,
    ),
    ("/api/chat", {"messages": HELLO, "tools": TOOLS, "options": PERFORMANCE} | SCORED, *[ollama.ChatResponse] * 2),
    ("/api/generate", {"prompt": "a", "options": act("think", "thought", "say")}, *[ollama.GenerateResponse] * 2),
]


@pytest.mark.parametrize(("path", "body", "whole", "piece"), EXCHANGES, ids=[row[0] for row in EXCHANGES])
def test_responses_and_events_have_their_declared_types(server, path, body, whole, piece):
    whole.model_validate(server.answer(path, body | {"stream": False}))
    if piece:  # OpenAI's own completion chunks lack the finish_reason that their type requires.
        assert TypeAdapter(list[piece]).validate_python(events(server, path, body))


def test_a_listed_model_has_both_types(server):
    (model,) = server.answer("/v1/models")["data"]
    assert openai.types.Model.model_validate(model).id == anthropic.types.ModelInfo.model_validate(model).id


def test_usage_is_null_until_the_last_chunk(server):
    for path, request in ((CHAT, {"messages": HELLO}), ("/v1/completions", {"prompt": "a"})):
        *chunks, last = events(server, path, request | act("say") | {"stream_options": {"include_usage": True}})
        assert {chunk["usage"] for chunk in chunks} == {None} and last["usage"]["completion_tokens"] == 2


def test_a_custom_tools_input_is_streamed(server):
    delta, done = [event for event in events(server, "/v1/responses", CUSTOM) if "call_input" in event["type"]]
    assert delta["delta"] == done["input"] == "a\nb\U0001d800"


def test_a_completions_token_is_among_its_likeliest(server):
    for count in (0, 1):
        scores = server.answer("/v1/completions", {"prompt": "a", "logprobs": count} | act("say"))["choices"][0]
        (likeliest,) = scores["logprobs"]["top_logprobs"]
        assert len(likeliest) == count + 1 and likeliest["Looking."] == scores["logprobs"]["token_logprobs"][0]


def test_no_tokens_warm_the_cache_or_score_a_prompt(server):
    request = {"model": "actor", "messages": [{"role": "user", "content": "Warm " * 100}]}
    before = server.metric("completion_tokens_total")
    warm = server.anthropic.messages.create(**request, max_tokens=0)
    assert (warm.content, warm.stop_reason, warm.usage.output_tokens) == ([], "max_tokens", 0)
    assert server.anthropic.messages.create(**request, max_tokens=1).usage.input_tokens == 1
    server.wait_until_idle()
    assert server.metric("completion_tokens_total") == before + 1

    request = {"prompt": [5, 6, 7], "echo": True, "logprobs": 0, "n": 2, "seed": 1}
    none, one = (server.answer("/v1/completions", request | {"max_tokens": most})["choices"] for most in (0, 1))
    assert [choice["logprobs"]["token_logprobs"] for choice in none] == [one[0]["logprobs"]["token_logprobs"][:3]] * 2


def test_a_full_context_is_told_from_the_token_limit(server):
    request = {"messages": [{"role": "user", "content": "a " * (CONTEXT - 30)}], "ignore_eos": True}
    full = server.answer("/v1/messages", request | {"max_tokens": CONTEXT})
    assert full["stop_reason"] == "model_context_window_exceeded"
    exact = server.answer("/v1/messages", request | {"max_tokens": full["usage"]["output_tokens"]})
    assert exact["stop_reason"] == "max_tokens"


def test_allowed_tools(server):
    def called(mode, names, *phrases):
        allowed = [{"type": "function", "function": {"name": name}} for name in names]
        choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": allowed}}
        settings = act(*phrases) | {"max_tokens": 4}
        answer = server.answer(CHAT, {"messages": HELLO, "tools": TOOLS, "tool_choice": choice} | settings)
        message = answer["choices"][0]["message"]
        assert "weather" in names or not names or "weather" not in (message["content"] or "")
        flat = {"type": "allowed_tools", "mode": mode, "tools": [{"type": "function", "name": name} for name in names]}
        items = server.answer(
            "/v1/responses",
            {"input": HELLO, "tools": FLAT_TOOLS, "tool_choice": flat, "max_output_tokens": 4} | act(*phrases),
        )["output"]
        calls = [call["function"]["name"] for call in message.get("tool_calls", [])]
        assert [item["name"] for item in items if item["type"] == "function_call"] == calls
        return calls

    both = ("call", "called", "call again")
    assert called("auto", ["weather", "clock"], *both) == ["weather", "clock"]
    assert called("auto", ["clock"], *both) == ["clock"]
    assert called("auto", ["clock"], "say") == called("auto", [], *both) == []
    assert called("required", ["weather"], "say", "call", "called") == ["weather"]
    absent = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [{"function": {"name": "absent"}}]}}
    assert "absent" in server.refusal(CHAT, {"messages": HELLO, "tools": TOOLS, "tool_choice": absent})


def test_a_documents_title_and_a_tools_examples_reach_the_model(server):
    def count(content, **tool):
        tools = [{"name": "weather", "input_schema": CITY} | tool]
        request = {"messages": [{"role": "user", "content": content}], "tools": tools}
        return server.answer("/v1/messages/count_tokens", request)["input_tokens"]

    document = {"type": "document", "source": {"type": "text", "data": "Text"}, "title": "Title", "context": "About"}
    assert count([document]) == count("Title\nAbout\nText") > count("Text")
    examples = [{"city": "Oslo"}]
    assert count("a", input_examples=examples) == count("a", input_schema=CITY | {"examples": examples}) > count("a")


def test_defaults_that_are_spelled_out(server):
    options = {"num_predict": 2.0, "num_ctx": 256.0, "draft_num_predict": 4, "ignore_eos": True, "stop": [""]}
    request = {"prompt": "a", "stream": False, "truncate": True, "shift": True, "options": options}
    assert server.answer("/api/generate", request)["eval_count"] == 2
    assert "holds 256" in server.refusal("/api/generate", request | {"prompt": "a " * 300})
    assert "num_predict" in server.refusal("/api/generate", request | {"options": {"num_predict": 2.5}})
    server.answer("/v1/responses", {"input": "a", "reasoning": {"context": "auto", "mode": "standard"}} | act("say"))
    server.answer("/v1/messages", {"messages": HELLO, "max_tokens": 1, "diagnostics": {}})
