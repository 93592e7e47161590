"""Tokenizing on one thread beside the `tokenizers` package, and on long runs of one character.

python bench/tokenizer_speed.py [--file TEXT]... [MODEL]...

A model is a folder or a Hugging Face repository with a tokenizer.json. Exits with 1 if a ratio is under its floor.
"""

import argparse
import gettext
import json
import os
import pydoc_data.topics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from locations import BUILD
from tokenizers import Tokenizer

DRIVER = BUILD / "tests" / "tokenizer"
MODELS = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilbert/distilgpt2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
FLOOR = 5
LENGTH = 1_000_000
REPEATS = 3


def translations() -> str:
    """The system's own messages, in each of its languages."""
    parts = []
    for path in sorted(Path("/usr/share/locale").glob("*/LC_MESSAGES/coreutils.mo")):
        with path.open("rb") as file:
            messages = vars(gettext.GNUTranslations(file))["_catalog"]
        parts.append("\n".join(messages.values())[: LENGTH // 40])
    return "\n".join(parts)


def real_texts() -> dict[str, str]:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = {
        "prose": "\n".join(pydoc_data.topics.topics.values()),
        "code": "".join(path.read_text() for path in modules),
        "languages": translations(),
    }
    return {name: text[:LENGTH] for name, text in texts.items() if text}


def ask(folder: Path, request: dict[str, str]) -> Any:
    return json.loads(subprocess.check_output([DRIVER, folder], input=json.dumps(request), text=True))


def time_inlay(folder: Path, text: str) -> tuple[float, int]:
    """Each run is a new process, so none profits from the words that an earlier one cached."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(text.encode())
        seconds, count, _ = min(ask(folder, {"file": file.name}) for _ in range(REPEATS))
    return seconds, count


def time_reference(reference: Tokenizer, text: str) -> float:
    """Its quickest way: no offsets, short texts, and a warm cache."""
    pieces = [text[start : start + 4096] for start in range(0, len(text), 4096)]
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        reference.encode_batch_fast(pieces)
        times.append(time.process_time() - start)
    return min(times)


def measure(folder: Path, texts: dict[str, str]) -> float:
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.no_padding()
    reference.no_truncation()
    print(f"  opens in {ask(folder, {})['open_seconds'] * 1000:.0f} ms")
    ratios = []
    for name, text in texts.items():
        ours, count = time_inlay(folder, text)
        if count != len(reference.encode(text).ids):
            sys.exit(f"the ids differ on {name}")
        theirs, megabytes = time_reference(reference, text), len(text.encode()) / 1e6
        ratios.append(theirs / ours)
        print(f"  {name:10} {megabytes / ours:6.1f} MB/s, tokenizers {megabytes / theirs:4.1f}: {ratios[-1]:.1f}x")
    for character in "a 7":
        short, long = (time_inlay(folder, character * length)[0] for length in (LENGTH, 10 * LENGTH))
        print(f"  run of {character!r}: 1 MB in {short:.3f} s, 10 MB in {long:.3f} s")
    return min(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--file", type=Path, action="append", default=[])
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    texts = {path.name: path.read_text() for path in arguments.file} or real_texts()
    ratios = []
    for model in arguments.models:
        print(model)
        folder = model if Path(model).is_dir() else snapshot_download(model, allow_patterns="tokenizer*.json")
        ratios.append(measure(Path(folder), texts))
    print(f"lowest ratio: {min(ratios):.1f}x (floor {FLOOR}x)")
    sys.exit(min(ratios) < FLOOR)


if __name__ == "__main__":
    main()
