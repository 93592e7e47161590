"""Times Inlay's OpenVINO backend and OpenVINO GenAI on the same GGUF files and device, in turns.

    pip install openvino-genai
    python bench/beside_openvino_genai.py FILE.gguf... [--device CPU] [--prompt 512] [--generate 32] [--rounds 2]

It prints a Markdown table of the best of the rounds, and fails if a ratio is under 0.9. Both sides use this Python's
OpenVINO, and GenAI has its default settings. Every prompt is new.
"""

import argparse
import importlib
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Before the packages are imported.
openvino: Any = importlib.import_module("openvino")
genai: Any = importlib.import_module("openvino_genai")

INLAY = Path(os.environ.get("INLAY_BUILD", Path(__file__).parents[1] / "build")) / "inlay"
PHASES = ("prompt", "generate")
FLOOR = 0.9


def time_genai(pipeline: Any, prompt: int, generate: int) -> dict[str, float]:
    tokens = openvino.Tensor(np.random.default_rng().integers(100, 10_000, (1, prompt)))
    settings = genai.GenerationConfig(max_new_tokens=generate + 1, ignore_eos=True)
    metrics = pipeline.generate(tokens, settings).perf_metrics
    return {"prompt": 1000 * prompt / metrics.get_ttft().mean, "generate": 1000 / metrics.get_tpot().mean}


def time_inlay(path: Path, arguments: argparse.Namespace, cache: str) -> dict[str, float]:
    options = [f"--{name}={getattr(arguments, name)}" for name in (*PHASES, "threads")]
    command = [
        str(INLAY),
        "bench",
        str(path),
        "--json",
        f"--backend=openvino:{arguments.device}",
        "--repeat=2",
        *options,
    ]
    places = {"INLAY_OPENVINO": str(Path(openvino.__file__).parent / "libs"), "XDG_CACHE_HOME": cache}
    result = json.loads(subprocess.check_output(command, env=os.environ | places))
    return {phase: result[f"{phase}_tokens_per_second"] for phase in PHASES}


def compare(path: Path, arguments: argparse.Namespace) -> list[tuple[float, float]]:
    threads = {"INFERENCE_NUM_THREADS": arguments.threads} if arguments.device == "CPU" else {}
    pipeline = genai.LLMPipeline(path, arguments.device, **threads)
    time_genai(pipeline, min(arguments.prompt, 64), 4)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(arguments.rounds):
            theirs.append(time_genai(pipeline, arguments.prompt, arguments.generate))
            ours.append(time_inlay(path, arguments, cache))
    return [(max(run[phase] for run in ours), max(run[phase] for run in theirs)) for phase in PHASES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--device", default="CPU")
    for name, default in {"prompt": 512, "generate": 32, "threads": len(os.sched_getaffinity(0)), "rounds": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()

    print("| File | Prompt | GenAI | Ratio | Generation | GenAI | Ratio |\n" + "|---" * 7 + "|")
    ratios = []
    for path in arguments.files:
        speeds = compare(path, arguments)
        ratios += [ours / theirs for ours, theirs in speeds]
        cells = [f"{ours:.1f} | {theirs:.1f} | **{ours / theirs:.2f}×**" for ours, theirs in speeds]
        print(f"| {path.stem} | {' | '.join(cells)} |", flush=True)
    if min(ratios) < FLOOR:
        raise SystemExit(f"a ratio is under {FLOOR}")


if __name__ == "__main__":
    main()
