"""What a schema costs from end to end: whole replies through `inlay serve`, with a schema and without.

    python bench/schema_speed.py [MODEL]... [--tokens 32] [--rounds 7]

Without a model it measures SmolLM2-135M, whose quick steps show the cost most, with its vocabulary grown to 150,000
tokens. Each figure is the rounds' median, and includes compiling the schema. Exits with 1 if a schema costs 5%.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from grammar_speed import LARGE, SMALL_MODEL, cases, grown, read_tokenizer
from huggingface_hub import snapshot_download
from server_speed import CHAT, UNGUESSED, post, server_process

CASES = ["ten records", "file edit", "maxLength 5000", "[^<>]{1,500}", "enum of 1,000"]
CEILING = 0.05


def write_grown_model(folder: Path) -> Path:
    """Every new token has the mean embedding, so it is masked and weighed like any other, and is seldom chosen."""
    import safetensors.torch
    import torch

    source = Path(snapshot_download(SMALL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    tensors = safetensors.torch.load_file(source / "model.safetensors")
    rows = tensors["model.embed_tokens.weight"]
    tensors["model.embed_tokens.weight"] = torch.cat([rows, rows.mean(0).expand(LARGE - len(rows), -1)])
    folder.mkdir()
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"vocab_size": LARGE}))
    (folder / "tokenizer.json").write_text(json.dumps(grown(read_tokenizer(SMALL_MODEL))))
    shutil.copyfile(source / "tokenizer_config.json", folder / "tokenizer_config.json")
    return folder


def ask(port: int, request: dict[str, Any]) -> tuple[float, int]:
    """Seconds and tokens."""
    start = time.perf_counter()
    with post(port, CHAT, request | UNGUESSED) as response:
        tokens = json.load(response)["usage"]["completion_tokens"]
    return time.perf_counter() - start, tokens


def measure(port: int, name: str, schema: Any, example: Any, options: argparse.Namespace) -> float:
    question = f"Repeat this JSON exactly:\n{json.dumps(example)[:400]}"
    request = {"messages": [{"role": "user", "content": question}], "seed": 1, "max_tokens": options.tokens}
    held = request | {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}}
    _, tokens = ask(port, held)  # It also caches the prompt.
    free = request | {"max_tokens": tokens, "ignore_eos": True}
    pairs = [(ask(port, free)[0], ask(port, held)[0]) for _ in range(options.rounds)]
    plain, constrained = map(statistics.median, zip(*pairs, strict=True))
    cost = statistics.median(with_schema / without for without, with_schema in pairs) - 1
    print(f"| {name} | {tokens} | {tokens / plain:.1f} | {tokens / constrained:.1f} | {cost:.1%} |", flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models or [write_grown_model(Path(folder) / "grown")]:
            print(f"{model.name}\n| Schema | Tokens | Free, tokens/s | Held, tokens/s | Cost |\n|---|---|---|---|---|")
            with server_process([str(model)]) as (_, port):
                costs += [measure(port, name, *cases()[name], options) for name in CASES]
    sys.exit(max(costs) >= CEILING)


if __name__ == "__main__":
    main()
