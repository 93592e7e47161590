"""The tensor library through ctypes. Build the target inlay_shared first.

    graph = Graph()
    x = graph.input(describe("f32", [2, 3], "ba"))
    graph.output(graph.op("reorder", x, describe("s8", [2, 3]), 0, 0))
    (result,) = graph.compile().compute(numpy.ones((2, 3)))

Every buffer ends at a page that cannot be touched, so a kernel that reads or writes past a tensor crashes.
"""

import ctypes
import functools
import mmap
import weakref
from ctypes import POINTER, Structure, byref, c_char_p, c_float, c_int32, c_int64, c_uint8, c_uint64, c_void_p

import numpy as np
from conftest import BUILD

TYPES = [None, "f32", "f16", "bf16", "s32", "s16", "s8", "u8"]
STORED = {"f32": "f4", "f16": "f2", "bf16": "u2", "s32": "i4", "s16": "i2", "s8": "i1", "u8": "u1"}
ACTIVATIONS = [None, "silu", "gelu", "gelu_tanh", "relu", "relu_squared", "sigmoid", "tanh", "softplus", "exp"]
RESULTS = {
    "graph_open": c_void_p,
    "compile": c_void_p,
    "program_argument": c_void_p,
    "graph_dump": c_void_p,
    "descriptor_text": c_void_p,
    "last_error": c_char_p,
    "descriptor_size": c_int64,
    "descriptor_offset": c_int64,
    "descriptor_hash": c_uint64,
}


class Refused(Exception):
    pass


@functools.cache
def library():
    loaded = ctypes.CDLL(str(BUILD / "libinlay.so"))
    for name, result in RESULTS.items():
        if hasattr(loaded, "inlay_" + name):
            getattr(loaded, "inlay_" + name).restype = result
    return loaded


def to_c(argument):
    if isinstance(argument, Structure):
        return byref(argument)
    if isinstance(argument, (list, tuple)):
        return (c_int64 * len(argument))(*argument)
    if isinstance(argument, np.ndarray):
        return c_void_p(argument.ctypes.data)
    if isinstance(argument, float):
        return c_float(argument)
    return argument.encode() if isinstance(argument, str) else argument


def call(name, *arguments, failure=(-1, None)):
    """Calls inlay_NAME. Structures go by address, lists as int64_t *, floats as float, and ints as int32_t."""
    result = getattr(library(), "inlay_" + name)(*map(to_c, arguments))
    if result in failure:
        raise Refused(library().inlay_last_error().decode())
    return result


def call_for_text(name, *arguments):
    address = call(name, *arguments)
    text = ctypes.string_at(address).decode()
    library().inlay_free(c_void_p(address))
    return text


def guarded(size, fill=0xA5):
    """`size` bytes that end at a forbidden page."""
    length = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, length + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(c_void_p(whole.ctypes.data + length), mmap.PAGESIZE, 0) == 0
    whole[:length] = fill
    return whole[length - size : length]


def to_stored(type, values):
    """Rounds floats to nearest even. Integers must be in range."""
    if type != "bf16":
        return np.asarray(values).astype(STORED[type])
    bits = np.asarray(values).astype("f4").view("u4").astype("u8")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("u2")


def from_stored(type, stored):
    return (stored.astype("u4") << 16).view("f4") if type == "bf16" else stored


def rounded(type, values):
    return from_stored(type, to_stored(type, values))


