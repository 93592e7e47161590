"""The features. A case makes a job's items from a size, and from a random source, so that no cache has seen them."""

import base64
import functools
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import PIL.Image
from grammar_speed import LARGE, record
from tokenizer_speed import real_texts

from .models import END, encoder, gguf, llama, sighted, store, unigram

Make = Callable[[int, Random], list[str]]
Request = dict[str, Any]

texts = functools.cache(real_texts)
large = functools.partial(gguf, LARGE)
embedder = functools.partial(encoder, "sentence-transformers", "all-MiniLM-L6-v2")
reranker = functools.partial(encoder, "cross-encoder", "ms-marco-MiniLM-L6-v2")
STRING = {"type": "string"}


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    usual: int
    make: Make
    model: Callable[[], str] | None = gguf
    least: int = 1  # The size that warms an interface up.


@functools.cache
def vocabulary() -> list[str]:
    return re.findall("[a-z]+", texts()["prose"])


def words(count: int, random: Random) -> str:
    return " ".join(random.choices(vocabulary(), k=count))


def names(count: int, random: Random) -> list[str]:
    return [f"{words(1, random)}_{number}" for number in range(count)]


def excerpt(name: str) -> Make:
    return lambda size, random: [(texts()[name][random.randrange(1000) :] * (2 + size // len(texts()[name])))[:size]]


def drawn(alphabet: str) -> Make:
    return lambda size, random: ["".join(random.choices(alphabet, k=size))]


def number(size: int, _: Random) -> list[str]:
    return [str(size)]


def lines(size: int, random: Random) -> list[str]:
    return [words(12, random) for _ in range(size)]


def history(size: int, random: Random) -> list[Request]:
    return [{"role": ("user", "assistant")[i % 2], "content": words(40, random)} for i in range(size | 1)]


def tools(size: int, random: Random) -> list[Request]:
    def parameters() -> Any:
        return record(**{name: STRING | {"description": words(10, random)} for name in names(5, random)})

    functions = ({"name": name, "description": words(50, random)} for name in names(size, random))
    return [{"type": "function", "function": function | {"parameters": parameters()}} for function in functions]


def tool_history(size: int, random: Random) -> list[Request]:
    messages = history(1, random)
    for i in range(size):
        function = {"name": "read", "arguments": json.dumps({"path": words(3, random)})}
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": f"c{i}", "type": "function", "function": function}]}
        )
        messages.append({"role": "tool", "tool_call_id": f"c{i}", "content": words(100, random)})
    return messages


def request(settings: Callable[[int, Random], Request]) -> Make:
    """One short question and one token of reply, unless the settings say otherwise."""
    return lambda size, random: [
        json.dumps({"messages": history(1, random), "max_tokens": 1, "seed": 1} | settings(size, random))
    ]


def generation(**settings: Any) -> Make:
    """Control tokens are banned, so the reply runs to its length as one text."""
    banned = {"logit_bias": dict.fromkeys(map(str, range(17)), -100)}
    return request(lambda size, _: banned | {"max_tokens": size} | settings)


def held_to(schema: Callable[[int, Random], Any], tokens_each: int = 0) -> Make:
    def settings(size: int, random: Random) -> Request:
        format = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema(size, random)}}
        return {"response_format": format, "max_tokens": max(32, tokens_each * size)}

    return request(settings)


def nested(depth: int, _: Random) -> Any:
    return functools.reduce(lambda inner, _: record(inner=inner), range(depth), {"type": "boolean"})


def long_call(size: int, _: Random) -> Request:
    function = {"name": "write", "parameters": record(text=STRING | {"minLength": size, "maxLength": size})}
    return {"tools": [{"type": "function", "function": function}], "tool_choice": "required", "max_tokens": size + 99}


def follow_ups(size: int, random: Random) -> list[str]:
    """Each conversation shares a system prompt, and comes back once."""
    system = {"role": "system", "content": words(300, random)}
    chats = [[system, *history(7, random)] for _ in range(size)]
    return [json.dumps({"messages": chat[:end], "max_tokens": 1}) for end in (6, 8) for chat in chats]


