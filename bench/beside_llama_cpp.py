"""Times Inlay and llama.cpp on the same GGUF files, in turns, and prints a Markdown table.

    python bench/beside_llama_cpp.py FILE.gguf... [--prompt 512] [--generate 32] [--parallel 1] [--rounds 2]

Each figure is the best of the rounds. llama.cpp gets its best of three settings, for prompts and generation apart.
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llama_cpp

INLAY = Path(os.environ.get("INLAY_BUILD", Path(__file__).parents[1] / "build")) / "inlay"
PHASES = ("prompt", "generate")
SETTINGS = [{"repack": True, "flash": True}, {"repack": True, "flash": False}, {"repack": False, "flash": True}]


@dataclass
class Work:
    prompt: int
    generate: int
    parallel: int
    threads: int


def decode(context: Any, positions: range, sequences: int) -> None:
    """Feeds random tokens at these positions of every sequence, and asks for the last one's logits."""
    batch = llama_cpp.llama_batch_init(len(positions) * sequences, 0, 1)
    for sequence, position in itertools.product(range(sequences), positions):
        row = batch.n_tokens
        batch.token[row] = random.randrange(10_000)
        batch.pos[row] = position
        batch.n_seq_id[row] = 1
        batch.seq_id[row][0] = sequence
        batch.logits[row] = position == positions[-1]
        batch.n_tokens += 1
    status = llama_cpp.llama_decode(context, batch)
    llama_cpp.llama_batch_free(batch)
    if status:
        raise SystemExit(f"llama.cpp failed to decode, with status {status}")


def time_llama_cpp(path: Path, work: Work, repack: bool, flash: bool) -> dict[str, float]:
    model_settings = llama_cpp.llama_model_default_params()
    model_settings.use_extra_bufts = repack
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx = settings.n_batch = (work.prompt + work.generate) * work.parallel
    settings.n_seq_max = work.parallel
    settings.n_threads = settings.n_threads_batch = work.threads
    settings.flash_attn_type = int(flash)
    with ExitStack() as stack:
        model = llama_cpp.llama_model_load_from_file(os.fsencode(path), model_settings)
        context = model and llama_cpp.llama_init_from_model(model, settings)
        if not model or not context:
            raise SystemExit(f"llama.cpp cannot open {path}")
        stack.callback(llama_cpp.llama_model_free, model)
        stack.callback(llama_cpp.llama_free, context)
        decode(context, range(min(work.prompt, 16)), work.parallel)
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)

        start = time.perf_counter()
        decode(context, range(work.prompt), work.parallel)
        prompted = time.perf_counter()
        for position in range(work.prompt, work.prompt + work.generate):
            decode(context, range(position, position + 1), work.parallel)
        return {
            "prompt": work.prompt * work.parallel / (prompted - start),
            "generate": work.generate * work.parallel / (time.perf_counter() - prompted),
        }


def time_inlay(path: Path, work: Work) -> dict[str, float]:
    options = [f"--{name}={value}" for name, value in vars(work).items()]
    result: dict[str, float] = json.loads(subprocess.check_output([INLAY, "bench", path, "--json", *options]))
    return result


def compare(path: Path, work: Work, rounds: int) -> list[str]:
    ours, theirs = [], []
    for _ in range(rounds):
        theirs += [time_llama_cpp(path, work, **setting) for setting in SETTINGS]
        ours.append(time_inlay(path, work))
    cells = [path.stem]
    for phase in PHASES:
        speed = max(run[f"{phase}_tokens_per_second"] for run in ours)
        peer = max(run[phase] for run in theirs)
        limit = max(run[f"{phase}_limit"] for run in ours)
        cells += [f"{speed:.1f}", f"{peer:.1f}", f"**{speed / peer:.2f}×**", f"{speed / limit:.0%}"]
    return cells


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def discard_log(level: int, text: bytes, data: Any) -> None:
    pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    defaults = {"prompt": 512, "generate": 32, "parallel": 1, "threads": len(os.sched_getaffinity(0)), "rounds": 2}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    work = Work(arguments.prompt, arguments.generate, arguments.parallel, arguments.threads)
    llama_cpp.llama_log_set(discard_log, None)

    print("| File | Prompt | llama.cpp | Ratio | Of limit | Generation | llama.cpp | Ratio | Of limit |")
    print("|---" * 9 + "|")
    for path in arguments.files:
        print("| " + " | ".join(compare(path, work, arguments.rounds)) + " |", flush=True)


if __name__ == "__main__":
    main()
