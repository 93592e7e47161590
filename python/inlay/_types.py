"""The structs of the C headers, and how Python's values become C's arguments."""

import json
import os
from array import array
from collections.abc import Iterable, Mapping
from ctypes import Structure, c_char_p, c_float, c_int32, c_int64, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any

MAX_RANK, MAX_BLOCKS = 6, 12


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's arrays and numbers.
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def to_json(value: Mapping[str, Any]) -> bytes:
    return json.dumps(value, ensure_ascii=False, default=_plain).encode()


def to_text(text: str | None) -> bytes | None:
    if text is not None and "\0" in text:
        raise ValueError(f"{text!r} holds a NUL")
    return None if text is None else os.fsencode(text)


# `array` refuses what ctypes would wrap round.
def to_int32s(numbers: Iterable[int]) -> Any:
    checked = array("i", list(numbers))
    return (c_int32 * len(checked)).from_buffer(checked)


def to_int64s(numbers: Iterable[int]) -> Any:
    checked = array("q", list(numbers))
    return (c_int64 * len(checked)).from_buffer(checked)


def _int32_fields(names: str) -> list[tuple[str, Any]]:
    return [(name, c_int32) for name in names.split()]


class Span(Structure):
    _fields_ = [("session", c_void_p), ("tokens", c_void_p), ("logits", c_void_p), *_int32_fields("count wanted")]


class Event(Structure):
    _fields_ = [("text", c_void_p), *_int32_fields("length kind choice call")]


class Input(Structure):
    _fields_ = [("text", c_char_p), ("tokens", c_void_p), ("length", c_uint64)]


class Descriptor(Structure):
    _fields_ = [
        *_int32_fields("type_id layout rank block_count"),
        *((name, c_int64 * MAX_RANK) for name in ("sizes", "padded", "strides")),
        ("offset", c_int64),
        ("block_sizes", c_int32 * MAX_BLOCKS),
        ("block_axes", c_uint8 * MAX_BLOCKS),
        ("compensated_axes", c_uint32),
    ]


class Buffer(Structure):
    _fields_ = [("data", c_void_p), ("size", c_uint64)]


class Window(Structure):
    _fields_ = [(name, c_int32 * 3) for name in ("strides", "dilations", "before", "after")]


class CompileOptions(Structure):
    _fields_ = [("backend", c_char_p), ("threads", c_int32)]


class MatmulOptions(Structure):
    _fields_ = [
        *_int32_fields("transpose_a transpose_b einsum shuffle_k type activation bias scales token_scales accumulate"),
        ("block_format", c_char_p),
        ("codec", c_void_p),
    ]


class RnnOptions(Structure):
    _fields_ = [
        *_int32_fields("cell activation reverse input_weights state_weights bias states weight_scales"),
        ("data_scale", c_float),
        ("data_shift", c_float),
    ]


class ConvolutionOptions(Structure):
    _fields_ = [
        ("window", Window),
        *_int32_fields("scales bias sum activation"),
        ("ceiling", c_float),
        *_int32_fields("type algorithm"),
    ]
