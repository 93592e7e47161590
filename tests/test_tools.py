"""Tool calls and reasoning in prompts and replies. The driver parses each reply at every cut of its text."""

import json
import re

import pytest
from round_trip_templates import round_trips
from templating import parts, render_all, says
from tool_formats import FORMATS, TOOLS, as_parts, assistant, outcome, tool, write_chat_model

HELLO = [says("user", "Hi")]
NOW, WRITE = ("now", {}), ("write", {"text": "a"})


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in FORMATS}
    for name, form in FORMATS.items():
        write_chat_model(folders[name], form.template, form.control.split())
    return folders


@pytest.fixture
def ask(driver, models):
    def ask(name, reply="", ends_turn=True, **request):
        job = {"model": str(models.get(name, name)), "request": {"messages": HELLO, "tools": TOOLS} | request}
        control = FORMATS[name].control.split() if name in FORMATS else ()
        return render_all(driver("reply_parser"), [job | {"reply": as_parts(reply, control), "ends_turn": ends_turn}])[
            0
        ]

    return ask


@pytest.fixture
def parse(ask):
    def parse(*arguments, **options):
        answer = ask(*arguments, **options)
        assert "error" not in answer
        return outcome(answer["events"])

    return parse


@pytest.mark.parametrize("name", FORMATS)
def test_calls_that_a_template_writes_come_back(driver, models, name):
    found, trips = round_trips(driver("reply_parser"), models[name], FORMATS[name].control.split())
    assert found == FORMATS[name].name
    for expected, got in trips:
        assert got == expected


def hermes(name="now", arguments="{}"):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def xml(name, **values):
    members = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{members}</function>\n</tool_call>"


ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
ADDRESSED = '<|channel|>commentary to=functions.write <|constrain|>json<|message|>{"text":"a"}'
REPLIES = [
    ("hermes", "  Plain <b>text</b> \n", ("", "  Plain <b>text</b> \n", [])),
    ("hermes", "\n<think>\nOne.\n\nTwo </thin.\n</think>\n\nSo.", ("One.\n\nTwo </thin.", "So.", [])),
    ("hermes", "<think>\n\n</think>\n\nSo.", ("", "So.", [])),
    ("hermes", "<think>Cut </thi", ("Cut </thi", "", [])),
    ("hermes", "Write <think>this</think>.", ("", "Write <think>this</think>.", [])),
    ("hermes", f"<think>Like {hermes()}</think>No.", (f"Like {hermes()}", "No.", [])),
    ("hermes", f"<think>Hm.</think>\nWait.\n\n{hermes()}\n{hermes()}\n", ("Hm.", "Wait.", [NOW, NOW])),
    ("hermes", f"Before.{hermes()} After.", ("", "Before.\n\nAfter.", [NOW])),
    ("hermes", f"A <tool_call> tag: {hermes()}", ("", "A <tool_call> tag:", [NOW])),
    ("hermes", f"{hermes()}\n<tool_response>Invented.", ("", "", [NOW])),
    ("hermes", '<tool_call>{"arguments":{"text":"a"},"name":"write"}', ("", "", [WRITE])),
    ("hermes", '<tool_call>{"name":"now"}</tool_call>', ("", "", [NOW])),
    ("hermes", hermes("write", json.dumps('{"text": "a"}')), ("", "", [WRITE])),
    ("hermes", hermes("write", '{"count": 1' + "0" * 30 + "}"), ("", "", [("write", {"count": 10**30})])),
    ("unknown", f"Wait. {hermes()}", ("", "Wait.", [NOW])),
    ("qwen-xml", "\nHm.\n</think>\n\n" + xml("write", text="a"), ("Hm.", "", [WRITE])),
    ("qwen-xml", "</think>" + xml("write", text="a").removeprefix("<tool_call>"), ("", "", [WRITE])),
    ("qwen-xml", "</think>" + xml("write", text="a <tool_call>"), ("", "", [("write", {"text": "a <tool_call>"})])),
    ("glm", "A </\u200bthink> tag.</think>So.", ("A </think> tag.", "So.", [])),
    (
        "glm",
        "</think><tool_call>write\n<arg_key>text</arg_key>\n<arg_value>a</arg_value>\n</tool_call>",
        ("", "", [WRITE]),
    ),
    ("llama3", '<|python_tag|>{"type": "function", "name": "now", "parameters": {}}', ("", "", [NOW])),
    (
        "llama3",
        '{"name": "now", "parameters": {}}; {"name": "write", "parameters": {"text": "a"}}',
        ("", "", [NOW, WRITE]),
    ),
    (
        "mistral",
        '[THINK]Hm.[/THINK]Wait.[TOOL_CALLS]now[ARGS]{}[TOOL_CALLS]write[ARGS]{"text": "a"}',
        ("Hm.", "Wait.", [NOW, WRITE]),
    ),
    ("mistral", "[TOOL_\u200bCALLS]now[AR\u200bGS]{}", ("", "[TOOL_CALLS]now[ARGS]{}", [])),
    (
        "gemma4",
        "<|channel>thought\nHm.\n<channel|><|tool_call>call:now{}<tool_call|><|tool_response>x",
        ("Hm.", "", [NOW]),
    ),
    ("gemma4", '<|tool_call>call:write{<|"|>text<|"|>: <|"|>a<|"|>}<tool_call|>', ("", "", [WRITE])),
    ("harmony", ANALYSIS + "<|channel|>final<|message|>An <|e\u200bnd|>.", ("Hm.", "An <|end|>.", [])),
    ("harmony", ANALYSIS + ADDRESSED + "<|call|>More.", ("Hm.", "", [WRITE])),
    ("harmony", "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant" + ADDRESSED, ("", "Wait.", [WRITE])),
    ("harmony", ANALYSIS * 2 + "<|channel|>final<|message|>So.", ("Hm.\n\nHm.", "So.", [])),
]


