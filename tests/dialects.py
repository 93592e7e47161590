"""A server with every kind of model, and one call for each dialect."""

import embedders
import pytest
import transformers
from serving import HELLO, Server, act, build_actor
from sighted import GEMMA3

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ZONE = {"type": "object", "properties": {"zone": {"type": "integer"}}, "required": ["zone"]}
FUNCTIONS = [
    {"name": "weather", "description": "Sky", "parameters": CITY},
    {"name": "clock", "description": "Time", "parameters": ZONE},
]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
FLAT_TOOLS = [{"type": "function"} | function for function in FUNCTIONS]
ANTHROPIC_TOOLS = [
    {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]} for f in FUNCTIONS
]
PERFORMANCE = act("think", "thought", "say", "call", "called", "call again")
CALLS = [("weather", {"city": "  San José\n"}), ("clock", {"zone": 9})]
GRADE = {"type": "integer", "minimum": 10, "maximum": 14, "multipleOf": 7}
SCHEMA = {"type": "object", "properties": {"n": GRADE}, "required": ["n"], "additionalProperties": False}
SEEDED = {"seed": 5, "temperature": 1}
TEXTS = ["the cat sat", "a dog", "rain"]


def serve_every_kind(inlay, talker, tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    (root / "talker").symlink_to(talker.folder)
    (root / "seer").mkdir()
    GEMMA3.save(root / "seer")
    build_actor(talker, root / "actor")
    talker.changed(root / "base", tokenizer_config={"chat_template": None})
    embedders.save(root / "embedder", "bert")
    embedders.save(root / "reranker", "bert", transformers.AutoModelForSequenceClassification, num_labels=1)
    with Server(inlay, *[root / name for name in ("talker", "actor", "seer", "base", "embedder", "reranker")]) as made:
        made.root = root
        yield made


def chat(server, messages=HELLO, model="talker", **settings):
    return server.openai.chat.completions.create(model=model, messages=messages, extra_body=settings)


def chunks(server, messages=HELLO, model="talker", **settings):
    return list(server.openai.chat.completions.create(model=model, messages=messages, stream=True, extra_body=settings))


def message(server, streams, model="actor", messages=HELLO, max_tokens=50, **settings):
    request = {"model": model, "messages": messages, "max_tokens": max_tokens, "extra_body": settings}
    if not streams:
        return server.anthropic.messages.create(**request)
    with server.anthropic.messages.stream(**request) as stream:
        return stream.get_final_message()


def response(server, streams, model="actor", input="Hello", **settings):
    if not streams:
        return server.openai.responses.create(model=model, input=input, extra_body=settings)
    with server.openai.responses.stream(model=model, input=input, extra_body=settings) as stream:
        events = list(stream)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    final = events[-1].response
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert [item.id for item in done] == [item.id for item in final.output]
    for index, item in enumerate(final.output):
        pieces = [event.delta for event in events if event.type.endswith(".delta") and event.output_index == index]
        if item.type != "custom_tool_call":
            assert "".join(pieces) == (item.arguments if item.type == "function_call" else item.content[0].text)
    return final


def ollama_lines(server, streams, model="actor", messages=HELLO, **request):
    result = server.ollama.chat(model, messages, stream=streams, **request)
    lines = list(result) if streams else [result]
    assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
    return lines


def parts(*texts, kind="text"):
    return [{"type": kind, "text": text} for text in texts]


either_way = pytest.mark.parametrize("streams", [False, True])
