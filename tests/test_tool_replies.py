"""Tools and thinking from end to end: forced and strict calls, schemas after thinking, and `inlay run`."""

import json
import os
import pty

import jsonschema
import pytest
from scheduling import FINISH, TOOL_CALL, Reply, Scheduler
from talker import as_options
from templating import says
from tool_formats import FORMATS, assistant, outcome, tool, write_chat_model


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


SHORT = {"type": "string", "maxLength": 6}
SCHEMAS = {
    "paint": closed(
        colour={"enum": ["red", "7"]},
        coats={"type": "integer", "minimum": 1, "maximum": 9},
        note=SHORT,
        code={"type": "string", "pattern": "^[0-9]{3}$"},
    ),
    "plot": closed(points={"type": "array", "items": closed(label=SHORT, shown={"type": "boolean"}), "maxItems": 2}),
    "now": closed(),
}
TOOLS = [tool(name, parameters=schema) for name, schema in SCHEMAS.items()]
STRICT = [tool(name, parameters=schema, strict=True) for name, schema in SCHEMAS.items()]
ANSWER = {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMAS["paint"]}}
HELLO = [says("user", "Hi")]
CALL = '<tool_call>{"name": "now", "arguments": {}}</tool_call>'
WORDS = ["<think>", "</think>", "<tool_call>", "</parameter>", "Hm.", "Done.", CALL, " " + CALL]


class Model:
    def __init__(self, driver, folder, form):
        control = form.control.split()
        self.folder = folder
        self.tokenizer = write_chat_model(folder, form.template, control, [w for w in WORDS if w not in control])
        self.scheduler = Scheduler(driver("schedule"), folder)

    def bias(self, biases):
        ids = {self.tokenizer.token_to_id(spelling): bias for spelling, bias in biases.items()}
        return {"logit_bias": {token: bias for token, bias in ids.items() if token is not None}}

    def script(self, *spellings):
        biases = {spelling: 100 - 0.2 * index for index, spelling in enumerate((*spellings, "</s>"))}
        return self.bias(biases) | {"presence_penalty": 2, "temperature": 0}

    def ask(self, **request):
        return choices(self.scheduler, {"messages": HELLO, "max_tokens": 2000, "temperature": 1, "seed": 1} | request)


def choices(scheduler, request):
    """The reasoning, content, calls and finish reason of each."""
    reply = scheduler.ask(request)
    assert not reply.error
    return [
        (
            *outcome([(kind, call, text) for kind, own, call, text in reply.events if own == choice]),
            json.loads(reply.texts(FINISH, choice)[0])["finish_reason"],
        )
        for choice in range(request.get("n", 1))
    ]


@pytest.fixture(scope="module")
def models(driver, tmp_path_factory):
    made = {name: Model(driver, tmp_path_factory.mktemp(name), form) for name, form in FORMATS.items()}
    yield made
    for model in made.values():
        model.scheduler.close()


def check_calls(calls):
    for name, arguments in calls:
        jsonschema.validate(arguments, SCHEMAS[name])


def named(name):
    return {"type": "function", "function": {"name": name}}


THINKERS = ["hermes", "qwen-xml", "glm", "mistral", "gemma4", "harmony"]
SHORT_THOUGHTS = dict.fromkeys(["<think>", "</think>", "[THINK]", "[/THINK]", "<|channel>", "<channel|>", "<|end|>"], 3)


