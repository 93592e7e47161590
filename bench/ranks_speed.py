"""Two ranks beside one, each on one thread: speed, peak memory, and the cost of a hop. Fails under a floor.

    python bench/ranks_speed.py MODEL [prompt sequences memory hop]

The machine needs two idle cores.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from locations import INLAY

LEAST_SPEED_UP, MOST_MEMORY = 1.7, 0.65
CASES = "prompt", "sequences", "memory", "hop"

# Runs a program, and prints its peak resident bytes.
PEAK = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
os.write(2, f"peak {usage.ru_maxrss * 1024}\\n".encode())
sys.exit(status != 0)"""


def bench(options: argparse.Namespace, ranks: int, prompt: int, generate: int, parallel: int = 1) -> dict[str, Any]:
    sizes = {"prompt": prompt, "generate": generate, "parallel": parallel, "threads": 1, "repeat": options.repeat}
    launcher = ["mpirun", "--mca", "pml", "ob1", "--mca", "btl", f"self,{options.link}", "-n", str(ranks)]
    launcher += ["--mca", "btl_tcp_if_include", "lo", *["--allow-run-as-root"] * (os.geteuid() == 0)]
    command = [sys.executable, "-S", "-c", PEAK, str(options.inlay), "bench", options.model, "--json", "--no-limits"]
    command += [f"--{name}={value}" for name, value in sizes.items()]
    command = [*launcher, *command, "--distributed"] if ranks > 1 else command
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    result: dict[str, Any] = json.loads(done.stdout)
    return result | {"peaks": [int(line.split()[1]) for line in done.stderr.splitlines() if line.startswith("peak ")]}


def speeds_up(name: str, one: float, two: float) -> bool:
    print(f"{name}: {one:.1f} tokens/s on one rank, {two:.1f} on two: {two / one:.2f}x (floor {LEAST_SPEED_UP})")
    return two / one >= LEAST_SPEED_UP


def prompt(options: argparse.Namespace) -> bool:
    rates = (bench(options, ranks, 2048, 1)["prompt_tokens_per_second"] for ranks in (1, 2))
    return speeds_up("a prompt of 2,048 tokens", *rates)


def sequences(options: argparse.Namespace) -> bool:
    rates = (bench(options, ranks, options.depth, 32, 64)["generate_tokens_per_second"] for ranks in (1, 2))
    return speeds_up(f"64 sequences at depth {options.depth}", *rates)


def memory(options: argparse.Namespace) -> bool:
    (whole,), parts = (bench(options, ranks, 128, 4)["peaks"] for ranks in (1, 2))
    shares = " and ".join(f"{part / whole:.0%}" for part in parts)
    print(f"peak memory: {whole / 1e6:.0f} MB in one process, {shares} of it on two ranks (ceiling {MOST_MEMORY:.0%})")
    return len(parts) == 2 and max(parts) < MOST_MEMORY * whole


def hop(options: argparse.Namespace) -> bool:
    one, two = (1e3 / bench(options, ranks, 16, 64)["generate_tokens_per_second"] for ranks in (1, 2))
    print(f"one sequence: {one:.2f} ms a token on one rank, {two:.2f} on two: {(two - one) / 2:.2f} ms a hop")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)} (default: all)")
    parser.add_argument("--inlay", type=Path, default=INLAY)
    parser.add_argument("--link", choices=["tcp", "vader"], default="tcp", help="loopback TCP, or shared memory")
    parser.add_argument("--depth", type=int, default=32, help="the prompt of each of the 64 sequences")
    parser.add_argument("--repeat", type=int, default=1, help="keep the best of this many runs")
    options = parser.parse_args()
    cases = dict(zip(CASES, (prompt, sequences, memory, hop), strict=True))
    if unknown := set(options.cases) - set(cases):
        parser.error(f"there is no case {unknown.pop()}")
    results = [cases[name](options) for name in options.cases or cases]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