def prompts(size: int, random: Random) -> list[str]:
    return [json.dumps({"prompt": line, "max_tokens": 8, "ignore_eos": True}) for line in lines(size, random)]


def images(count: int, pixels: int, format: str, random: Random) -> Request:
    def part() -> Request:
        side, file = int(pixels**0.5), io.BytesIO()
        PIL.Image.frombytes("RGB", (64, 64), random.randbytes(3 * 64 * 64)).resize((side, side)).save(file, format)
        url = f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"
        return {"type": "image_url", "image_url": {"url": url}}

    return {"messages": [{"role": "user", "content": [*(part() for _ in range(count)), {"type": "text", "text": "?"}]}]}


def page(messages: list[Request], reply: str, piece: int) -> list[str]:
    saved = [message | {"images": [], "reasoning": "", "ending": "stop"} for message in messages]
    return [json.dumps(saved), *(reply[start : start + piece] for start in range(0, len(reply), piece))]


def markdown(size: int, random: Random) -> str:
    return "".join(f"**{words(2, random)}** {words(20, random)}\n\n- `{words(3, random)}`\n\n" for _ in range(size))


TEXTS = {
    "prose": excerpt("prose"),
    "code": excerpt("code"),
    "CJK": drawn("".join(map(chr, range(0x4E00, 0x5600))) + "，。" * 100),
    "one word": drawn("etaoinshrdlu"),
    "spaces": drawn(" "),
    "digits": drawn("0123456789"),
}
TOKENIZERS: dict[str, Callable[[], str]] = {"BPE": large, "Unigram": unigram, "WordPiece": embedder}
PENALTIES = {"repetition_penalty": 1.1, "presence_penalty": 0.5, "frequency_penalty": 0.5}
STOPS = [f" never {number}" for number in range(16)]