@pytest.mark.parametrize(("name", "reply", "expected"), REPLIES)
def test_replies_are_sorted(parse, name, reply, expected):
    assert parse(name, reply) == expected


NOT_CALLS = [
    *(("hermes", text) for text in ("a < b <tool", "<tool_call>", "<tool_calls>{}", "<thinking>", hermes("missing"))),
    *(
        ("hermes", hermes("write", text))
        for text in ("{'a': 1}", '{"a": NaN}', '{"a": 1,}', '{"a": 01}', '{"a": "\n"}')
    ),
    *(("hermes", hermes("write", text)) for text in ("[]", '"words"', '{"a": "\\x"}', '{"a":' * 200 + "1" + "}" * 200)),
    ("hermes", '<tool_call>{"name": "write", "text": "a"}</tool_call>'),
    ("hermes", '<tool_call>{"name": "now"} and</tool_call>'),
    ("qwen-xml", xml("writer", text="a")),
    ("qwen-xml", xml("write", text="a").replace("</parameter>", "")),
    ("qwen-xml", "<tool_call><function=write><parameter=text>Call it so: " + xml("now")),
    ("llama3", '{"name": "Ada", "born": 1815}'),
    ("llama3", 'Write {"name": "now", "parameters": {}}'),
    ("mistral-list", '[TOOL_CALLS][{"name": "now", "arguments": {}}, oops]'),
    ("gemma4", "<|tool_call>call:write{text:bare}<tool_call|>"),
    ("harmony", "<|channel|>analysis to=python<|message|>print(1)"),
    ("harmony", "No header."),
]


@pytest.mark.parametrize(("name", "reply"), NOT_CALLS)
def test_what_is_not_a_call_is_content(parse, name, reply):
    assert parse(name, reply, think=False) == ("", reply, [])


WHOLE_CALLS = {
    "hermes": hermes("write", '{"text": "a"}'),
    "qwen-xml": xml("write", text="a"),
    "glm": "<tool_call>write<arg_key>text</arg_key><arg_value>a</arg_value></tool_call>",
    "llama3": '{"name": "write", "parameters": {"text": "a"}}',
    "mistral-list": '[TOOL_CALLS][{"name": "write", "arguments": {"text": "a"}}]',
    "mistral-id": '[TOOL_CALLS]write[CALL_ID]abcdefghi[ARGS]{"text": "a"}',
    "gemma4": '<|tool_call>call:write{text:<|"|>a<|"|>}<tool_call|>',
    "harmony": "to=functions.write<|channel|>commentary json<|message|>" + '{"text":"a"}',
}


