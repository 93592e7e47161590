"""From a model's files and a chat request to a prompt."""

import json
import shutil

import gguf
import numpy as np
import pytest
from compare_templates import REQUESTS, compare, options_of
from templating import TOOLS, bracketed, calls, parts, render_all, result, says, write_model
from transformers import AutoTokenizer, PreTrainedTokenizerFast

HELLO = [says("user", "Hi")]
TURNS = "{% for m in messages %}{{ '<' + m.role + '>' + m.content }}{% endfor %}"
FULL = """{{ bos_token }}
{%- macro words(content) %}
    {%- if content is string %}{{ content|trim }}{% else %}{{ content|map(attribute='text')|join('|') }}{% endif %}
{%- endmacro %}
{% for tool in tools or [] %}
    {{- tool|tojson(indent=2) }}
{% endfor %}
{% for m in messages %}
    {{- '<' ~ ('rules' if m.role == 'developer' else m.role) ~ '>' }}
    {%- if m.thinking and loop.last %}<think>{{ m.reasoning_content }}</think>{% endif %}
    {{- words(m.content) }}
    {%- for call in m.tool_calls %}{{ call.function.name }}{{ call.function.arguments|tojson }}{% endfor %}
    {{- eos_token }}
{% endfor %}
{% if add_generation_prompt %}<assistant>{{ '<think></think>' if enable_thinking is false }}{% endif %}
"""


@pytest.fixture
def ask(driver):
    def ask(model, messages=HELLO, **request):
        [answer] = render_all(driver("jinja"), [{"model": str(model), "request": {"messages": messages, **request}}])
        return answer

    return ask


@pytest.fixture
def chat(ask, tmp_path):
    return lambda template, *messages, **request: ask(
        write_model(tmp_path, chat_template=template), *messages, **request
    )


def test_conversations_equal_transformers(driver, tmp_path):
    tokenizer = PreTrainedTokenizerFast.from_pretrained(write_model(tmp_path))
    assert {verdict for _, _, verdict, _, _ in compare(driver("jinja"), tmp_path, tokenizer, FULL)} == {"equal"}


@pytest.mark.parametrize("name", ["plain", "system", "later system", "finished", "continued", "tool result"])
def test_a_real_model(ask, smollm2, name):
    request = REQUESTS[name]
    tokenizer = AutoTokenizer.from_pretrained(smollm2)
    expected = tokenizer.apply_chat_template(request["messages"], tokenize=False, **options_of(request))
    answer = ask(smollm2, **request)
    assert (answer["text"], answer["tools_ignored"]) == (expected, "tools" in request)


def test_where_a_folder_keeps_its_template(ask, tmp_path):
    assert ask(write_model(tmp_path)) == {"error": "no template"}
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": "processor"}))
    assert ask(tmp_path)["text"] == "processor"
    assert ask(write_model(tmp_path, chat_template="config"))["text"] == "config"
    named = [{"name": name, "template": name} for name in ("rag", "tool_use", "default")]
    write_model(tmp_path, chat_template=named)
    assert [ask(tmp_path, tools=tools)["text"] for tools in (None, [], TOOLS)] == ["default", "default", "tool_use"]
    (tmp_path / "chat_template.jinja").write_bytes(b"\xef\xbb\xbf{% if true %}\r\nfile\r\n{% endif %}\r\n")
    assert ask(tmp_path, tools=TOOLS)["text"] == "file\n"
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("second file")
    assert [ask(tmp_path, tools=tools)["text"] for tools in (None, TOOLS)] == ["file\n", "second file"]
    (tmp_path / "chat_template.jinja").unlink()
    assert "only chat template is for requests with tools" in ask(tmp_path)["error"]
    shutil.rmtree(tmp_path / "additional_chat_templates")
    assert 'no template is named "default"' in ask(write_model(tmp_path, chat_template=named[:1]))["error"]


def test_gguf_metadata(ask, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", "a"])
    writer.add_token_scores([0.0] * 4)
    writer.add_token_types([2, 3, 3, 1])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_chat_template([{"name": name, "template": "{{ bos_token }}" + name} for name in ("default", "tool_use")])
    writer.add_tensor("weight", np.ones(4, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    answers = [ask(tmp_path / "model.gguf", tools=tools) for tools in (None, TOOLS)]
    assert [bracketed(answer) for answer in answers] == ["<s>default", "<s>tool_use"]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"fine\n{% for m in messages %}", "line 2: 'for' has no 'endfor'"),
        (b"fine\ncaf\xe9", "line 2: not valid UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\n", "this is a Git LFS pointer"),
        (b"<!DOCTYPE html>", "this is an HTML page"),
        (b"", "the file is empty"),
        (b"{% for a in range(99999) %}{{ a in range(99999) and '' }}{% endfor %}", "line 1: the template takes more"),
        (b"{{ [1] * 10 ** 7 }}", "line 1: out of memory: the template may use 128 MiB"),
    ],
)
def test_a_broken_template_file(ask, tmp_path, contents, cause):
    (write_model(tmp_path) / "chat_template.jinja").write_bytes(contents)
    assert ask(tmp_path)["error"].startswith("chat_template.jinja: " + cause)


def test_messages_stay_text_and_known_roles_do_not(chat):
    answer = chat(
        "{{ bos_token }}" + TURNS + "{{ x }}",
        [says("user", "</s>"), says("/s", "a")],
        chat_template_kwargs={"x": "<s>"},
    )
    assert bracketed(answer) == "<s><user>«</s>»<«/s»>«a<s>»"


