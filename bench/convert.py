"""`inlay convert` beside llama.cpp's quantiser: time, memory and size, and with a text, KL divergence.

python bench/convert.py MODEL-BF16.gguf Q4_K_M Q4_0 [--text FILE]
"""

import argparse
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from locations import INLAY


def run_ours(source: Path, out: Path, kind: str, threads: int, *options: str) -> tuple[float, int]:
    """Seconds, and the most bytes resident, which counts the source's mapped pages too."""
    start = time.perf_counter()
    command = [str(INLAY), "convert", str(source), str(out), "--type", kind, "--threads", str(threads), *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"inlay could not write {kind}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def run_theirs(source: Path, out: Path, kind: str, threads: int) -> float:
    import llama_cpp  # Only now, or a child's peak memory would start from ours with it.

    silence = llama_cpp.llama_log_callback(lambda *_: None)
    llama_cpp.llama_log_set(silence, ctypes.c_void_p())
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype, options.nthread = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}"), threads
    start = time.perf_counter()
    if llama_cpp.llama_model_quantize(bytes(source), bytes(out), ctypes.pointer(options)):
        sys.exit(f"llama.cpp could not write {kind}")
    return time.perf_counter() - start


def describe(path: Path, arguments: argparse.Namespace) -> str:
    size = f"{path.stat().st_size / 1e6:.1f} MB"
    if not arguments.text:
        return size
    command: list[str | Path] = [
        INLAY,
        "perplexity",
        path,
        "--against",
        arguments.source,
        "--file",
        arguments.text,
        "--json",
    ]
    found = json.loads(subprocess.check_output([*command, "--max-tokens", str(arguments.tokens)]))
    return f"{size}, KL {found['kl_divergence']['mean']:.5f}, same top token {found['top_token_agreement']:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a GGUF file of floats")
    parser.add_argument("types", nargs="+")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--text", help="to measure the KL divergence on")
    parser.add_argument("--tokens", type=int, default=1024, help="of that text")
    parser.add_argument("--calibration", help="another text, for Inlay")
    parser.add_argument("--alone", action="store_true", help="leave llama.cpp out")
    arguments = parser.parse_args()
    options = ["--calibration", arguments.calibration] if arguments.calibration else []
    for kind in arguments.types:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            ours, theirs = Path(folder) / "ours.gguf", Path(folder) / "theirs.gguf"
            seconds, memory = run_ours(arguments.source, ours, kind, arguments.threads, *options)
            print(f"{kind} Inlay: {seconds:.1f} s in {memory / 1e6:.0f} MB; {describe(ours, arguments)}", flush=True)
            if not arguments.alone:
                peer = run_theirs(arguments.source, theirs, kind, arguments.threads)
                print(
                    f"{kind} llama.cpp: {peer:.1f} s ({peer / seconds:.1f}×); {describe(theirs, arguments)}", flush=True
                )


if __name__ == "__main__":
    main()
