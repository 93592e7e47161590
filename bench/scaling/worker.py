"""What worker.c does, through the Python package."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import inlay
import numpy as np
from inlay import tensor

VOCABULARY = 4096


def counting_tokens(items: list[str]) -> list[int]:
    whole, rest = divmod(int(items[0]), VOCABULARY)
    return list(range(VOCABULARY)) * whole + list(range(rest))


def answer_in_turn(model: inlay.Model, items: list[str]) -> None:
    for request in map(json.loads, items):
        (model.chat if "messages" in request else model.generate)(**request)


def answer_together(model: inlay.Model, items: list[str]) -> None:
    requests = [json.loads(item) for item in items]
    model.generate_batch([request.pop("prompt") for request in requests], **requests[0])


def compile_graph(layers: int) -> None:
    square, graph = np.ones((16, 16), "f4"), tensor.Graph()
    x, weights = graph.input(square), graph.input(square)
    for _ in range(layers):
        x = graph.add(x, graph.softmax(graph.matmul(x, weights)))
    graph.output(x)
    graph.compile(threads=1)


JOBS: dict[str, Callable[[Any, list[str]], object]] = {
    "open": lambda _, items: inlay.Model(items[0], threads=1, preload=True),
    "inspect": lambda _, items: inlay.Model(items[0]).describe(),
    "tokenize": lambda model, items: model.tokenize(items[0]),
    "detokenize": lambda model, items: model.detokenize(counting_tokens(items)),
    "logits": lambda model, items: model.logits(counting_tokens(items)),
    "render": lambda model, items: model.render(**json.loads(items[0])),
    "reply": answer_in_turn,
    "batch": answer_together,
    "embed": lambda model, items: model.embed(items),
    "rerank": lambda model, items: model.rerank(items[0], items),
    "convert": lambda _, items: inlay.Model(items[0], threads=1).convert("out.gguf", "Q8_0", force=True),
    "perplexity": lambda model, items: model.perplexity(items[0]),
    "graph": lambda _, items: compile_graph(int(items[0])),
}

if __name__ == "__main__":
    opened = inlay.Model(sys.argv[2], threads=1, text_only=True) if len(sys.argv) > 2 else None
    for line in sys.stdin:
        JOBS[sys.argv[1]](opened, Path(line.strip()).read_bytes().decode().split("\0")[:-1])
        print(flush=True)
