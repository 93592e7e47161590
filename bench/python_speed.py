"""Times the Python package beside the same calls from C, in turns, on the same handles.

PYTHONPATH=build/python python bench/python_speed.py MODEL [--embedder MODEL]
"""

import argparse
import ctypes
import functools
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import inlay
import numpy as np
from inlay import _model, _types, tensor

HERE = Path(__file__).resolve().parent
# Gives the two sides' work for one round.
Case = Callable[[], tuple[Callable[[], object], Callable[[], object]]]


@functools.cache
def c_side() -> ctypes.CDLL:
    library = Path(inlay.__file__).with_name("libinlay.so.0")
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-shared", "-fPIC", f"-I{HERE.parent}/include", f"-Wl,-rpath,{library.parent}"]
        subprocess.run(["cc", *flags, HERE / "python_speed.c", library, "-o", f"{folder}/side.so"], check=True)
        return ctypes.CDLL(f"{folder}/side.so")


def replies(model: inlay.Model, count: int, prompt_tokens: int, reply_tokens: int) -> Case:
    """Each side gets new prompts, so that neither finds the other's in the cache."""
    settings: dict[str, Any] = {"max_tokens": reply_tokens, "ignore_eos": True, "speculate": False, "temperature": 0}

    def prepare() -> tuple[Callable[[], object], Callable[[], object]]:
        ours, theirs = ([random.choices(range(100, 9000), k=prompt_tokens) for _ in range(count)] for _ in range(2))
        texts = (ctypes.c_char_p * count)(*(_types.to_json({"prompt": prompt} | settings) for prompt in theirs))
        from_c = functools.partial(c_side().answer_all, model._scheduler(), texts, count)
        if count == 1:
            return from_c, lambda: list(model.generate(ours[0], stream=True, **settings))
        return from_c, lambda: model.generate_batch(ours, **settings)

    return prepare


def embeddings(model: inlay.Model) -> Case:
    texts = [f"Boat {number} came back to the harbour before the storm." for number in range(32)]
    inputs = _model._inputs(texts)
    return lambda: (lambda: c_side().embed_all(model._model(), inputs, len(texts)), lambda: model.embed(texts))


def matmul(size: int, times: int, threads: int, binds: bool) -> Case:
    x, graph = np.ones((size, size), "f4"), tensor.Graph()
    graph.output(graph.matmul(graph.input(x), graph.constant(x)))
    program = graph.compile(threads=threads)
    (y,) = program(x)
    buffers = (_types.Buffer * 2)(*(_types.Buffer(array.ctypes.data, array.nbytes) for array in (x, y)))

    run = program.bind(x, y) if binds else functools.partial(program.run, x, y)

    def from_python() -> None:
        for _ in range(times):
            run()

    return lambda: (lambda: c_side().run_often(program._handle, buffers, 2, times), from_python)


def compare(name: str, case: Case, rounds: int) -> None:
    pairs = []
    for turn in range(rounds + 1):
        sides, seconds = case(), [0.0, 0.0]
        for side in (turn % 2, 1 - turn % 2):
            start = time.perf_counter()
            result = sides[side]()
            seconds[side] = time.perf_counter() - start
            if side == 0 and not result:
                raise SystemExit(f"{name} failed in C")
        pairs.append(seconds)
    from_c, from_python = (1e3 * statistics.median(side) for side in zip(*pairs[1:], strict=True))
    share = statistics.median(c / python for c, python in pairs[1:])
    print(f"{name}: C {from_c:.1f} ms, Python {from_python:.1f} ms, {share:.1%} of C's speed", flush=True)


def import_seconds() -> float:
    script = (
        "import time; start = time.perf_counter(); import inlay; inlay.__version__; print(time.perf_counter() - start)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=11, help="the median of their ratios counts")
    parser.add_argument("--only", nargs="+", help="words in the names of the cases to run")
    arguments = parser.parse_args()
    model = inlay.Model(arguments.model, threads=arguments.threads)
    cases = {
        "a stream of 32 tokens": replies(model, 1, 8, 32),
        "a prompt of 128 tokens": replies(model, 1, 128, 1),
        "8 replies of 32 tokens": replies(model, 8, 8, 32),
        "32 embeddings": embeddings(inlay.Model(arguments.embedder, threads=arguments.threads)),
        "20 matmuls of 512 cubed, bound": matmul(512, 20, arguments.threads, binds=True),
        "20 matmuls of 512 cubed": matmul(512, 20, arguments.threads, binds=False),
        "1,000 matmuls of 16 cubed, bound": matmul(16, 1000, arguments.threads, binds=True),
        "1,000 matmuls of 16 cubed": matmul(16, 1000, arguments.threads, binds=False),
    }
    for name, case in cases.items():
        if not arguments.only or any(word in name for word in arguments.only):
            compare(name, case, arguments.rounds)
    print(f"importing, and loading the library: {1e3 * import_seconds():.0f} ms")


if __name__ == "__main__":
    main()
