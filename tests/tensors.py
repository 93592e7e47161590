"""`inlay.tensor` for testing the C library: raw calls, any layout's values, and guarded buffers.

    graph = Graph()
    x = graph.input(describe("f32", [2, 3], "ba"))
    graph.output(graph.op("reorder", x, describe("s8", [2, 3]), 0, 0))
    (result,) = graph.compile().compute(numpy.ones((2, 3)))

Every buffer ends at a page that cannot be touched, so a kernel that reads or writes past a tensor crashes.
"""

import ctypes
import functools
import mmap
import os
from typing import get_args

import numpy as np
from inlay import Error as Refused
from inlay import tensor
from inlay._descriptor import STORED
from inlay._library import library
from inlay._types import Buffer, to_int64s

# `make sanitize` preloads libraries for this process alone: oneDNN's helpers need their own libstdc++.
os.environ.pop("LD_PRELOAD", None)

TYPES = [None, *get_args(tensor.Type)]
ACTIVATIONS = [None, *get_args(tensor.Activation)]


def to_c(argument):
    if isinstance(argument, (list, tuple)):
        return to_int64s(argument)
    return np.ctypeslib.as_ctypes(argument) if isinstance(argument, np.ndarray) else argument


def call(name, *arguments):
    """Calls inlay_NAME with none of the package's own checks. Lists go as int64_t *."""
    return getattr(library, name)(*map(to_c, arguments))


def guarded(size, fill=0xA5):
    """`size` bytes that end at a forbidden page."""
    length = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, length + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.ctypes.data + length), mmap.PAGESIZE, 0) == 0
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


class Descriptor(tensor.Descriptor):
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


def describe(*arguments, **options):
    return Descriptor.from_buffer_copy(tensor.describe(*arguments, **options))


class Graph:
    """Its values are C's numbers."""

    def __init__(self):
        self.graph = tensor.Graph()
        self.dump, self.constants = self.graph.dump, self.graph._constants

    def op(self, name, *arguments):
        """inlay_NAME(graph, ...)"""
        return call(name, self.graph._handle, *arguments)

    def input(self, descriptor):
        return self.graph.input(descriptor)._number

    def constant(self, descriptor, values):
        return self.graph.constant(descriptor.pack(values), descriptor)._number

    def descriptor(self, value):
        return Descriptor.from_buffer_copy(tensor.Value(self.graph, value).descriptor)

    def output(self, value, layout=None):
        return self.graph.output(tensor.Value(self.graph, value), layout)

    def compile(self, backend=None, threads=2):
        return Program(self.graph.compile(backend, threads))


class Program:
    def __init__(self, program):
        self.program, self.handle = program, program._handle._as_parameter_
        self.arguments = [Descriptor.from_buffer_copy(argument) for argument in program.arguments]
        self.is_output = [index in program._outputs for index in range(len(self.arguments))]
        assert [fit.is_written for fit in program._fits] >= self.is_output

    def run(self, *buffers):
        """Takes an array of raw bytes for each argument."""
        array = (Buffer * len(buffers))(*[(buffer.ctypes.data, buffer.nbytes) for buffer in buffers])
        call("run", self.handle, array, len(buffers))

    def compute(self, *inputs):
        """Takes the inputs' values and gives the outputs', all in their logical shapes."""
        inputs, pairs = iter(inputs), list(zip(self.arguments, self.is_output, strict=True))
        buffers = [guarded(layout.size) if written else layout.pack(next(inputs)) for layout, written in pairs]
        self.run(*buffers)
        return [layout.unpack(buffer) for (layout, written), buffer in zip(pairs, buffers, strict=True) if written]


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