@pytest.mark.parametrize(("name", "call"), WHOLE_CALLS.items())
def test_a_truncated_call_is_content(driver, models, name, call):
    request = {"messages": HELLO, "tools": TOOLS, "think": False}
    texts = [call[:length] for length in range(3, len(call) + 1)]
    control = FORMATS[name].control.split()
    jobs = [{"model": str(models[name]), "request": request, "reply": as_parts(text, control)} for text in texts]
    got = [outcome(answer["events"]) for answer in render_all(driver("reply_parser"), jobs)]
    assert got == [("", text, []) for text in texts[:-1]] + [("", "", [WRITE])]


def test_the_schema_gives_bare_values_their_types(parse):
    cases = [
        ({"type": "string"}, "12", "12"),
        ({"type": "string"}, '"quoted"', '"quoted"'),
        ({"type": "integer"}, " 12 ", 12),
        ({"type": "integer"}, "twelve", "twelve"),
        ({"type": "boolean"}, "True", True),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "null"]}, "[1]", "[1]"),
        ({"anyOf": [{"type": "string"}, {"type": "array"}]}, "[1]", [1]),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/$defs/code"}, "7", "7"),
        ({"$ref": "#/$defs/loop"}, "7", 7),
        ({}, '{"a": 1}', {"a": 1}),
        ({}, "1 2", "1 2"),
    ]
    described = tool("f", {f"k{index}": case[0] for index, case in enumerate(cases)})
    described["function"]["parameters"]["$defs"] = {"code": {"type": "string"}, "loop": {"$ref": "#/$defs/loop"}}
    reply = xml("f", **{f"k{index}": case[1] for index, case in enumerate(cases)})
    [(_, arguments)] = parse("qwen-xml", reply, tools=[described], think=False)[2]
    assert list(arguments.values()) == [case[2] for case in cases]


def test_a_long_call_is_not_read_again_for_each_character(parse):
    text = "</parameter> {line}\n" * 50_000
    assert parse("qwen-xml", xml("write", text=text), think=False) == ("", "", [("write", {"text": text})])


def test_the_request_limits_the_calls(parse):
    assert parse("hermes", hermes() * 2, parallel_tool_calls=False) == ("", "", [NOW])
    two = '[TOOL_CALLS][{"name": "now"}, {"name": "now"}]'
    assert parse("mistral-list", two, parallel_tool_calls=False) == ("", "", [NOW])
    assert parse("hermes", hermes(), tool_choice="none") == parse("hermes", hermes(), tools=[]) == ("", hermes(), [])
    quoted = json.dumps({"example": xml("now").replace("\n", "")})
    assert parse("qwen-xml", quoted, think=False, response_format={"type": "json_object"}) == ("", quoted, [])


def test_a_continued_message_goes_on_where_it_was(parse):
    def go_on(start, reply):
        return parse("hermes", reply, messages=[*HELLO, says("assistant", start)], continue_final_message=True)

    assert go_on("<think>So", " far.</think>Done.") == (" far.", "Done.", [])
    assert go_on("The tag", " <think> opens it.") == ("", " <think> opens it.", [])


OFF = [{"think": False}, {"reasoning_effort": "none"}, {"chat_template_kwargs": {"enable_thinking": False}}]


@pytest.mark.parametrize("off", OFF)
def test_every_spelling_switches_thinking_off(ask, off):
    assert ask("qwen-xml", **off)["prompt"].endswith("(assistant)<think></think>")
    assert ask("glm", **off)["prompt"].endswith("(assistant)<think>\n</think>\n\n")
    assert ask("harmony", tools=[], **off)["prompt"].endswith("[low]<|start|>assistant<|channel|>final<|message|>")
    for name in ("qwen-xml", "glm", "harmony"):
        assert ask(name, "So.", tools=[], **off)["events"] == [[1, 0, "So."]]