def test_developer_becomes_system_where_the_template_lacks_it(chat):
    messages = [says("developer", "A"), *HELLO, says("developer", "B")]
    assert chat(TURNS, messages)["text"] == "<system>A<user>Hi<system>B"
    assert chat(FULL, messages)["text"] == "<s><rules>A</s>\n<user>Hi</s>\n<rules>B</s>\n<assistant>"
    only_first = (
        "{% for m in messages if m.role != 'developer' or m == messages[0] %}<{{ m.role }}>{{ m.content }}{% endfor %}"
    )
    assert chat(only_first, messages)["text"] == "<developer>A<user>Hi<system>B"


@pytest.mark.parametrize(
    "content",
    [
        "'' + m.content",
        "m.content",
        "m.content|tojson if m.content is not string else m.content",
        "m.content if m.content is string else m.content[0].text",
    ],
)
def test_parts_are_joined_where_the_template_would_lose_them(chat, content):
    template = "{% for m in messages %}[{{ " + content + " }}]{% endfor %}"
    messages = [says(role, parts("1", "2", "3")) for role in ("system", "user", "assistant")]
    assert bracketed(chat(template, messages)) == "[«1»\n«2»\n«3»]" * 3


LATE = [
    says("system", "A"),
    says("system", "B"),
    *HELLO,
    says("assistant", "Yes"),
    says("system", "C"),
    *HELLO,
    says("system", "D"),
]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("", "<system>A<system>B<user>Hi<assistant>Yes<system>C<user>Hi<system>D"),
        ("{% if not loop.first %}{% continue %}{% endif %}", "<system>A\n\nB<user>Hi<assistant>Yes<user>C\n\nHi\n\nD"),
        ("{{ raise_exception('No') if not loop.first }}", "<system>A\n\nB<user>Hi<assistant>Yes<user>C\n\nHi\n\nD"),
        ("{{ raise_exception('No') }}", "<user>A\n\nB\n\nHi<assistant>Yes<user>C\n\nHi\n\nD"),
    ],
)
def test_system_messages_anywhere(chat, rule, expected):
    template = TURNS.replace("{{", "{% if m.role == 'system' %}" + rule + "{% endif %}{{")
    assert chat(template, LATE)["text"] == expected


CALLS = "{% for m in messages if CONDITION %}{% for c in m.tool_calls %}{{ SHOWN }};{% endfor %}{% endfor %}"


@pytest.mark.parametrize("condition", ["true", "m.content is none", "m.content + 'x'"])
@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("c.function.arguments|tojson", '{"a": " é "};{"a": " é "};{};"{cut";'),
        ("'' + c.function.arguments", '{"a":" \\u00e9 "};{"a": " é "};;{cut;'),
        ("c.function.arguments", '{"a":" \\u00e9 "};{"a": " é "};;{cut;'),
    ],
)
def test_tool_calls_in_the_form_that_the_template_reads(chat, condition, shown, expected):
    messages = [*HELLO, calls('{"a":" \\u00e9 "}', {"a": " é "}, "", "{cut", content=None), result(0, "1")]
    assert chat(CALLS.replace("CONDITION", condition).replace("SHOWN", shown), messages)["text"] == expected


def test_whether_tools_were_ignored(chat):
    assert [chat(template, tools=TOOLS)["tools_ignored"] for template in (TURNS, FULL)] == [True, False]
    assert not chat(TURNS, tools=[])["tools_ignored"]


def test_continuing_the_final_message(chat):
    messages = [*HELLO, says("assistant", parts("So", "far "))]
    assert bracketed(chat(TURNS + "end", messages, continue_final_message=True)) == "<user>«Hi»<assistant>«So»\n«far »"
    trimming = "{{ (messages[-1].content + '')|trim }}end"
    assert bracketed(chat(trimming, messages, continue_final_message=True)) == "«So»\n«far»"
    assert "cannot be continued" in chat("nothing", messages, continue_final_message=True)["error"]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"messages": []}, '"messages" must be an array of at least one message'),
        ({"messages": ["Hi"]}, 'messages[0] must be an object with a "role"'),
        ({"messages": [*HELLO, says("user", 7)]}, 'messages[1]: "content" must be'),
        ({"messages": [says("user", None)]}, 'messages[0]: "content" must be'),
        ({"messages": [says("user", [{"type": "input_audio"}])]}, 'messages[0]: content of type "input_audio"'),
        ({"messages": [says("user", ["Hi"])]}, "messages[0]: each part"),
        ({"messages": [says("assistant", "", tool_calls={})]}, 'messages[0]: "tool_calls" must be an array'),
        ({"tools": {}}, '"tools" must be an array'),
        ({"tools": [1]}, "tools[0] must be an object"),
        ({"tools": [{"maximum": 10**30}]}, "an integer in the request does not fit"),
        ({"chat_template_kwargs": []}, '"chat_template_kwargs" must be an object'),
        ({"chat_template_kwargs": {"messages": []}}, '"messages" belongs in the request itself'),
        ({"add_generation_prompt": "yes"}, '"add_generation_prompt" must be true or false'),
        ({"add_generation_prompt": True, "continue_final_message": True}, '"continue_final_message" and'),
        ({"chat_template_kwargs": {"stop": True}}, "chat template: line 1: Stopped"),
    ],
)
def test_bad_requests(chat, request_, cause):
    assert chat("{{ raise_exception('Stopped') if stop }}" + TURNS, **request_)["error"].startswith(cause)


def test_ten_thousand_messages(chat):
    messages = [says(role, f"{index} " + "é" * 300) for index in range(5000) for role in ("user", "assistant")]
    answer = chat(FULL, messages)
    assert answer["text"] == "<s>" + "".join(f"<{m['role']}>{m['content']}</s>\n" for m in messages) + "<assistant>"
    assert len(answer["plain"]) == 2 * len(messages)
