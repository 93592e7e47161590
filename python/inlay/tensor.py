"""The tensor library on NumPy arrays: build a Graph, compile it once, and run the Program many times.

The ops and their options are those of C's `tensor.h`.
"""

import ctypes
import threading
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from . import _types
from ._descriptor import Array, Descriptor, Type, compress_weights, describe, describe_array, for_each_axis, number_of
from ._library import Error, Handle, library, take
from ._program import Program
from ._types import to_int32s, to_int64s, to_text

__all__ = ["Descriptor", "Graph", "Program", "Value", "Window", "compress_weights", "describe", "describe_array"]

Activation = Literal["silu", "gelu", "gelu_tanh", "relu", "relu_squared", "sigmoid", "tanh", "softplus", "exp"]
Algorithm = Literal["fastest", "direct", "winograd_2", "winograd_4"]
Cell = Literal["vanilla", "lstm", "gru", "gru_reset_first"]
Pooling = Literal["maximum", "average", "average_with_padding"]
Rounding = Literal["nearest_even", "down", "to_zero"]


class Window(TypedDict, total=False):
    """An entry for each axis after the images and the channels. `before` and `after` are padding."""

    strides: Sequence[int]
    dilations: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]


class Value:
    """A tensor in a graph."""

    def __init__(self, graph: "Graph", number: int) -> None:
        self._graph, self._number = graph, number

    @property
    def descriptor(self) -> Descriptor:
        descriptor = Descriptor()
        self._graph._call("value_descriptor", self, descriptor)
        return descriptor

    def __repr__(self) -> str:
        return f"Value({self.descriptor})"


def _spatial(numbers: Sequence[int], x: Value) -> tuple[int, ...]:
    return tuple(to_int32s(for_each_axis(numbers, x.descriptor.rank - 2)))


def _window(window: Window | None, x: Value) -> _types.Window:
    fields: dict[str, Any] = dict(window or {})
    if unknown := fields.keys() - Window.__optional_keys__:
        raise Error(f"a window has no {unknown.pop()!r}")
    return _types.Window(**{name: _spatial(numbers, x) for name, numbers in fields.items()})


