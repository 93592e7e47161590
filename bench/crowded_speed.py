"""How much of its idle speed Inlay keeps with too many threads, or beside a process that keeps one core busy.

    python bench/crowded_speed.py FILE.gguf [--prompt 256] [--generate 64]

It fails if either leaves less than 40%.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from locations import INLAY

RATES = ("prompt_tokens_per_second", "generate_tokens_per_second")
FLOOR = 0.4


@contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            os.sched_setaffinity(process.pid, {min(os.sched_getaffinity(0))})
            yield
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--prompt", default="256")
    parser.add_argument("--generate", default="64")
    arguments = parser.parse_args()

    def bench(*options: str) -> Any:
        sizes = ["--prompt", arguments.prompt, "--generate", arguments.generate]
        command = [str(INLAY), "bench", arguments.file, "--json", "--no-limits", *sizes, *options]
        return json.loads(subprocess.check_output(command))

    idle = bench("--repeat", "2")
    runs = {"Idle": idle, "Twice the threads": bench("--threads", str(2 * idle["threads"]))}
    with busy_core():
        runs["One core busy"] = bench()
    print("| Machine | Prompt | Of idle | Generation | Of idle |\n|---|---|---|---|---|")
    for name, run in runs.items():
        print(f"| {name} |", *(f"{run[rate]:.1f} | {run[rate] / idle[rate]:.0%} |" for rate in RATES))
    if any(run[rate] < FLOOR * idle[rate] for run in runs.values() for rate in RATES):
        raise SystemExit(f"a rate is under {FLOOR:.0%} of the idle one")


if __name__ == "__main__":
    main()
