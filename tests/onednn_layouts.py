"""oneDNN's descriptors and reorders, through its C interface. `make onednn` installs it."""

import ctypes
import functools
import os
import re
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

from tensors import guarded

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = Path(os.environ.get("ONEDNN", CACHE / "inlay" / "onednn"))
TYPES = {"f16": 1, "bf16": 2, "f32": 3, "s32": 4, "s8": 5, "u8": 6}
SOURCE, DESTINATION, SCALES = 1, 17, 4096


class Argument(Structure):
    _fields_ = (("number", c_int), ("memory", c_void_p))


@functools.cache
def library():
    """In a namespace of its own, since it needs a newer libstdc++ than the one that NumPy has loaded."""
    libc, path, new_namespace = ctypes.CDLL(None), FOLDER / "lib" / "libdnnl.so.3", ctypes.c_long(-1)
    libc.dlmopen.restype = c_void_p
    handle = libc.dlmopen(new_namespace, bytes(path), os.RTLD_NOW)
    assert handle, f"cannot load {path}: run make onednn"
    loaded = ctypes.CDLL(str(path), handle=handle)
    loaded.dnnl_fmt_tag2str.restype = c_char_p
    loaded.dnnl_memory_desc_get_size.restype = c_size_t
    loaded.omp_set_num_threads(1)
    return loaded


def call(name, *arguments):
    status = getattr(library(), "dnnl_" + name)(*arguments)
    assert status == 0, f"dnnl_{name} gave {status}"


def make(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def numbers(values):
    return (c_int64 * 12)(*values)


@functools.cache
def tags():
    """Every tag that oneDNN names, with its number. Its header gives the other names of each."""
    found = {}
    for number in range(2, 4000):
        name = library().dnnl_fmt_tag2str(number).decode()
        if name == "format_tag_last":
            break
        found[name] = number
    header = (FOLDER / "include" / "oneapi" / "dnnl" / "dnnl_types.h").read_text()
    return found | {
        name: found[same] for name, same in re.findall(r"dnnl_(\w+) = dnnl_(\w+),", header) if same in found
    }


def describe(type, sizes, tag=None, strides=None):
    if tag:
        return make("memory_desc_create_with_tag", len(sizes), numbers(sizes), TYPES[type], tags()[tag])
    return make(
        "memory_desc_create_with_strides", len(sizes), numbers(sizes), TYPES[type], strides and numbers(strides)
    )


def view(whole, sizes, starts):
    return make("memory_desc_create_submemory", whole, numbers(sizes), numbers(starts))


def size(descriptor):
    return library().dnnl_memory_desc_get_size(descriptor)


def fields(descriptor, rank):
    """Padded sizes, strides, block sizes and block axes."""

    def query(what, count):
        values = POINTER(c_int64)()
        call("memory_desc_query", descriptor, what, byref(values))
        return values[:count]

    blocks = c_int()
    call("memory_desc_query", descriptor, QUERIES["inner_nblks_s32"], byref(blocks))
    counts = {"padded_dims": rank, "strides": rank, "inner_blks": blocks.value, "inner_idxs": blocks.value}
    return [query(QUERIES[name], count) for name, count in counts.items()]


QUERIES = {"strides": 14, "padded_dims": 260, "inner_nblks_s32": 263, "inner_blks": 264, "inner_idxs": 265}


@functools.cache
def engine_and_stream():
    engine = make("engine_create", 1, c_size_t(0))
    return engine, make("stream_create", engine, 1)


def reorder(source, buffer, destination, destination_size, scales=None):
    """The destination's bytes. `scales` have the source's rank."""
    engine, stream = engine_and_stream()
    result = guarded(destination_size + 256, 0xA5)
    attributes, operands = make("primitive_attr_create"), {SOURCE: (source, buffer), DESTINATION: (destination, result)}
    if scales is not None:
        axes = [axis for axis, count in enumerate(scales.shape) if count > 1]
        mask = (2 << axes[-1]) - (1 << axes[0]) if axes else 0
        call("primitive_attr_set_scales_mask", attributes, SOURCE, mask)
        operands[SCALES | SOURCE] = (describe("f32", [scales.size]), scales)
    primitive = make(
        "primitive_create", make("reorder_primitive_desc_create", source, engine, destination, engine, attributes)
    )
    arguments = [
        Argument(number, make("memory_create", descriptor, engine, c_void_p(array.ctypes.data)))
        for number, (descriptor, array) in operands.items()
    ]
    call("primitive_execute", primitive, stream, len(arguments), (Argument * len(arguments))(*arguments))
    call("stream_wait", stream)
    call("primitive_destroy", primitive)
    return result[:destination_size]
