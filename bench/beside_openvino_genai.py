"""Times Inlay's OpenVINO backend and OpenVINO GenAI on the same GGUF files and device, in turns.

    pip install openvino-genai
    python bench/beside_openvino_genai.py FILE.gguf... [--device CPU] [--prompt 100 512 2000] [--generate 32]

In each of the rounds, each side runs each prompt --repeat times. It prints a Markdown table of the best, and fails if a
ratio is under 0.9. Both sides use this Python's OpenVINO, and GenAI has its default settings. Every prompt is new.
Inlay's compiled models go to its usual cache.
"""

import argparse
import importlib
import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from locations import INLAY

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Before the packages are imported.
openvino: Any = importlib.import_module("openvino")
genai: Any = importlib.import_module("openvino_genai")

PHASES = ("prompt", "generate")
FLOOR = 0.9


def time_genai(pipeline: Any, prompt: int, generate: int) -> dict[str, float]:
    tokens = openvino.Tensor(np.random.default_rng().integers(100, 10_000, (1, prompt)))
    settings = genai.GenerationConfig(max_new_tokens=generate + 1, ignore_eos=True)
    metrics = pipeline.generate(tokens, settings).perf_metrics
    return {"prompt": 1000 * prompt / metrics.get_ttft().mean, "generate": 1000 / metrics.get_tpot().mean}


def time_inlay(path: Path, prompt: int, arguments: argparse.Namespace) -> dict[str, float]:
    options = [f"--{name}={getattr(arguments, name)}" for name in ("generate", "threads", "repeat")]
    options += [f"--prompt={prompt}", f"--backend=openvino:{arguments.device}", "--no-limits", "--json"]
    runtime = {"INLAY_OPENVINO": str(Path(openvino.__file__).parent / "libs")}
    result = json.loads(subprocess.check_output([str(INLAY), "bench", str(path), *options], env=os.environ | runtime))
    return {phase: result[f"{phase}_tokens_per_second"] for phase in PHASES}


def open_genai(path: Path, arguments: argparse.Namespace) -> Any:
    threads = {"INFERENCE_NUM_THREADS": arguments.threads} if arguments.device == "CPU" else {}
    pipeline = genai.LLMPipeline(path, arguments.device, **threads)
    time_genai(pipeline, 16, 2)  # The same warm-up as `inlay bench`.
    return pipeline


def compare(path: Path, pipeline: Any, prompt: int, arguments: argparse.Namespace) -> list[tuple[float, float]]:
    ours, theirs = [], []
    for _ in range(arguments.rounds):
        theirs += [time_genai(pipeline, prompt, arguments.generate) for _ in range(arguments.repeat)]
        ours.append(time_inlay(path, prompt, arguments))
    return [(max(run[phase] for run in ours), max(run[phase] for run in theirs)) for phase in PHASES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--device", default="CPU")
    parser.add_argument("--prompt", type=int, nargs="+", default=[512])
    for name, default in {"generate": 32, "threads": len(os.sched_getaffinity(0)), "rounds": 2, "repeat": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()

    print("| File | Tokens | Prompt | GenAI | Ratio | Generation | GenAI | Ratio |\n" + "|---" * 8 + "|")
    ratios = []
    for path in arguments.files:
        pipeline = open_genai(path, arguments)
        for prompt in arguments.prompt:
            speeds = compare(path, pipeline, prompt, arguments)
            ratios += [ours / theirs for ours, theirs in speeds]
            cells = [f"{ours:.1f} | {theirs:.1f} | **{ours / theirs:.2f}×**" for ours, theirs in speeds]
            print(f"| {path.stem} | {prompt} | {' | '.join(cells)} |", flush=True)
        del pipeline  # Before the next is loaded.
    if min(ratios) < FLOOR:
        raise SystemExit(f"a ratio is under {FLOOR}")


if __name__ == "__main__":
    main()
