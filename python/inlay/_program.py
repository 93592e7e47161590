"""Compiled graphs."""

import ctypes
import functools
from collections.abc import Callable

from ._descriptor import Array, Descriptor
from ._library import Error, Handle, library
from ._types import Buffer


class Program:
    """It reads and writes the arrays' own memory. Many threads may run it at once."""

    def __init__(self, address: int, outputs: list[int]) -> None:
        self._handle, self._outputs = Handle(address, library.program_close), tuple(outputs)
        indices, size = range(library.program_argument_count(address)), ctypes.sizeof(Descriptor)
        #: The inputs and outputs in the order of their calls, with their layouts chosen.
        self.arguments = tuple(
            Descriptor.from_buffer_copy(ctypes.string_at(library.program_argument(address, i), size)) for i in indices
        )
        self._written = [bool(library.program_writes(address, i)) for i in indices]
        # For each argument, the form of the last array that fitted it, and its bytes.
        self._checked: list[tuple[object, int]] = [(None, 0)] * len(indices)

    def _buffer(self, index: int, array: Array) -> Buffer:
        form, size = self._checked[index]
        try:
            if form != (own := (array.dtype, array.shape, array.strides)):
                size = self.arguments[index].bytes_in(array)
                self._checked[index] = own, size
            if self._written[index] and not array.flags.writeable:
                raise Error("the array is read-only")
        except AttributeError:
            raise TypeError(f"argument {index} must be a NumPy array, not a {type(array).__name__}") from None
        except Error as error:
            raise Error(f"argument {index}: {error}") from None
        return Buffer(array.ctypes.data, size)

    def bind(self, *arrays: Array) -> Callable[[], object]:
        """A function that runs the program on what these arrays then hold, without checking them again."""
        if len(arrays) != len(self.arguments):
            raise Error(f"the program takes {len(self.arguments)} buffers, not {len(arrays)}")
        buffers = (Buffer * len(arrays))(*map(self._buffer, range(len(arrays)), arrays))
        vars(buffers)["arrays"] = arrays  # Which keeps them alive.
        return functools.partial(library.run, self._handle, buffers, len(arrays))

    def run(self, *arrays: Array) -> None:
        """Takes an array for each of `arguments`, the outputs included."""
        self.bind(*arrays)()

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        """Takes the inputs, and gives the outputs in new arrays."""
        if len(inputs) + len(self._outputs) != len(self.arguments):
            raise Error(f"the program takes {len(self.arguments) - len(self._outputs)} inputs, not {len(inputs)}")
        arrays = list(inputs)
        for index in self._outputs:
            arrays.insert(index, self.arguments[index].allocate())
        self.run(*arrays)
        return tuple(arrays[index] for index in self._outputs)
