"""Times generation through `inlay serve` beside `inlay bench`, and a follow-up to a long, cached conversation.

    python bench/server_speed.py MODEL [--parallel 1 8 16] [--prompt 32] [--generate 64] [--history 4000] [--rounds 2]

Each rate is the best of the rounds. Requests draw their tokens at the model's own settings, without speculation.
"""

import argparse
import http.client
import json
import os
import random
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from locations import INLAY

CHAT = "/v1/chat/completions"
UNGUESSED = {"speculate": False}
WORDS = ["river", "stone", "market", "winter", "letter", "garden", "engine", "window", "harbour", "story"]


@contextmanager
def server_process(words: list[str]) -> Iterator[tuple[int, int]]:
    """Gives the process's id and the port."""
    environment = os.environ | {"INLAY_API_KEY": ""}
    command = [str(INLAY), "serve", *words, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stderr
        try:
            line = process.stderr.readline()
            if "listening" not in line:
                raise SystemExit(line)
            yield process.pid, int(line.rsplit(":", 1)[1])
        finally:
            process.terminate()


@contextmanager
def post(port: int, path: str, request: dict[str, Any]) -> Iterator[http.client.HTTPResponse]:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", path, json.dumps(request))
        response = connection.getresponse()
        if response.status != 200:
            raise SystemExit(response.read().decode())
        yield response


def rate_through_http(port: int, parallel: int, prompt: int, generate: int) -> float:
    """Tokens a second while every stream is generating: from the last one's first token to the first one's last."""

    def arrivals(seed: int) -> list[float]:
        tokens = [random.randrange(100, 10_000) for _ in range(prompt)]
        request = {"prompt": tokens, "max_tokens": generate + 1, "ignore_eos": True, "stream": True, "seed": seed}
        with post(port, "/v1/completions", request | UNGUESSED) as response:
            return [time.perf_counter() for line in response if b'"finish_reason":null' in line]

    with ThreadPoolExecutor(parallel) as pool:
        streams = list(pool.map(arrivals, range(parallel)))
    start, end = max(times[0] for times in streams), min(times[-1] for times in streams)
    if end <= start:
        raise SystemExit("the streams never ran all at once: raise --generate")
    # A step's tokens arrive together, so each stream is timed between two of its own.
    windows = [[moment for moment in times if start <= moment <= end] for times in streams]
    return sum((len(window) - 1) / (window[-1] - window[0]) for window in windows)


def rate_of_bench(words: list[str], parallel: int, prompt: int, generate: int) -> float:
    sizes = ["--parallel", str(parallel), "--prompt", str(prompt), "--generate", str(generate)]
    output = subprocess.check_output([str(INLAY), "bench", *words, *sizes, "--no-limits", "--json"])
    return float(json.loads(output)["generate_tokens_per_second"])


def time_follow_ups(port: int, history: int, rounds: int) -> None:
    def ask(messages: list[dict[str, str]], max_tokens: int) -> tuple[float, Any]:
        start = time.perf_counter()
        with post(
            port, CHAT, {"messages": messages, "max_tokens": max_tokens, "temperature": 0} | UNGUESSED
        ) as response:
            reply = json.load(response)
        return 1000 * (time.perf_counter() - start), reply

    messages = [{"role": "user", "content": " ".join(random.choices(WORDS, k=history))}]
    _, reply = ask(messages, 8)
    print("\n| Conversation | Computed again | New tokens | First token, ms | In the engine, ms | Added, ms |")
    print("|---|---|---|---|---|---|")
    for _ in range(rounds):
        known = reply["usage"]["total_tokens"]
        messages += [reply["choices"][0]["message"], {"role": "user", "content": "Which word came first?"}]
        elapsed, reply = ask(messages, 1)
        usage, engine = reply["usage"], reply["timings"]["prompt_ms"]
        again = known - usage["prompt_tokens_details"]["cached_tokens"]
        figures = f"{elapsed:.1f} | {engine:.1f} | {elapsed - engine:.1f}"
        print(f"| {known} | {again} | {usage['prompt_tokens'] - known} | {figures} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--parallel", type=int, nargs="*", default=[1, 8, 16])
    parser.add_argument("--prompt", type=int, default=32)
    parser.add_argument("--generate", type=int, default=64)
    parser.add_argument("--history", type=int, default=4000, help="0 leaves the follow-up out")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--threads")
    options = parser.parse_args()
    words = [options.model, *(["--threads", options.threads] if options.threads else [])]
    with server_process(words) as (_, port):
        print("| Sequences | `inlay bench`, tokens/s | HTTP, tokens/s | Share |\n|---|---|---|---|")
        for parallel in options.parallel:
            sizes = (parallel, options.prompt, options.generate)
            pairs = [(rate_of_bench(words, *sizes), rate_through_http(port, *sizes)) for _ in range(options.rounds)]
            direct, served = map(max, zip(*pairs, strict=True))
            print(f"| {parallel} | {direct:.1f} | {served:.1f} | {served / direct:.0%} |", flush=True)
        if options.history:
            time_follow_ups(port, options.history, options.rounds)


if __name__ == "__main__":
    main()
