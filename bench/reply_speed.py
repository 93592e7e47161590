"""Measures speculation, batching and follow-ups through a scheduler, on a chat model.

python bench/reply_speed.py MODEL [--draft MODEL] [--only rewrite prose parallel follow-up respelling]
"""

import argparse
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from locations import BUILD

Json = dict[str, Any]

TEXT = """\
The harbour at Marlow Bay wakes before the town does. By five in the morning the first boats are already past \
the breakwater, and the gulls have taken their places along the roof of the ice house. Anna has run the ice \
house for eleven years. She knows every skipper by the sound of his engine, and she can tell from the way a boat \
sits in the water whether the night has been worth the fuel.

In winter the work changes. Storms keep the fleet at home for days, so the crews mend nets in the long shed and \
argue about prices. The cooperative meets on Thursdays in the room above the chandlery, where a single heater \
struggles against the draught. Last January the members voted to buy a second crane, although the treasurer \
warned that the loan would take nine years to repay.

Summer brings visitors, who photograph the lobster pots and ask whether the lighthouse is still in use. It is, \
but nobody has lived there since the lamp was automated. Anna sells them smoked mackerel from a hatch at the \
side of the building, and sends the curious ones up the hill to the museum, which has a whale's jaw over its \
door. By evening the quay is quiet again, the decks are hosed down, and the only light comes from the office \
where tomorrow's orders are being counted."""
REWRITE = f"Copy this text exactly, but change the name Anna to Maria and Thursdays to Mondays.\n\n{TEXT}"
PROSE = "Write a short story about a clockmaker who is afraid of the dark."


class Scheduler:
    def __init__(self, build: Path, model: str, options: Json) -> None:
        sys.path.insert(0, str(build / "python"))
        import inlay

        self.model = inlay.Model(model, **options)

    def ask(self, request: Json) -> Json:
        """The summary, with the reply's text and the seconds that all of it took."""
        start = time.perf_counter()
        reply = self.model.chat(**request) if "messages" in request else self.model.generate(**request)
        summary: Json = reply.summary
        return summary | {"text": reply.text, "seconds": time.perf_counter() - start}


def chat(*texts: str) -> Json:
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    return {"messages": messages, "temperature": 0}


def rate(summary: Json) -> float:
    return float(1e9 * (summary["completion_tokens"] - 1) / summary["generate_nanoseconds"])


def speculation(scheduler: Scheduler, prompt: str, tokens: int, rounds: int) -> str:
    request = chat(prompt) | {"max_tokens": tokens}
    runs = [[scheduler.ask(request | {"speculate": on}) for on in (False, True)] for _ in range(rounds)]
    if len({reply["text"] for pair in runs for reply in pair}) != 1:
        raise SystemExit("speculation changed the reply")
    plain, drafted = (max(replies, key=rate) for replies in zip(*runs, strict=True))
    return (
        f"{plain['completion_tokens']} tokens at {rate(plain):.1f}/s, with speculation {rate(drafted):.1f}/s "
        f"({rate(drafted) / rate(plain):.2f}x; {drafted['accepted_tokens']} of {drafted['drafted_tokens']} guesses)"
    )


def parallel(scheduler: Scheduler, count: int) -> str:
    settings = {"max_tokens": 33, "ignore_eos": True, "speculate": False, "temperature": 1}
    requests = [{"prompt": random.choices(range(100, 1000), k=32)} | settings for _ in range(count)]
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(scheduler.ask, (request | {"max_tokens": 1} for request in requests)))
        start = time.perf_counter()
        total = sum(reply["completion_tokens"] for reply in pool.map(scheduler.ask, requests))
    return f"{count} sampled streams after cached prompts of 32 tokens: {total / (time.perf_counter() - start):.1f}/s"


def follow_up(scheduler: Scheduler) -> str:
    question = "\n\n".join([TEXT] * 14) + "\n\nWho runs the ice house?"
    first = scheduler.ask(chat(question) | {"max_tokens": 32})
    second = scheduler.ask(chat(question, first["text"], "And since when?") | {"max_tokens": 1})
    again = first["prompt_tokens"] + first["completion_tokens"] - 1 - second["cached_tokens"]
    steps = second["prompt_nanoseconds"] / 1e6
    return (
        f"{second['cached_tokens']} tokens cached, {max(again, 0)} computed again; "
        f"{steps:.0f} ms in steps and {1e3 * second['seconds'] - steps:.1f} ms besides"
    )


def respelling(scheduler: Scheduler, rounds: int) -> str:
    """A hot reply soon has a word in unusual tokens. One that ignores its end is not respelled as it is written."""
    request = chat(PROSE) | {"max_tokens": 96, "temperature": 3, "seed": 1, "speculate": False}
    runs = [[scheduler.ask(request | {"ignore_eos": flag}) for flag in (False, True)] for _ in range(rounds)]
    respelled, plain = (max(map(rate, replies)) for replies in zip(*runs, strict=True))
    first = scheduler.ask(request | {"seed": 2})
    second = scheduler.ask(chat(PROSE, first["text"], "Go on.") | {"max_tokens": 1})
    left = second["prompt_tokens"] - second["cached_tokens"]
    return f"{plain:.1f}/s, while respelling {respelled:.1f}/s; an immediate follow-up computes {left} tokens in all"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--draft")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--parallel", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3, help="the best of these counts")
    parser.add_argument("--only", nargs="+", choices=["rewrite", "prose", "parallel", "follow-up", "respelling"])
    parser.add_argument("--build", type=Path, default=BUILD)
    arguments = parser.parse_args()
    scheduler = Scheduler(arguments.build, arguments.model, {"threads": arguments.threads, "draft": arguments.draft})
    cases = {
        "rewrite": lambda: speculation(scheduler, REWRITE, 320, arguments.rounds),
        "prose": lambda: speculation(scheduler, PROSE, 160, arguments.rounds),
        "parallel": lambda: parallel(scheduler, arguments.parallel),
        "follow-up": lambda: follow_up(scheduler),
        "respelling": lambda: respelling(scheduler, arguments.rounds),
    }
    for name in arguments.only or cases:
        print(f"{name}: {cases[name]()}", flush=True)


if __name__ == "__main__":
    main()
