"""Makes SmolLM2's GGUF files, once, in the cache."""

import ctypes
import os
import subprocess
from functools import cache
from pathlib import Path

import gguf
import numpy as np
import random_model
from locations import INLAY

from matrix.cases import FLOATS
from matrix.engines import isolated, load_llama_cpp

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "inlay/bench"

# Speed does not depend on the weights' values, and some of the other types take an hour to quantise.
REAL = (*FLOATS, "Q8_0", "Q4_0", "Q4_K_M")
WIDTHS = {"135M": 576, "360M": 960, "1.7B": 2048}


def can_make(size: str, format: str) -> bool:
    return format in REAL or WIDTHS[size] % gguf.GGML_QUANT_SIZES[random_model.TYPES[format]][0] == 0


def quantise(source: Path, format: str, out: Path) -> None:
    llama = load_llama_cpp()
    options = llama.llama_model_quantize_default_params()
    options.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{format}")
    if llama.llama_model_quantize(os.fsencode(source), os.fsencode(out), ctypes.byref(options)):
        raise RuntimeError(f"llama.cpp cannot write {format}")


@cache
def read(path: Path) -> tuple[dict[str, gguf.GGUFValue], list[gguf.ReaderTensor]]:
    """Its keys and tensors. The vocabulary takes seconds, and OpenVINO opens no file without one."""
    reader = gguf.GGUFReader(path)
    keys = {
        name: gguf.GGUFValue(field.contents(), field.types[0], field.types[-1])
        for name, field in reader.fields.items()
        if not name.startswith("GGUF.") and name not in ("general.architecture", "general.file_type")
    }
    return keys, reader.tensors


def randomise(source: Path, format: str, out: Path) -> None:
    """Every layer's matrices are random blocks of the one type. The embeddings keep more bits, as in real files."""
    keys, tensors = read(source)
    writer = gguf.GGUFWriter(out, "llama")
    for name, key in keys.items():
        writer.add_key_value(name, key.value, key.type, key.sub_type)
    model = random_model.Model(format, None)
    for tensor in tensors:
        shape = tuple(map(int, tensor.shape[::-1]))
        if len(shape) == 1:
            model.values(tensor.name, np.array(tensor.data))
            continue
        kind = format if tensor.name.startswith("blk.") else "Q8_0" if shape[1] % 256 else "Q6_K"
        model.tensors[tensor.name] = random_model.Matrix(shape, random_model.TYPES[kind], shape[1] ** -0.5)
    random_model.write_tensors(model, writer)


def model_file(size: str, format: str) -> Path:
    path = CACHE / f"SmolLM2-{size}-{format}.gguf"
    if path.exists():
        return path
    CACHE.mkdir(parents=True, exist_ok=True)
    if format == "BF16":
        repository = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
        subprocess.run([INLAY, "convert", repository, path, "--type", format], check=True)
        return path
    partial = path.with_suffix(".partial")
    try:
        if format in REAL:
            isolated(quantise, model_file(size, "BF16"), format, partial)
        else:
            randomise(model_file(size, "BF16"), format, partial)
        partial.rename(path)
    finally:
        partial.unlink(missing_ok=True)
    return path