class Descriptor(Structure):
    _fields_ = (
        ("type_id", c_int32),
        ("layout", c_int32),
        ("rank", c_int32),
        ("block_count", c_int32),
        ("sizes", c_int64 * 6),
        ("padded", c_int64 * 6),
        ("strides", c_int64 * 6),
        ("offset", c_int64),
        ("block_sizes", c_int32 * 12),
        ("block_axes", c_uint8 * 12),
        ("compensated_axes", ctypes.c_uint32),
    )
    type = property(lambda self: TYPES[self.type_id])
    shape = property(lambda self: tuple(self.sizes[: self.rank]))
    size = property(lambda self: call("descriptor_size", self))

    def __eq__(self, other):
        return bool(call("descriptor_equal", self, other))

    def __repr__(self):
        return call_for_text("descriptor_text", self)

    def __hash__(self):
        return call("descriptor_hash", self)

    def view(self, sizes, starts):
        view = Descriptor()
        call("describe_view", view, self, list(sizes), list(starts))
        return view

    def offsets(self, shape=None):
        """Of every element, worked out here from the fields."""
        total = np.int64(self.offset)
        for axis, index in enumerate(np.indices(shape or self.shape, sparse=True)):
            stride = 1
            for block in reversed(range(self.block_count)):
                if self.block_axes[block] == axis:
                    index, inner = divmod(index, self.block_sizes[block])
                    total = total + inner * stride
                stride *= self.block_sizes[block]
            total = total + index * self.strides[axis]
        return total

    def elements(self, buffer):
        return buffer[: len(buffer) // (width := np.dtype(STORED[self.type]).itemsize) * width].view(STORED[self.type])

    def pack(self, values):
        """A buffer that holds the values, with zeros between them."""
        buffer = guarded(self.size, 0)
        self.elements(buffer)[self.offsets()] = to_stored(self.type, values).reshape(self.shape)
        return buffer

    def unpack(self, buffer):
        """The buffer's values, whose padding must be zero. bf16 comes as float32."""
        values = self.elements(buffer)[self.offsets()]
        if self.block_count and values.size:
            padded = self.elements(buffer)[self.offsets(self.padded[: self.rank])]
            padded[tuple(map(slice, self.shape))] = 0
            assert not padded.any(), "the padding is not zero"
        return from_stored(self.type, values)


def describe(type, sizes, tag=None, strides=None):
    descriptor, sizes = Descriptor(), [int(size) for size in sizes]
    if strides is None:
        call("describe", descriptor, TYPES.index(type), len(sizes), sizes, tag)
    else:
        call("describe_strided", descriptor, TYPES.index(type), len(sizes), sizes, list(strides))
    return descriptor


class Options(Structure):
    _fields_ = (("backend", c_char_p), ("threads", c_int32))


class Buffer(Structure):
    _fields_ = (("data", c_void_p), ("size", c_uint64))


class Graph:
    def __init__(self):
        self.handle, self.constants, self.is_output = c_void_p(call("graph_open")), [], []
        weakref.finalize(self, library().inlay_graph_close, self.handle)

    def op(self, name, *arguments):
        """inlay_NAME(graph, ...), for a function that gives a value."""
        return call(name, self.handle, *arguments, failure=(0,))

    def input(self, descriptor):
        self.is_output.append(False)
        return self.op("graph_input", descriptor)

    def constant(self, descriptor, values):
        self.constants.append(descriptor.pack(values))
        return self.op("graph_constant", descriptor, self.constants[-1], c_uint64(descriptor.size))

    def descriptor(self, value):
        descriptor = Descriptor()
        call("value_descriptor", self.handle, value, descriptor)
        return descriptor

    def output(self, value, layout=None):
        """`layout` is a descriptor or a tag."""
        if isinstance(layout, str):
            layout = describe(self.descriptor(value).type, self.descriptor(value).shape, layout)
        self.is_output.append(True)
        return call("graph_output", self.handle, value, layout)

    def dump(self, after=None, graphviz=False):
        return call_for_text("graph_dump", self.handle, None, after, int(graphviz))

    def compile(self, backend=None, threads=2):
        options = Options(backend and backend.encode(), threads)
        return Program(call("compile", self.handle, options), list(self.is_output))


class Program:
    def __init__(self, handle, is_output):
        self.handle, self.is_output = c_void_p(handle), is_output
        weakref.finalize(self, library().inlay_program_close, self.handle)
        addresses = [
            call("program_argument", self.handle, index) for index in range(call("program_argument_count", self.handle))
        ]
        self.arguments = [Descriptor.from_buffer_copy(ctypes.cast(a, POINTER(Descriptor)).contents) for a in addresses]
        assert [call("program_writes", self.handle, index) for index in range(len(is_output))] >= is_output

    def run(self, *buffers):
        """Takes an array of raw bytes for each argument."""
        array = (Buffer * len(buffers))(*[Buffer(buffer.ctypes.data, buffer.nbytes) for buffer in buffers])
        call("run", self.handle, array, len(buffers))

    def compute(self, *inputs):
        """Takes the inputs' values and gives the outputs', all in their logical shapes."""
        inputs, pairs = iter(inputs), list(zip(self.arguments, self.is_output, strict=True))
        buffers = [guarded(tensor.size) if written else tensor.pack(next(inputs)) for tensor, written in pairs]
        self.run(*buffers)
        return [tensor.unpack(buffer) for (tensor, written), buffer in zip(pairs, buffers, strict=True) if written]


@functools.cache
def cpu_backends():
    """The instruction sets that this processor has, as the refusal of an unknown one lists them."""
    graph = Graph()
    graph.input(describe("f32", [1]))
    try:
        graph.compile("cpu:none")
    except Refused as refusal:
        return str(refusal).split("it has ")[1].split(", ")
    raise AssertionError("an unknown instruction set was accepted")
