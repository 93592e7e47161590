"""Compiled graphs."""

import ctypes
import struct
from collections.abc import Callable
from ctypes import addressof

from ._descriptor import Array, Descriptor
from ._library import Error, Handle, bare, last_error, library

# Four times as quick as `array.ctypes`, but only for an array that is contiguous, writable and not empty.
_first_byte: Callable[..., ctypes.c_char] = ctypes.c_char.from_buffer


class _Fit:
    """What an argument needs of an array."""

    def __init__(self, index: int, descriptor: Descriptor, is_written: bool) -> None:
        self._index, self._descriptor, self.is_written = index, descriptor, is_written
        #: Of the last array that fitted: its form, its bytes, and whether `_first_byte` takes it.
        self.last: tuple[object, int, bool] = None, 0, False

    def check(self, array: Array) -> tuple[int, int]:
        """The array's address and bytes."""
        form, size, _ = self.last
        try:
            flags = array.flags
            if form != (own := (array.dtype, array.shape, array.strides)):
                size = self._descriptor.bytes_in(array)
            if self.is_written and not flags.writeable:
                raise Error("the array is read-only")
        except AttributeError:
            raise TypeError(f"argument {self._index} must be a NumPy array, not a {type(array).__name__}") from None
        except Error as error:
            raise Error(f"argument {self._index}: {error}") from None
        self.last = own, size, flags.c_contiguous and flags.writeable
        return array.ctypes.data, size


class Program:
    """It reads and writes the arrays' own memory. Many threads may run it at once."""

    def __init__(self, address: int, outputs: list[int]) -> None:
        self._handle, self._outputs = Handle(address, library.program_close), tuple(outputs)
        indices, size = range(library.program_argument_count(address)), ctypes.sizeof(Descriptor)
        #: The inputs and outputs in the order of their calls, with their layouts chosen.
        self.arguments = tuple(
            Descriptor.from_buffer_copy(ctypes.string_at(library.program_argument(address, i), size)) for i in indices
        )
        self._fits = [
            _Fit(index, self.arguments[index], bool(library.program_writes(address, index))) for index in indices
        ]
        self._run, self._pack = bare("run"), struct.Struct("PQ" * len(indices)).pack

    def _buffers(self, arrays: tuple[Array, ...]) -> bytes:
        """C's array of `inlay_buffer`. A small program takes a microsecond, so the usual case calls no Python."""
        if len(arrays) != len(self._fits):
            raise Error(f"the program takes {len(self._fits)} buffers, not {len(arrays)}")
        fields: list[int] = []
        for index, array in enumerate(arrays):
            fit = self._fits[index]
            form, size, is_plain = fit.last
            try:
                if is_plain and form == (array.dtype, array.shape, array.strides):
                    fields += addressof(_first_byte(array)), size
                    continue
            except (AttributeError, TypeError, ValueError):
                pass
            fields += fit.check(array)
        return self._pack(*fields)

    def bind(self, *arrays: Array) -> Callable[[], object]:
        """A function that runs the program on what these arrays then hold, without checking them again."""
        run, address, buffers, count = self._run, self._handle._as_parameter_, self._buffers(arrays), len(arrays)

        def again() -> None:
            if run(address, buffers, count):
                raise last_error()

        vars(again)["kept"] = self, arrays
        return again

    def run(self, *arrays: Array) -> None:
        """Takes an array for each of `arguments`, the outputs included."""
        if self._run(self._handle._as_parameter_, self._buffers(arrays), len(arrays)):
            raise last_error()

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        """Takes the inputs, and gives the outputs in new arrays."""
        if len(inputs) + len(self._outputs) != len(self.arguments):
            raise Error(f"the program takes {len(self.arguments) - len(self._outputs)} inputs, not {len(inputs)}")
        arrays = list(inputs)
        for index in self._outputs:
            arrays.insert(index, self.arguments[index].allocate())
        self.run(*arrays)
        return tuple(arrays[index] for index in self._outputs)
