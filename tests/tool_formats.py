"""A small template for each format of tool calls, and tiny random models that have them."""

import json
import re
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import save_file
from templating import write_model
from tokenizers import AddedToken, Tokenizer

TEMPLATE = """
{%- macro gemma(value) %}
    {%- if value is string %}<|"|>{{ value }}<|"|>
    {%- elif value is mapping %}
        {{- '{' }}{% for key in value %}{{ key }}:{{ gemma(value[key]) }}{{ ',' if not loop.last }}{% endfor %}{{ '}' }}
    {%- elif value is sequence %}[{% for item in value %}{{ gemma(item) }}{{ ',' if not loop.last }}{% endfor %}]
    {%- else %}{{ value|tojson }}{% endif %}
{%- endmacro %}
{%- macro bare(value) %}{{ value|tojson if value is iterable and value is not string else value }}{% endmacro %}
{%- for tool in tools or [] %}{{ tool.function.description + tool.function|tojson }}{% endfor %}
{%- for m in messages %}
    {%- if m.role != 'assistant' %}({{ m.role }}{{ ' ' + m.tool_call_id if m.role == 'tool' }}){{ m.content }}
    {%- else %}HEADER{{ m.content }}
        {%- for call in m.tool_calls %}
            {%- set name, arguments = call.function.name, call.function.arguments %}CALL
        {%- endfor %}
    {%- endif %}</s>
{%- endfor %}
{%- if add_generation_prompt %}HEADER{{ '' }}OPENING{% endif %}"""
ONLY_ONE = "{{ raise_exception('one call at a time') if loop.index > 1 }}"
SHORT_ID = "{{ raise_exception('ids have nine characters') if call.id|length != 9 }}"


@dataclass
class Format:
    name: str
    call: str
    control: str = ""
    header: str = "(assistant)"
    opening: str = ""

    @property
    def template(self):
        return (
            TEMPLATE.replace("CALL\n", self.call + "\n").replace("HEADER", self.header).replace("OPENING", self.opening)
        )


HERMES = """{{ '<tool_call>\\n' }}{{ {'name': name, 'arguments': arguments}|tojson }}{{ '\\n</tool_call>\\n' }}"""
XML = (
    "<tool_call>\n<function={{ name }}>\n{% for key in arguments %}<parameter={{ key }}>\n"
    "{{ bare(arguments[key]) }}\n</parameter>\n{% endfor %}</function>\n</tool_call>"
)
GLM = (
    "<tool_call>{{ name }}{% for key in arguments %}<arg_key>{{ key }}</arg_key>"
    "<arg_value>{{ bare(arguments[key]) }}</arg_value>{% endfor %}</tool_call>"
)
LIST = (
    "{{ '[TOOL_CALLS] [' if loop.first }}{{ {'name': name, 'arguments': arguments, 'id': call.id}|tojson }}"
    "{{ ']' if loop.last else ', ' }}"
)
HARMONY = (
    "{% if loop.first %} to=functions.{{ name }}<|channel|>commentary json"
    "<|message|>{{ arguments|tojson }}<|call|>{% endif %}"
)
FORMATS = {
    "hermes": Format("hermes", HERMES, opening="{{ '<think></think>' if enable_thinking is false }}"),
    "qwen-xml": Format(
        "qwen-xml", XML, "<tool_call> </tool_call>", opening="<think>{{ '</think>' if enable_thinking is false }}"
    ),
    "glm": Format("glm", GLM, "<think> </think> <arg_key> </arg_key> <arg_value> </arg_value>", opening="<think>"),
    "llama3": Format(
        "llama3",
        ONLY_ONE + "{{ {'name': name, 'parameters': arguments}|tojson }}",
        "<|python_tag|> <|eom_id|>",
        header="assistant<|end_header_id|>",
    ),
    "mistral-list": Format("mistral-list", SHORT_ID + LIST, "[TOOL_CALLS]"),
    "mistral-id": Format(
        "mistral",
        SHORT_ID + "[TOOL_CALLS]{{ name }}[CALL_ID]{{ call.id }}[ARGS]{{ arguments|tojson }}",
        "[TOOL_CALLS] [CALL_ID] [ARGS]",
    ),
    "mistral": Format(
        "mistral",
        "[TOOL_CALLS]{{ name }}[ARGS]{{ arguments|tojson }}",
        "[TOOL_CALLS] [ARGS] [THINK] [/THINK]",
        opening="{# It may [THINK]. #}",
    ),
    "gemma4": Format(
        "gemma4",
        "<|tool_call>call:{{ name }}{{ gemma(arguments) }}<tool_call|>",
        '<|tool_call> <tool_call|> <|"|> <|channel> <channel|> <|tool_response>',
        opening="{{ '<|channel>thought\\n<channel|>' if enable_thinking is false }}",
    ),
    "harmony": Format(
        "harmony",
        HARMONY,
        "<|start|> <|channel|> <|constrain|> <|message|> <|end|> <|call|>",
        header="{{ '[' ~ reasoning_effort ~ ']' if reasoning_effort }}<|start|>assistant",
    ),
    "unknown": Format("described", "CALLING {{ name }} WITH {{ arguments|tojson }}"),
}


