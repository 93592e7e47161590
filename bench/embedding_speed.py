"""Times `inlay embed` beside sentence-transformers, in float32, on sentences of mixed length.

Inlay's time is its whole process, loading included. sentence-transformers' is `encode` alone, after a warm-up, at the
best of its batch sizes.
"""

import argparse
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from locations import INLAY
from sentence_transformers import SentenceTransformer

WORDS = """the of and to in a is that for it as was with be by on not this are or from at which but have an they
harbour engine winter market river station keeper letter morning village window answer journey measure quietly
carried opened followed remembered unfinished lighthouse photosynthesis 1987 42 Lisbon, however, northbound"""


def sentences(count: int) -> list[str]:
    """Most have 5 to 40 words, and a few fill a paragraph."""
    generator = random.Random(0)
    lengths = (min(180, 2 + int(generator.lognormvariate(2.7, 0.7))) for _ in range(count))
    return [" ".join(generator.choices(WORDS.split(), k=length)).capitalize() + "." for length in lengths]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--inlay", type=Path, default=INLAY)
    parser.add_argument("--sentences", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[32, 64])
    parser.add_argument("--runs", type=int, default=3, help="the best counts")
    options = parser.parse_args()

    texts = sentences(options.sentences)
    torch.set_num_threads(options.threads)
    peer = SentenceTransformer(options.model, device="cpu").float()
    expected = peer.encode(texts[:100], normalize_embeddings=True)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "texts.txt"), Path(folder, "embeddings.npy")
        source.write_text("\n".join(texts))
        command = [options.inlay, "embed", options.model, "--file", source, "-o", result, "--truncate", "--normalize"]
        for _ in range(options.runs):
            ours.append(seconds(partial(subprocess.run, [*command, "--threads", str(options.threads)], check=True)))
            theirs += [seconds(partial(peer.encode, texts, batch_size=size)) for size in options.batch_sizes]
        cosine = (np.load(result)[:100] * expected).sum(axis=1).min()
    print(f"{len(texts)} sentences, {options.threads} threads, lowest cosine {cosine:.7f}")
    print(f"sentence-transformers  {len(texts) / min(theirs):7.1f} sentences/s")
    print(f"Inlay                  {len(texts) / min(ours):7.1f} sentences/s, {min(theirs) / min(ours):.2f}x")


if __name__ == "__main__":
    main()
