"""Times Inlay beside llama.cpp, OpenVINO GenAI and ik_llama.cpp, and lists the cases worst first.

    python bench/beside_peers.py                                    a sample of every format, size and case
    python bench/beside_peers.py --formats Q4_0 Q6_K --sizes 1.7B --cases p8 p512 g0
    python bench/beside_peers.py FILE.gguf --cases p512 g512 8xg32
    python bench/beside_peers.py --draw FIRST.jsonl SECOND.jsonl    merges earlier results, and times nothing

A case is pN, a prompt of N tokens, or gN, generation after N; 8x before it runs eight sequences at once, which only
Inlay and llama.cpp do. It writes OUT.jsonl as it goes, and OUT.md and OUT.svg at the end or on Ctrl-C.
"""

import argparse
import importlib.util
import itertools
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from locations import BUILD
from matrix import chart, engines, files, report, results
from matrix.cases import EVERY_CASE, FORMATS, SAMPLE, SIZES, Case
from matrix.engines import INLAY, PEERS, Rates, Work
from matrix.results import LIMIT, Record

USUAL_CASES = "p8 p512 g0"
EFFORTS = {"135M": (32, 3), "360M": (16, 3), "1.7B": (8, 2)}  # Steps of generation, and runs of a short case.


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="GGUF files to time in place of SmolLM2's")
    add("--formats", nargs="+", choices=FORMATS, metavar="FORMAT", help=", ".join(FORMATS))
    add("--sizes", nargs="+", choices=SIZES)
    add("--cases", nargs="+", type=Case.parse, metavar="CASE", help="in place of each file's sample")
    add("--whole", action="store_true", help="every file and case, which takes hours")
    add("--thorough", action="store_true", help="more runs, and every setting of each peer for every case")
    add("--peers", nargs="*", choices=PEERS, help="default: those that are present")
    add("--ik-bench", type=Path, metavar="PROGRAM", help="ik_llama.cpp's llama-bench")
    add("--backend", default="cpu", help="Inlay's; cpu:avx2 is compared with llama.cpp alone, built for AVX2")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--out", type=Path, default=BUILD / "speed", help="default: %(default)s")
    add("--prepare", action="store_true", help=f"only make the files, in {files.CACHE}")
    add("--draw", nargs="+", type=Path, metavar="RESULTS")
    arguments = parser.parse_args()
    for path in [*arguments.files, *(arguments.draw or []), *filter(None, [arguments.ik_bench])]:
        if not path.is_file():
            parser.error(f"{path} is not a file")
    present = {"llama": True, "ik": arguments.ik_bench, "openvino": importlib.util.find_spec("openvino_genai")}
    if arguments.peers is None:
        arguments.peers = ["llama"] if arguments.backend == "cpu:avx2" else [peer for peer in PEERS if present[peer]]
    if not all(present[peer] for peer in arguments.peers):
        parser.error("ik needs --ik-bench, and openvino needs the package openvino-genai")
    return arguments


def choose_files(arguments: argparse.Namespace) -> list[tuple[str, str]]:
    """Filters narrow the sample, except that sizes and formats together name files that it may lack."""
    sizes, formats = arguments.sizes or SIZES, arguments.formats or FORMATS
    if arguments.whole or (arguments.sizes and arguments.formats):
        return [pair for pair in itertools.product(sizes, formats) if files.can_make(*pair)]
    return [(size, format) for size, format in SAMPLE if size in sizes and format in formats]


def time_file(record: Record, path: Path, arguments: argparse.Namespace) -> Record:
    sampled = EVERY_CASE if arguments.whole else SAMPLE.get((record.model, record.format), USUAL_CASES)
    cases = arguments.cases or [Case.parse(name) for name in sampled.split()]
    steps, repeats = EFFORTS.get(record.model, EFFORTS["360M"])
    repeats = 3 if arguments.thorough else repeats - record.is_random
    work = Work(path, record.threads, steps, record.backend, arguments.ik_bench, repeats, arguments.thorough)

    def keep(engine: str, rates: Rates) -> None:
        record.rates[engine] = {str(case): rate for case, rate in rates.items()}

    for engine in [INLAY, *(PEERS[peer] for peer in arguments.peers)]:
        start = time.monotonic()
        try:
            if engine == INLAY:
                rates, limits = engines.isolated(engines.time_inlay, work, cases)
                keep(LIMIT, limits)
            else:
                rates = engines.TIMERS[engine](work, cases)
            keep(engine, rates)
            outcome = "  ".join(f"{case} {report.rate_text(rate)}" for case, rate in rates.items())
        except engines.REFUSALS as error:
            outcome = record.failures[engine] = str(error).strip().splitlines()[-1]
        print(f"{record.name:16}{engine:16}{time.monotonic() - start:4.0f} s  {outcome}", file=sys.stderr)
    return record


def draw(paths: list[Path], out: Path) -> None:
    records = results.read(paths)
    if len({(record.backend, record.threads) for record in records}) != 1:
        raise SystemExit("there must be some results, and all for one backend and thread count")
    rows = results.rows_of(records)
    text = report.markdown(records, rows)
    Path(f"{out}.md").write_text(text, encoding="utf-8")
    if any(row.over_best for row in rows):
        Path(f"{out}.svg").write_text(chart.svg(rows), encoding="utf-8")
    print(text, end="")
    if any(INLAY in record.failures for record in {record.name: record for record in records}.values()):
        raise SystemExit("Inlay failed on some files")


def main() -> None:
    arguments = read_arguments()
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    if arguments.draw:
        draw(arguments.draw, arguments.out)
        return
    chosen = {(path.stem, ""): path for path in arguments.files}
    for size, format in [] if chosen else choose_files(arguments):
        print(f"Preparing {size} {format}", file=sys.stderr)
        chosen[size, format] = files.model_file(size, format)
    if not chosen:
        raise SystemExit("no file has such a size and format: blocks of 256 need the 1.7B")
    if arguments.prepare:
        return
    log = Path(f"{arguments.out}.jsonl")
    if log.exists():
        log.replace(f"{arguments.out}.previous.jsonl")
    log.touch()
    with suppress(KeyboardInterrupt):
        for (model, format), path in chosen.items():
            record = Record(model, format, format not in ("", *files.REAL), arguments.backend, arguments.threads)
            results.append(log, time_file(record, path, arguments))
    draw([log], arguments.out)


if __name__ == "__main__":
    main()