def write_chat_model(folder, template, control=(), words=()):
    """A random model with a token for each byte, and for each of these. Its logits are small, as the talker's are."""
    write_model(folder, chat_template=template)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(list(control))
    tokenizer.add_tokens([AddedToken(word, normalized=False) for word in words])
    tokenizer.save(str(folder / "tokenizer.json"))
    size, width = tokenizer.get_vocab_size(), 32
    config = {"vocab_size": size, "hidden_size": width, "intermediate_size": width, "max_position_embeddings": 8192}
    config |= {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 1, "tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": tokenizer.token_to_id("</s>")}))
    matrices = [f"self_attn.{letter}_proj" for letter in "qkvo"] + [f"mlp.{n}_proj" for n in ("gate", "up", "down")]
    shapes = {f"layers.0.{name}": (width, width) for name in matrices} | {"embed_tokens": (size, width)}
    shapes |= {"layers.0.input_layernorm": width, "layers.0.post_attention_layernorm": width, "norm": width}
    random = np.random.default_rng(0)
    weights = {
        f"model.{name}.weight": random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()
    }
    weights["model.norm.weight"][:] = 0.005
    save_file(weights, folder / "model.safetensors")
    return tokenizer


def as_parts(reply, control):
    """For tests/drivers/reply_parser.c. A zero-width space in a control token's spelling makes it text."""
    pieces = re.split(f"({'|'.join(map(re.escape, control))})", reply) if control else [reply]
    return [[piece] if index % 2 else piece.replace("\u200b", "") for index, piece in enumerate(pieces)]


def tool(name, properties=None, **fields):
    parameters = {"type": "object", "properties": properties or {}}
    return {
        "type": "function",
        "function": {"name": name, "description": "Does it.", "parameters": parameters} | fields,
    }


def typed(name):
    return {"type": name, "description": "A value."}


KINDS = {"text": "string", "code": "string", "count": "integer", "ratio": "number", "force": "boolean"}
WRITE = tool("write", {key: typed(kind) for key, kind in KINDS.items()})
WRITE["function"]["parameters"]["properties"] |= {
    "lines": typed("array") | {"items": {"type": "string"}},
    "options": typed("object") | {"properties": {"deep": typed("object")}},
}
TOOLS = [WRITE, tool("write_all", {"text": typed("string")}), tool("now")]
ROUND_TRIPS = [
    [("write", {"text": "plain"})],
    [("now", {})],
    [("write", {"text": '\n  two\tspaces, "quotes" \\ {braces} <b> é 🙂 \n\n', "code": "007"})],
    [("write", {"code": "true", "count": -12345678901234567, "ratio": 0.25, "force": False, "text": ""})],
    [("write", {"lines": ["a", " b,c]"], "options": {"deep": {"list": [1, {"x": True}], "empty": {}}}})],
    [("write", {"text": "</parameter> and </arg_value> and </tool_call> are tags", "count": 1})],
    [("write_all", {"text": "first"}), ("now", {}), ("write", {"text": "third"})],
]


def assistant(calls, **fields):
    made = [
        {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": None, "tool_calls": made} | fields


def outcome(events):
    """The reasoning, the content and the calls, from events as [kind, call, text]."""
    content, reasoning, starts, arguments = ([e for e in events if e[0] == kind] for kind in (1, 2, 3, 4))
    assert [e[1] for e in starts] == [e[1] for e in arguments] == list(range(len(starts)))
    heads = [json.loads(e[2]) for e in starts]
    assert len({head["id"] for head in heads}) == len(heads)
    calls = [(head["name"], json.loads(e[2])) for head, e in zip(heads, arguments, strict=True)]
    return "".join(e[2] for e in reasoning), "".join(e[2] for e in content), calls
