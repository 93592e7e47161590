"""Descriptors, and how NumPy's arrays meet them."""

import ctypes
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from . import _types
from ._library import Error, library, take
from ._types import to_int64s, to_text

Array = NDArray[Any]
Type = Literal["f32", "f16", "bf16", "s32", "s16", "s8", "u8"]

# NumPy has no bf16, so uint16 holds its bits.
STORED = dict(zip(get_args(Type), map(np.dtype, ("f4", "f2", "u2", "i4", "i2", "i1", "u1")), strict=True))
_TYPES = {dtype: type for type, dtype in STORED.items() if type != "bf16"}
_BLOCKED = 2
_ALIGNMENT = 64


def number_of(name: str | None, names: Any, first: int = 0) -> int:
    """The C enumerator for one of a Literal's names, which count from `first`. None is 0."""
    if name is not None and name not in get_args(names):
        raise Error(f"{name!r} is none of {', '.join(get_args(names))}")
    return 0 if name is None else first + get_args(names).index(name)


def for_each_axis(numbers: Sequence[int], rank: int) -> Any:
    if len(numbers) != rank:
        raise Error(f"{list(numbers)} must have {rank} numbers, one for each axis")
    return to_int64s(numbers)


class Descriptor(_types.Descriptor):
    """A tensor's type, sizes and place in memory, with the fields of C's `inlay_descriptor`."""

    @property
    def type(self) -> Type:
        name: Type = get_args(Type)[self.type_id - 1]
        return name

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[: self.rank])

    @property
    def size(self) -> int:
        """The bytes that its buffer needs."""
        return int(library.descriptor_size(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Descriptor) and bool(library.descriptor_equal(self, other))

    def __hash__(self) -> int:
        return hash(library.descriptor_hash(self))

    def __repr__(self) -> str:
        return take(library.descriptor_text(self)).decode()

    def view(self, sizes: Sequence[int], starts: Sequence[int]) -> "Descriptor":
        """Part of the tensor, in the same buffer."""
        view = self.__class__()
        library.describe_view(view, self, for_each_axis(sizes, self.rank), for_each_axis(starts, self.rank))
        return view

    def offset_of(self, index: Sequence[int]) -> int:
        """In elements."""
        return int(library.descriptor_offset(self, for_each_axis(index, self.rank)))

    def allocate(self) -> Array:
        """Zeros in this layout: an array of its type and shape if strides can express that, or else its bytes."""
        size = self.size
        spacious = np.zeros(size + _ALIGNMENT, np.uint8)
        data = spacious[-spacious.ctypes.data % _ALIGNMENT :][:size]
        if self.layout != _BLOCKED or self.block_count or self.compensated_axes or self.offset:
            return data
        dtype = STORED[self.type]
        strides = [stride * dtype.itemsize for stride in self.strides[: self.rank]]
        return np.ndarray(self.shape, dtype, data.data, strides=strides if size else None)

    def bytes_in(self, array: Array) -> int:
        """The size of the buffer that the array is. It must have this layout, or be flat bytes."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"a NumPy array is needed, not a {array.__class__.__name__}")
        if array.dtype == np.uint8 and array.ndim == 1 and array.flags.c_contiguous:
            return array.nbytes
        own = describe_array(array, "bf16" if self.type == "bf16" and array.dtype == np.uint16 else None)
        if own != self:
            raise Error(f"the array is {own}, but {self} is needed")
        return own.size


def describe(
    type: Type, shape: Sequence[int], tag: str | None = None, strides: Sequence[int] | None = None
) -> Descriptor:
    """Row-major, or in the layout of a tag such as "nChw16c" or "any", or with strides in elements."""
    descriptor, arguments = Descriptor(), (number_of(type, Type, 1), len(shape), to_int64s(shape))
    if strides is None:
        library.describe(descriptor, *arguments, to_text(tag))
    elif tag is None:
        library.describe_strided(descriptor, *arguments, for_each_axis(strides, len(shape)))
    else:
        raise Error("a layout has a tag or strides, not both")
    return descriptor


def describe_array(array: Array, type: Type | None = None) -> Descriptor:
    """The array as it lies in memory. With the `type` "bf16", a uint16 array stands for its bits."""
    own: Type | None = "bf16" if array.dtype.name == "bfloat16" else _TYPES.get(array.dtype)
    if own is None and type == "bf16" and array.dtype == np.uint16:
        own = type
    if own is None or type not in (None, own):
        raise Error(f"an array of {array.dtype} is not {type or 'of a tensor type: ' + ', '.join(STORED)}")
    if not array.flags.aligned:
        raise Error("the array is not aligned for its type")
    strides = None if array.flags.c_contiguous else [stride // array.itemsize for stride in array.strides]
    return describe(own, array.shape, strides=strides)


def compress_weights(weights: Array, tiling_n: int = 4, tiling_k: int = 8, type: Type | None = None) -> Array:
    """b [k, n] as LZ4 tiles, to be a constant of `Graph.matmul(..., compressed=True)`."""
    layout, size = describe_array(weights, type), ctypes.c_uint64()
    address = library.compress_weights(
        layout, weights.ctypes.data, layout.size, library.lz4(), tiling_n, tiling_k, size
    )
    return np.frombuffer(take(address, size.value), np.uint8)