def test_efforts_reach_the_template(ask):
    assert ask("harmony", think="medium")["prompt"].endswith("[medium]<|start|>assistant")
    assert ask("harmony", reasoning_effort="xhigh")["prompt"].endswith("[high]<|start|>assistant")
    assert ask("qwen-xml", think=False, chat_template_kwargs={"enable_thinking": True})["prompt"].endswith("<think>")


ALTERNATING = """{% for m in messages %}
{{ raise_exception('roles must alternate') if m.role != ['user', 'assistant'][loop.index0 % 2] -}}
({{ m.role }}){{ m.content }}
{%- endfor %}"""
RESULTS = [says("tool", parts("B1", "B2"), tool_call_id="call_1"), says("tool", "A", tool_call_id="call_0")]


def test_a_template_without_tools_or_a_system_role_is_told_everything(ask, tmp_path):
    write_chat_model(tmp_path, ALTERNATING)
    messages = [says("system", "Rules."), *HELLO, says("assistant", "Wait."), assistant([NOW, WRITE]), *RESULTS]
    messages.append(says("user", "And?"))
    history = (
        "Hi(assistant)Wait.\n" + hermes() + "\n" + hermes("write", '{"text": "a"}') + "(user)"
        "<tool_response>\nA\n</tool_response>\n<tool_response>\nB1\nB2\n</tool_response>\nAnd?"
    )
    prompt = ask(tmp_path, messages=messages)["prompt"]
    assert prompt.startswith("(user)Rules.\n\n")
    assert prompt.endswith(history)
    listed = prompt.split("<tools>\n")[1].split("</tools>")[0].splitlines()
    assert list(map(json.loads, listed)) == [each["function"] for each in TOOLS]
    assert ask(tmp_path, messages=messages, tool_choice="none")["prompt"] == "(user)Rules.\n\n" + history


@pytest.mark.parametrize("name", ["llama3", "harmony"])
def test_a_template_for_single_calls_gets_each_with_its_result(ask, name):
    prompt = ask(name, messages=[*HELLO, assistant([NOW, WRITE]), *RESULTS])["prompt"].split("Hi")[1]
    places = [prompt.index(word) for word in ("now", "(tool call_0)A", "write", "(tool call_1)B1")]
    assert places == sorted(places)


def test_calls_without_ids_get_them(ask):
    calls = {"role": "assistant", "tool_calls": [{"function": {"name": "now", "arguments": {}}}] * 2}
    prompt = ask("mistral-id", messages=[*HELLO, calls, says("tool", "A"), says("tool", "B")])["prompt"]
    first, second = re.findall(r"CALL_ID\](\w+)", prompt)
    assert first != second
    assert f"(tool {first})A</s>(tool {second})B" in prompt


def test_a_tool_needs_only_a_name(ask):
    assert '"name": "bare"' in ask("hermes", tools=[{"type": "function", "function": {"name": "bare"}}])["prompt"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tools": [tool("a"), tool("a")]}, 'tools[1]: an earlier tool is also named "a"'),
        ({"tools": [tool("a<b")]}, "a name cannot hold"),
        ({"tools": [{"type": "web_search"}]}, '"web_search" is not supported'),
        ({"tools": [tool("a", parameters="none")]}, '"parameters"'),
        ({"tools": [7]}, "tools[0]: must be an object"),
        ({"tools": [], "tool_choice": "required"}, 'needs "tools"'),
        ({"tool_choice": "any"}, '"tool_choice" must be'),
        ({"tool_choice": {"type": "function", "function": {"name": "gone"}}}, '"gone"'),
        ({"parallel_tool_calls": "no"}, '"parallel_tool_calls"'),
        ({"reasoning_effort": "great"}, '"reasoning_effort" must be'),
        ({"chat_template_kwargs": {"enable_thinking": "false"}}, '"enable_thinking"'),
        ({"messages": [None, assistant([NOW])]}, "messages[0]"),
    ],
)
def test_bad_requests_are_refused_by_name(ask, fields, cause):
    assert cause in ask("hermes", **fields)["error"]
    assert "error" in ask("unknown", **fields)