CASES = [
    Case("open: layers", "open", 40, lambda n, _: [gguf(4096, n)], None),
    Case("open: GGUF vocabulary", "open", 15_000, lambda n, _: [gguf(n)], None, 1000),
    Case("open: tokenizer.json", "open", 15_000, lambda n, _: [llama(n)], None, 1000),
    Case("open: added tokens", "open", 1000, lambda n, _: [llama(4096, 1, 1, n)], None),
    Case("open: split files", "open", 20, lambda n, _: [llama(4096, n, n)], None),
    Case("inspect: layers", "inspect", 40, lambda n, _: [gguf(4096, n)], None),
    Case("list: models", "list", 30, lambda n, _: [store(n)], None),
    Case("convert: layers", "convert", 40, lambda n, _: [llama(4096, n)], None),
    Case("convert: vocabulary", "convert", 15_000, lambda n, _: [llama(n)], None, 1000),
    *(
        Case(f"tokenize: {name}, characters of {text}", "tokenize", 100_000, make, model)
        for name, model in TOKENIZERS.items()
        for text, make in TEXTS.items()
    ),
    Case(
        "tokenize: added tokens",
        "tokenize",
        10_000,
        lambda n, random: ["".join(f"<extra_{random.randrange(20_000)}> " for _ in range(n))],
        lambda: llama(4096, 1, 1, 10_000),
    ),
    Case("detokenize: tokens", "detokenize", 100_000, number),
    Case("template: messages", "render", 300, request(lambda n, random: {"messages": history(n, random)})),
    Case("template: tools", "render", 30, request(lambda n, random: {"tools": tools(n, random)})),
    Case("template: calls", "render", 100, request(lambda n, random: {"messages": tool_history(n, random)})),
    Case(
        "prompt: words", "reply", 10_000, request(lambda n, r: {"messages": [{"role": "user", "content": words(n, r)}]})
    ),
    Case("prompt: messages", "reply", 300, request(lambda n, random: {"messages": history(n, random)})),
    Case("prompt: tools", "reply", 30, request(lambda n, random: {"tools": tools(n, random)})),
    Case("prompt: cached conversations", "reply", 12, follow_ups),
    Case("reply: tokens", "reply", 400, generation()),
    Case("reply: guessed tokens", "reply", 400, request(lambda n, _: {"temperature": 0, "max_tokens": n})),
    Case("reply: tokens with stop strings", "reply", 400, generation(stop=STOPS, ignore_eos=True)),
    Case("reply: tokens with penalties", "reply", 400, generation(**PENALTIES, ignore_eos=True)),
    Case("reply: tokens with logprobs", "reply", 200, generation(logprobs=True, top_logprobs=20, ignore_eos=True)),
    Case("reply: tokens of reasoning", "reply", 400, generation(chat_template_kwargs={"enable_thinking": True})),
    Case("reply: top-p of 150,000, tokens", "reply", 20, generation(top_p=0.9), large),
    Case("reply: top-k of 150,000", "reply", 40, request(lambda n, _: {"top_k": n, "max_tokens": 50}), large),
    Case("reply: choices of 150,000", "reply", 12, request(lambda n, _: {"n": n, "max_tokens": 2}), large),
    Case(
        "reply: biased tokens",
        "reply",
        1000,
        request(lambda n, _: {"logit_bias": dict.fromkeys(range(END, END + n), -1), "max_tokens": 20}),
        large,
    ),
    Case("reply: characters of a call", "reply", 1000, request(long_call)),
    Case(
        "reply: tools to force",
        "reply",
        30,
        request(lambda n, random: {"tools": tools(n, random), "tool_choice": "required", "max_tokens": 32}),
    ),
    Case(
        "schema: properties",
        "reply",
        20,
        held_to(lambda n, r: record(**dict.fromkeys(names(n, r), {"type": "boolean"})), 20),
    ),
    Case(
        "schema: optional properties",
        "reply",
        50,
        held_to(lambda n, r: {"properties": dict.fromkeys(names(n, r), STRING), "type": "object"}),
    ),
    Case("schema: enum", "reply", 1000, held_to(lambda n, random: {"enum": names(n, random)}), large),
    Case(
        "schema: titled constants",
        "reply",
        50,
        held_to(lambda n, r: {"oneOf": [{"const": name, "title": name} for name in names(n, r)]}),
    ),
    Case("schema: depth", "reply", 5, held_to(nested, 20)),
    Case("schema: string length", "reply", 1000, held_to(lambda n, _: STRING | {"minLength": n, "maxLength": n}, 1)),
    Case("schema: pattern length", "reply", 200, held_to(lambda n, _: STRING | {"pattern": f"^[a-z ]{{{n}}}$"}, 1)),
    Case(
        "schema: items",
        "reply",
        50,
        held_to(lambda n, _: {"type": "array", "items": {"enum": [1, 2]}, "minItems": n}, 4),
    ),
    Case("batch: prompts", "batch", 25, prompts),
    Case("logits: tokens", "logits", 500, number),
    Case("perplexity: words", "perplexity", 300, lambda n, random: [words(n, random)], least=10),
    Case("embed: texts", "embed", 50, lines, embedder),
    Case("rerank: texts", "rerank", 25, lines, reranker),
    Case("images: JPEG pixels", "reply", 1_200_000, request(lambda n, random: images(1, n, "jpeg", random)), sighted),
    Case("images: PNG pixels", "reply", 400_000, request(lambda n, random: images(1, n, "png", random)), sighted),
    Case("images: count", "reply", 2, request(lambda n, random: images(n, 300_000, "jpeg", random)), sighted),
    Case("tensors: layers of a graph", "graph", 200, number, None),
    Case("page: paragraphs of a reply", "page", 20, lambda n, random: page([], markdown(n, random), 400)),
    Case("page: lines of code", "page", 100, lambda n, _: page([], "```\n" + "x = compute(x, y) + 1\n" * n, 400)),
    Case("page: messages", "page", 40, lambda n, random: page(history(n, random)[:-1], words(100, random), 20)),
]
