"""oneDNN's descriptors and reorders, through its C interface. `make onednn` installs it.

It needs a newer libstdc++ than the one that NumPy loads, so it runs in a process of its own: this file, as a program.
A layout is (type, sizes, a tag or strides), and for a view also (sizes, starts).
"""

import ctypes
import functools
import os
import pickle
import re
import sys
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = Path(os.environ.get("ONEDNN", CACHE / "inlay" / "onednn"))
TYPES = {"f16": 1, "bf16": 2, "f32": 3, "s32": 4, "s8": 5, "u8": 6}
QUERIES = {"strides": 14, "padded_dims": 260, "inner_nblks_s32": 263, "inner_blks": 264, "inner_idxs": 265}
SOURCE, DESTINATION, SCALES = 1, 17, 4096


class Argument(Structure):
    _fields_ = (("number", c_int), ("memory", c_void_p))


@functools.cache
def library():
    loaded = ctypes.CDLL(str(FOLDER / "lib" / "libdnnl.so.3"))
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


def describe(type, sizes, layout=None, *view):
    shape = len(sizes), numbers(sizes), TYPES[type]
    if isinstance(layout, str):
        whole = make("memory_desc_create_with_tag", *shape, tags()[layout])
    else:
        whole = make("memory_desc_create_with_strides", *shape, layout and numbers(layout))
    return make("memory_desc_create_submemory", whole, *map(numbers, view)) if view else whole


def fields(layout):
    """Bytes, padded sizes, strides, block sizes and block axes."""
    descriptor, rank = describe(*layout), len(layout[1])

    def query(what, count):
        values = POINTER(c_int64)()
        call("memory_desc_query", descriptor, what, byref(values))
        return values[:count]

    blocks = c_int()
    call("memory_desc_query", descriptor, QUERIES["inner_nblks_s32"], byref(blocks))
    counts = {"padded_dims": rank, "strides": rank, "inner_blks": blocks.value, "inner_idxs": blocks.value}
    size = library().dnnl_memory_desc_get_size(descriptor)
    return [size] + [query(QUERIES[name], count) for name, count in counts.items()]


@functools.cache
def engine_and_stream():
    engine = make("engine_create", 1, c_size_t(0))
    return engine, make("stream_create", engine, 1)


def reorder(source, data, destination, size, scales=b"", mask=0):
    """The destination's first `size` bytes. The scales vary along the axes in the mask."""
    (engine, stream), attributes = engine_and_stream(), make("primitive_attr_create")
    operands = {SOURCE: (source, data), DESTINATION: (destination, b"\xa5" * size)}
    if scales:
        call("primitive_attr_set_scales_mask", attributes, SOURCE, mask)
        operands[SCALES | SOURCE] = (("f32", [len(scales) // 4]), scales)
    buffers = {number: ctypes.create_string_buffer(raw, len(raw) + 256) for number, (_, raw) in operands.items()}
    arguments = [
        Argument(number, make("memory_create", describe(*layout), engine, buffers[number]))
        for number, (layout, _) in operands.items()
    ]
    description = make(
        "reorder_primitive_desc_create", describe(*source), engine, describe(*destination), engine, attributes
    )
    call(
        "primitive_execute",
        make("primitive_create", description),
        stream,
        len(arguments),
        (Argument * len(arguments))(*arguments),
    )
    call("stream_wait", stream)
    return buffers[DESTINATION].raw[:size]


if __name__ == "__main__":
    while sys.stdin.buffer.peek(1):
        function, *given = pickle.load(sys.stdin.buffer)
        pickle.dump({"tags": tags, "fields": fields, "reorder": reorder}[function](*given), sys.stdout.buffer)
        sys.stdout.buffer.flush()