@pytest.mark.parametrize("think", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_a_random_model_makes_the_calls_that_are_forced(models, name, think):
    model = models[name]
    settings = {"tools": TOOLS, "think": think, "n": 12} | model.bias(SHORT_THOUGHTS)
    required = model.ask(tool_choice="required", **settings)
    once = model.ask(tool_choice="required", parallel_tool_calls=False, **settings)
    chosen = model.ask(tool_choice=named("paint"), **settings)
    for _, content, calls, finish in required + once + chosen:
        assert (content, finish) == ("", "tool_calls")
        check_calls(calls)
    assert {call[0] for choice in required + once for call in choice[2]} == set(SCHEMAS)
    assert any(len(choice[2]) > 1 for choice in required) == (name not in ("llama3", "harmony"))
    assert {len(choice[2]) for choice in once} == {1}
    assert {tuple(call[0] for call in choice[2]) for choice in chosen} == {("paint",)}
    assert any(choice[0] for choice in required + once + chosen) == (think and name in THINKERS)


@pytest.mark.parametrize("think", [False, True])
@pytest.mark.parametrize("name", THINKERS)
def test_a_schema_holds_with_and_without_thinking(models, name, think):
    replies = models[name].ask(response_format=ANSWER, think=think, n=12, **models[name].bias(SHORT_THOUGHTS))
    for _, content, calls, finish in replies:
        jsonschema.validate(json.loads(content), SCHEMAS["paint"])
        assert (calls, finish) == ([], "stop")
    assert any(choice[0] for choice in replies) == think


@pytest.mark.parametrize("name", THINKERS)
def test_thinking_ends_at_its_budget(models, name):
    model = models[name]
    stubborn = model.bias(dict.fromkeys(["</think>", "[/THINK]", "<channel|>", "<|end|>"], -100) | {"Hm.": 20})
    stubborn["logit_bias"] |= model.bias(dict.fromkeys(["<think>", "[THINK]", "<|channel>"], 9))["logit_bias"]
    settings = {"think": True, "max_reasoning_tokens": 12, "n": 8} | stubborn
    answers = model.ask(response_format=ANSWER, **settings)
    calling = model.ask(tools=TOOLS, tool_choice=named("paint"), **settings)
    for _, content, _, _ in answers:
        jsonschema.validate(json.loads(content), SCHEMAS["paint"])
    assert {choice[3] for choice in calling} == {"tool_calls"}
    assert 11 <= max(choice[0].count("Hm.") for choice in answers + calling) <= 12


OPENERS = {"llama3": "{", "gemma4": "<|tool_call>", "harmony": "<|channel|>"}
OPENERS |= {name: "[TOOL_CALLS]" for name in FORMATS if name.startswith("mistral")}


@pytest.mark.parametrize("name", FORMATS)
def test_strict_tools_are_enforced_but_not_forced(models, name):
    model = models[name]
    opener = OPENERS.get(name, "<tool_call>")
    replies = model.ask(tools=STRICT, think=False, n=24, **model.bias({opener: 4.5, "</s>": 5}))
    for _, content, calls, finish in replies:
        check_calls(calls)
        assert finish == ("tool_calls" if calls else "stop")
        assert not content.lstrip().startswith(opener) if name == "llama3" else opener not in content
    assert {bool(choice[2]) for choice in replies} == {False, True}


@pytest.mark.parametrize("name", ["hermes", "llama3", "harmony"])
def test_with_tools_and_a_schema_the_reply_is_a_call_or_the_answer(models, name):
    replies = models[name].ask(tools=STRICT, response_format=ANSWER, think=False, n=24)
    for _, content, calls, _ in replies:
        check_calls(calls or [("paint", json.loads(content))])
    assert {bool(choice[2]) for choice in replies} == {False, True}


@pytest.mark.parametrize("name", ["hermes", "qwen-xml", "glm", "gemma4"])
def test_loose_and_missing_schemas_give_calls_too(models, name):
    options = {"either": {"anyOf": [SHORT, {"type": "null"}]}, "ratio": {"type": "number", "minimum": 0, "maximum": 1}}
    loose = {"type": "object", "properties": options | {"any": {}, "map": {"type": "object", "maxProperties": 1}}}
    loose["required"] = list(options)
    tools = [tool("loose", parameters=loose), {"type": "function", "function": {"name": "bare"}}]
    closers = ["</parameter>", "</arg_value>", '"', '<|"|>', "}", "]", ":"]
    settings = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "think": False, "n": 32}
    replies = models[name].ask(**settings, max_tokens=300, **models[name].bias(dict.fromkeys(closers, 3)))
    whole = [choice[2] for choice in replies if choice[3] != "length"]
    for [(called, arguments)] in whole:
        jsonschema.validate(arguments, loose if called == "loose" else closed())
    assert {key for [(_, arguments)] in whole for key in arguments} >= {"either", "ratio"}


@pytest.mark.parametrize("key", ["dc:title", "a,b", "", " a", "two\nlines"])
def test_gemma_quotes_a_key_that_cannot_stand_bare(models, key):
    odd = tool("f", parameters=closed(**{key: {"const": 1}}))
    [(_, _, calls, _)] = models["gemma4"].ask(
        tools=[odd], tool_choice="required", parallel_tool_calls=False, think=False
    )
    assert calls == [("f", {key: 1})]


