"""What the tests of Jinja and of chat templates share with compare_templates.py."""

import copy
import json
import subprocess

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers.utils.chat_template_utils import _compile_jinja_template


def render_all(driver, jobs):
    """The answers of tests/drivers/jinja.c."""
    lines = "".join(json.dumps(job) + "\n" for job in jobs)
    result = subprocess.run([driver], input=lines.encode(), stdout=subprocess.PIPE, check=True, timeout=300)
    return [json.loads(line) for line in result.stdout.split(b"\n")[:-1]]


def attempt(function, *arguments, **options):
    """The result, or the exception."""
    try:
        return function(*arguments, **options)
    except Exception as error:
        return error


def reference(template, variables):
    """What Jinja2 renders as transformers sets it up, or the exception. Its `indent` can change a list."""
    return attempt(lambda: _compile_jinja_template(template).render(**copy.deepcopy(variables)))


def agrees(answer, expected):
    return "error" in answer if isinstance(expected, Exception) else answer.get("text") == expected


def bracketed(answer):
    """The text, with «» around what came from the request."""
    text, edges = answer["text"].encode(), [0, *answer["plain"], None]
    assert answer["plain"] == sorted(set(answer["plain"]))
    pieces = [text[start:end].decode() for start, end in zip(edges, edges[1:], strict=False)]
    return "".join(f"«{piece}»" if index % 2 else piece for index, piece in enumerate(pieces))


def write_model(folder, **tokenizer_config):
    """A folder with just enough in it to open its tokenizer."""
    folder.mkdir(parents=True, exist_ok=True)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "</s>", **tokenizer_config}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "config.json").write_text('{"model_type": "llama"}')
    save_file({"weight": np.ones(4, np.float32)}, folder / "model.safetensors")
    return folder


def says(role, content, **fields):
    return {"role": role, "content": content, **fields}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def calls(*arguments, **fields):
    made = [
        {"id": f"call0000{index}", "type": "function", "function": {"name": "forecast", "arguments": given}}
        for index, given in enumerate(arguments)
    ]
    return {"role": "assistant", "tool_calls": made, **fields}


def result(index, content):
    return says("tool", content, tool_call_id=f"call0000{index}", name="forecast")


PROPERTIES = {
    "city": {"type": "string", "description": 'A city\'s <name> & "region", e.g. Zürich'},
    "days": {"type": "integer", "description": "How many", "minimum": 1, "default": 3},
    "unit": {"type": "string", "description": "The scale", "enum": ["°C", "°F"]},
    "hours": {"type": "array", "description": "Of the day", "items": {"type": "number"}},
    "place": {"type": "object", "description": "Where", "properties": {"exact": {"type": "boolean"}}},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
    for name, description, parameters in [
        ("forecast", "Looks up the weather.\nIn two lines.", PARAMETERS),
        ("now", "The time.", {"type": "object", "properties": {}}),
    ]
]