class Graph:
    """A graph keeps its first error, and raises it again at every later call."""

    def __init__(self) -> None:
        self._handle, self._lock = Handle(library.graph_open(), library.graph_close), threading.Lock()
        self._constants: list[Array] = []  # C borrows them.
        self._outputs: list[int] = []

    def _number(self, value: Value | None) -> int:
        if value is not None and getattr(value, "_graph", None) is not self:
            raise Error("an operand must be a value of this graph: see Graph.input and Graph.constant")
        return 0 if value is None else value._number

    def _call(self, name: str, *arguments: Any) -> Any:
        converted = [self._number(argument) if isinstance(argument, Value) else argument for argument in arguments]
        with self._lock:
            return getattr(library, name)(self._handle, *converted)

    def _op(self, name: str, operands: Sequence[Value | None], *arguments: Any) -> Value:
        return Value(self, self._call(name, *map(self._number, operands), *arguments))

    def input(self, like: Descriptor | Array) -> Value:
        """An argument with this descriptor, or with this array's type, shape and strides."""
        return self._op("graph_input", [], like if isinstance(like, Descriptor) else describe_array(like))

    def constant(self, array: Array, descriptor: Descriptor | None = None) -> Value:
        """The array is read when the graph is compiled."""
        descriptor = descriptor or describe_array(array)
        size = descriptor.bytes_in(array)
        self._constants.append(array)
        return self._op("graph_constant", [], descriptor, array.ctypes.data, size)

    def output(self, value: Value, layout: Descriptor | Array | str | None = None) -> int:
        """Gives the argument's number. `layout` is a descriptor, an array to match, or a tag; by default row-major."""
        if isinstance(layout, str):
            layout = describe(value.descriptor.type, value.descriptor.shape, layout)
        elif layout is not None and not isinstance(layout, Descriptor):
            layout = describe_array(layout, value.descriptor.type)
        number: int = self._call("graph_output", self._number(value), layout)
        self._outputs.append(number)
        return number

    def compile(self, backend: str | None = None, threads: int = 0) -> Program:
        return Program(self._call("compile", _types.CompileOptions(to_text(backend), threads)), sorted(self._outputs))

    def dump(self, after: str | None = None, graphviz: bool = False, backend: str | None = None) -> str:
        """The graph after a pass, or all of them, with its layouts and memory plan."""
        options = _types.CompileOptions(to_text(backend), 0)
        return take(self._call("graph_dump", options, to_text(after), graphviz)).decode()

    # Reorder, reshape and pad

    def reorder(
        self, x: Value, to: Descriptor, scales: Value | None = None, rounding: Rounding = "nearest_even"
    ) -> Value:
        return self._op("reorder", [x], to, self._number(scales), number_of(rounding, Rounding))

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return self._op("reshape", [x], len(shape), to_int64s(shape))

    def pad(self, x: Value, left: Sequence[int], right: Sequence[int], fill: float = 0) -> Value:
        return self._op("pad", [x], *(for_each_axis(side, x.descriptor.rank) for side in (left, right)), fill)

    def pad_circular(self, x: Value, left: Sequence[int], right: Sequence[int]) -> Value:
        return self._op("pad_circular", [x], *(for_each_axis(side, x.descriptor.rank) for side in (left, right)))

    # Elementwise ops, softmax and norms. As in NumPy, a negative axis counts from the end.

    def _axis(self, x: Value, axis: int) -> int:
        return axis + x.descriptor.rank if axis < 0 else axis

    def add(self, a: Value, b: Value) -> Value:
        return self._op("add", [a, b])

    def multiply(self, a: Value, b: Value) -> Value:
        return self._op("multiply", [a, b])

    def scale(self, x: Value, factor: float) -> Value:
        return self._op("scale", [x], factor)

    def activate(self, x: Value, activation: Activation) -> Value:
        return self._op("activate", [x], number_of(activation, Activation, 1))

    def softmax(self, x: Value, axis: int = -1) -> Value:
        return self._op("softmax", [x], self._axis(x, axis))

    def layer_norm(
        self, x: Value, axis: int = -1, gain: Value | None = None, bias: Value | None = None, epsilon: float = 1e-5
    ) -> Value:
        return self._op("layer_norm", [x], self._axis(x, axis), self._number(gain), self._number(bias), epsilon)

    def rms_norm(self, x: Value, axis: int = -1, gain: Value | None = None, epsilon: float = 1e-5) -> Value:
        return self._op("rms_norm", [x], self._axis(x, axis), self._number(gain), epsilon)

    # Matmul, inner product and RNNs

    def matmul(
        self,
        a: Value,
        b: Value,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        einsum: bool = False,
        shuffle_k: bool = False,
        type: Type | None = None,
        activation: Activation | None = None,
        bias: Value | None = None,
        scales: Value | None = None,
        token_scales: Value | None = None,
        accumulate: Value | None = None,
        block_format: str | None = None,
        compressed: bool = False,
    ) -> Value:
        """activation((a · b + s32 bias) × scales × token_scales + float bias)"""
        options = _types.MatmulOptions(
            *(transpose_a, transpose_b, einsum, shuffle_k),
            *(number_of(type, Type, 1), number_of(activation, Activation, 1)),
            *map(self._number, (bias, scales, token_scales, accumulate)),
            *(to_text(block_format), library.lz4() if compressed else None),
        )
        return self._op("matmul", [a, b], options)

    def inner_product(
        self,
        x: Value,
        weights: Value,
        *,
        type: Type | None = None,
        activation: Activation | None = None,
        bias: Value | None = None,
        scales: Value | None = None,
    ) -> Value:
        """x [n, c, ...] and weights [o, c, ...] give [n, o]."""
        options = _types.MatmulOptions(bias=self._number(bias), scales=self._number(scales))
        options.type, options.activation = number_of(type, Type, 1), number_of(activation, Activation, 1)
        return self._op("inner_product", [x, weights], options)

    def inner_product_data_gradient(self, gradient: Value, weights: Value) -> Value:
        return self._op("inner_product_data_gradient", [gradient, weights])

    def inner_product_weights_gradient(self, gradient: Value, x: Value) -> Value:
        return self._op("inner_product_weights_gradient", [gradient, x])

    def rnn(
        self,
        cell: Cell,
        x: Value,
        input_weights: Value,
        state_weights: Value,
        *,
        bias: Value | None = None,
        states: Value | None = None,
        activation: Activation | None = None,
        reverse: bool = False,
        weight_scales: Value | None = None,
        data_scale: float = 0,
        data_shift: float = 0,
    ) -> tuple[Value, Value]:
        """Gives the outputs and the last states."""
        options = _types.RnnOptions(
            *(number_of(cell, Cell), number_of(activation, Activation, 1), reverse),
            *map(self._number, (input_weights, state_weights, bias, states, weight_scales)),
            *(data_scale, data_shift),
        )
        last = ctypes.c_int32()
        return self._op("rnn", [x], options, last), Value(self, last.value)

    # Convolution and pooling

    def convolution(
        self,
        x: Value,
        weights: Value,
        window: Window | None = None,
        *,
        scales: Value | None = None,
        bias: Value | None = None,
        sum: Value | None = None,
        activation: Activation | None = None,
        ceiling: float = 0,
        type: Type | None = None,
        algorithm: Algorithm = "fastest",
    ) -> Value:
        """min(activation(convolution × scales + bias + sum), ceiling)"""
        options = _types.ConvolutionOptions(
            _window(window, x),
            *map(self._number, (scales, bias, sum)),
            *(number_of(activation, Activation, 1), ceiling, number_of(type, Type, 1), number_of(algorithm, Algorithm)),
        )
        return self._op("convolution", [x, weights], options)

    def convolution_data_gradient(
        self, gradient: Value, weights: Value, x: Descriptor, window: Window | None = None
    ) -> Value:
        return self._op("convolution_data_gradient", [gradient, weights], x, _window(window, gradient))

    def convolution_weights_gradient(
        self, x: Value, gradient: Value, weights: Descriptor, window: Window | None = None
    ) -> Value:
        return self._op("convolution_weights_gradient", [x, gradient], weights, _window(window, x))

    def pooling(self, x: Value, kind: Pooling, taps: Sequence[int], window: Window | None = None) -> Value:
        return self._op("pooling", [x], number_of(kind, Pooling), to_int32s(_spatial(taps, x)), _window(window, x))