@pytest.mark.parametrize(("name", "key"), [("qwen-xml", "a\nb"), ("qwen-xml", "a>b"), ("glm", "a</arg_key>")])
def test_a_key_that_tags_cannot_hold_is_refused(models, name, key):
    request = {"messages": HELLO, "tools": [tool("f", parameters=closed(**{key: SHORT}))], "tool_choice": "required"}
    with pytest.raises(Exception, match="cannot write a parameter named"):
        models[name].ask(**request)


def test_a_cancelled_reply_gives_up_the_call_that_it_held(models):
    model = models["hermes"]
    endless = tool("f", parameters=closed(text={"type": "string"}))
    request = {"messages": HELLO, "tools": [endless], "tool_choice": "required", "think": False, "logprobs": True}
    number = model.scheduler("submit", request | model.bias({'"': -100}))
    events = model.scheduler.read(number, 80)
    model.scheduler("cancel", number)
    reply = Reply(events + model.scheduler.read(number))
    assert reply.text().lstrip().startswith('<tool_call>\n{"name": "f"')
    assert not reply.texts(TOOL_CALL)


def test_a_keyword_that_cannot_be_enforced_is_refused_by_name(models):
    odd = closed(items={"type": "array", "uniqueItems": True, "contains": {"type": "string"}})
    ask = models["hermes"].scheduler
    for fields in ({"tools": [tool("odd", parameters=odd, strict=True)]}, {"tool_choice": "required"}):
        [error] = ask("all", {"messages": HELLO, "tools": [tool("odd", parameters=odd)]} | fields)
        assert '"odd"' in error
        assert "uniqueItems" in error or "contains" in error
    assert models["hermes"].ask(tools=[tool("odd", parameters=odd)], max_tokens=1)


def test_free_calls_and_their_finish_reasons(models):
    model, now = models["hermes"], ("now", {})
    request = {"tools": TOOLS} | model.script("<think>", "Hm.", "</think>", "Done.", CALL, " " + CALL)
    assert model.ask(**request) == [("Hm.", "Done.", [now, now], "tool_calls")]
    assert model.ask(**request, parallel_tool_calls=False) == [("Hm.", "Done.", [now], "tool_calls")]
    assert model.ask(**request, max_tokens=5) == [("Hm.", "Done.", [now], "length")]
    assert model.ask(**request, stop='"arguments"') == [("Hm.", 'Done.<tool_call>{"name": "now", ', [], "stop")]
    assert model.scheduler("capabilities")["tool_format"] == "hermes"


def test_what_is_switched_off_cannot_begin(models):
    model = models["mistral"]
    script = model.script("[THINK]", "Hm.", "[/THINK]") | {"max_tokens": 2}
    assert model.ask(**script)[0][:2] == ("Hm.", "")
    assert model.ask(think=False, **script)[0][0] == ""
    model = models["hermes"]
    assert model.ask(tools=TOOLS, tool_choice="none", **model.script("<tool_call>", "Done."))[0][1:3] == ("Done.", [])


def test_run_shows_thinking_only_on_a_terminal(inlay, models):
    model = models["hermes"]
    arguments = "run", model.folder, "Hi", *as_options(model.script("<think>", "Hm.", "</think>", "Done."))
    piped = inlay.run(*arguments)
    assert (piped.stdout, piped.stderr) == ("Done.\n", "")
    ours, theirs = pty.openpty()
    assert inlay(*arguments, stderr=theirs) == "Done.\n"
    assert b"\033[2mHm.\033[0m" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_smollm2_makes_forced_calls_and_reads_the_result(driver, smollm2):
    schema = closed(city={"type": "string", "maxLength": 30}, days={"type": "integer", "minimum": 1, "maximum": 7})
    tools = [tool("forecast", description="The weather in a city.", parameters=schema)]
    question = [says("user", "What is the weather in Paris for the next 3 days?")]
    scheduler = Scheduler(driver("schedule"), smollm2)
    request = {"messages": question, "tools": tools, "max_tokens": 80, "seed": 1}
    replies = choices(scheduler, request | {"tool_choice": named("forecast"), "n": 4})
    for _, content, [(name, arguments)], finish in replies:
        assert (content, name, finish) == ("", "forecast", "tool_calls")
        jsonschema.validate(arguments, schema)
    assert any("Paris" in choice[2][0][1]["city"] for choice in replies)
    history = [*question, assistant(replies[0][2]), says("tool", "It will be 23 degrees.", tool_call_id="call_0")]
    [(_, content, _, _)] = choices(
        scheduler, request | {"messages": history, "tool_choice": "none", "temperature": 0, "max_tokens": 40}
    )
    assert "23" in content
    scheduler.close()
