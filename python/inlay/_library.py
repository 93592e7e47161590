"""The functions of the C headers. Each call releases the GIL, and a failure raises Error."""

import contextlib
import ctypes
import functools
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from ctypes import POINTER, c_char_p, c_double, c_float, c_int32, c_int64, c_uint64, c_void_p
from typing import Any

from . import _types

_FOLDER = os.path.dirname(os.path.abspath(__file__))
COMMAND = os.path.join(_FOLDER, "inlay")


class Error(Exception):
    """A refusal or a failure, with the C library's message."""

    __module__ = "inlay"


# A kind of result: its type, and the value that means failure.
_Result = tuple[Any, object]
_NEVER = object()
_NOTHING, _ADDRESS, _COUNT, _SIZE = (None, _NEVER), (c_void_p, None), (c_int32, -1), (c_int64, -1)
_VALUE, _CONSTANT_TEXT = (c_int32, 0), (c_char_p, _NEVER)

_HANDLE, _INT, _DESCRIPTOR = c_void_p, c_int32, POINTER(_types.Descriptor)
_COMPILING, _MATMUL, _WINDOW = POINTER(_types.CompileOptions), POINTER(_types.MatmulOptions), POINTER(_types.Window)
_INPUTS, _INTS, _SIZES = POINTER(_types.Input), POINTER(c_int32), POINTER(c_int64)

SIGNATURES: dict[str, tuple[_Result, list[Any]]] = {
    "version": (_CONSTANT_TEXT, []),
    "last_error": (_CONSTANT_TEXT, []),
    "free": (_NOTHING, [c_void_p]),
    "model_open": (_ADDRESS, [c_char_p, c_char_p]),
    "model_close": (_NOTHING, [_HANDLE]),
    "model_describe": (_ADDRESS, [_HANDLE]),
    "model_measure": (_ADDRESS, [_HANDLE]),
    "model_capabilities": (_ADDRESS, [_HANDLE]),
    "tokenize": (_ADDRESS, [_HANDLE, c_char_p, c_uint64, c_char_p, POINTER(c_int32)]),
    "detokenize": (_ADDRESS, [_HANDLE, _INTS, _INT, POINTER(c_uint64)]),
    "render": (_ADDRESS, [_HANDLE, c_char_p, POINTER(c_uint64)]),
    "session_open": (_ADDRESS, [_HANDLE]),
    "session_close": (_NOTHING, [_HANDLE]),
    "step_and_commit": (_COUNT, [POINTER(_types.Span), _INT]),
    "scheduler_open": (_ADDRESS, [_HANDLE, c_char_p]),
    "scheduler_close": (_NOTHING, [_HANDLE]),
    "scheduler_submit": (_ADDRESS, [_HANDLE, c_char_p, c_void_p]),
    "reply_read": (_COUNT, [_HANDLE, POINTER(_types.Event), _INT]),
    "reply_cancel": (_NOTHING, [_HANDLE]),
    "reply_close": (_NOTHING, [_HANDLE]),
    "embed_open": (_ADDRESS, [_HANDLE, _INPUTS, _INT, c_char_p]),
    "rerank_open": (_ADDRESS, [_HANDLE, _INPUTS, _INPUTS, _INT, c_char_p]),
    "batch_next": (_COUNT, [_HANDLE, POINTER(c_void_p)]),
    "batch_summary": (_ADDRESS, [_HANDLE]),
    "batch_close": (_NOTHING, [_HANDLE]),
    "convert_open": (_ADDRESS, [_HANDLE, c_char_p, c_char_p]),
    "perplexity_open": (_ADDRESS, [_HANDLE, _HANDLE, c_char_p, c_uint64, c_char_p]),
    "job_next": (_COUNT, [_HANDLE]),
    "job_summary": (_ADDRESS, [_HANDLE]),
    "job_close": (_NOTHING, [_HANDLE]),
    # tensor.h
    "type_widens": (_COUNT, [_INT, _INT]),
    "accumulator_type": (_VALUE, [_INT, _INT, _INT, _INT]),
    "describe": (_COUNT, [_DESCRIPTOR, _INT, _INT, _SIZES, c_char_p]),
    "describe_strided": (_COUNT, [_DESCRIPTOR, _INT, _INT, _SIZES, _SIZES]),
    "describe_view": (_COUNT, [_DESCRIPTOR, _DESCRIPTOR, _SIZES, _SIZES]),
    "descriptor_size": (_SIZE, [_DESCRIPTOR]),
    "descriptor_offset": (_SIZE, [_DESCRIPTOR, _SIZES]),
    "descriptor_equal": (_COUNT, [_DESCRIPTOR, _DESCRIPTOR]),
    "descriptor_hash": ((c_uint64, 0), [_DESCRIPTOR]),
    "descriptor_text": (_ADDRESS, [_DESCRIPTOR]),
    "graph_open": (_ADDRESS, []),
    "graph_close": (_NOTHING, [_HANDLE]),
    "graph_input": (_VALUE, [_HANDLE, _DESCRIPTOR]),
    "graph_output": (_COUNT, [_HANDLE, _INT, _DESCRIPTOR]),
    "graph_constant": (_VALUE, [_HANDLE, _DESCRIPTOR, c_void_p, c_uint64]),
    "graph_dump": (_ADDRESS, [_HANDLE, _COMPILING, c_char_p, _INT]),
    "value_descriptor": (_COUNT, [_HANDLE, _INT, _DESCRIPTOR]),
    "compile": (_ADDRESS, [_HANDLE, _COMPILING]),
    "program_close": (_NOTHING, [_HANDLE]),
    "program_argument_count": (_COUNT, [_HANDLE]),
    "program_argument": (_ADDRESS, [_HANDLE, _INT]),
    "program_writes": (_COUNT, [_HANDLE, _INT]),
    "run": (_COUNT, [_HANDLE, POINTER(_types.Buffer), _INT]),
    "reorder": (_VALUE, [_HANDLE, _INT, _DESCRIPTOR, _INT, _INT]),
    "reshape": (_VALUE, [_HANDLE, _INT, _INT, _SIZES]),
    "pad": (_VALUE, [_HANDLE, _INT, _SIZES, _SIZES, c_double]),
    "pad_circular": (_VALUE, [_HANDLE, _INT, _SIZES, _SIZES]),
    "add": (_VALUE, [_HANDLE, _INT, _INT]),
    "multiply": (_VALUE, [_HANDLE, _INT, _INT]),
    "scale": (_VALUE, [_HANDLE, _INT, c_float]),
    "activate": (_VALUE, [_HANDLE, _INT, _INT]),
    "softmax": (_VALUE, [_HANDLE, _INT, _INT]),
    "layer_norm": (_VALUE, [_HANDLE, _INT, _INT, _INT, _INT, c_float]),
    "rms_norm": (_VALUE, [_HANDLE, _INT, _INT, _INT, c_float]),
    "lz4": (_ADDRESS, []),
    "compress_weights": (_ADDRESS, [_DESCRIPTOR, c_void_p, c_uint64, c_void_p, _INT, _INT, POINTER(c_uint64)]),
    "matmul": (_VALUE, [_HANDLE, _INT, _INT, _MATMUL]),
    "inner_product": (_VALUE, [_HANDLE, _INT, _INT, _MATMUL]),
    "inner_product_data_gradient": (_VALUE, [_HANDLE, _INT, _INT]),
    "inner_product_weights_gradient": (_VALUE, [_HANDLE, _INT, _INT]),
    "rnn": (_VALUE, [_HANDLE, _INT, POINTER(_types.RnnOptions), POINTER(c_int32)]),
    "convolution": (_VALUE, [_HANDLE, _INT, _INT, POINTER(_types.ConvolutionOptions)]),
    "convolution_data_gradient": (_VALUE, [_HANDLE, _INT, _INT, _DESCRIPTOR, _WINDOW]),
    "convolution_weights_gradient": (_VALUE, [_HANDLE, _INT, _INT, _DESCRIPTOR, _WINDOW]),
    "pooling": (_VALUE, [_HANDLE, _INT, _INT, _INTS, _WINDOW]),
}


@functools.cache
def _load() -> ctypes.CDLL:
    return ctypes.CDLL(os.path.join(_FOLDER, "libinlay.0.dylib" if sys.platform == "darwin" else "libinlay.so.0"))


class _Library:
    """`library.name` is C's `inlay_name`, bound when it is first used."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in SIGNATURES:
            raise AttributeError(name)
        function = _load()["inlay_" + name]
        (function.restype, failure), function.argtypes = SIGNATURES[name]

        def check(result: Any, *_: Any) -> Any:
            if result == failure:
                raise last_error()
            return result

        if failure is not _NEVER:
            function.errcheck = check
        setattr(self, name, function)
        return function


library = _Library()


@functools.cache
def bare(name: str) -> Callable[..., int]:
    """For a call of microseconds, which takes C's own types, and whose caller checks the result."""
    return _load()["inlay_" + name]


def last_error() -> Error:
    return Error(library.last_error().decode())


def take(address: int, length: int = -1) -> bytes:
    """Copies and frees a result."""
    try:
        return ctypes.string_at(address, length)
    finally:
        library.free(address)


def take_json(address: int) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(take(address))
    return result


@contextlib.contextmanager
def closing(address: int, close: Callable[[int], None]) -> Iterator[int]:
    """For a handle that one call uses, which a traceback must not keep open."""
    try:
        yield address
    finally:
        close(address)


def open_aside(open: Callable[..., int], close: Callable[[int], None], *arguments: Any) -> int:
    """Opens on another thread, so that this one can answer Ctrl-C. The opening then goes on, and is closed."""
    from concurrent.futures import Future

    def work() -> None:
        try:
            future.set_result(open(*arguments))
        except Exception as error:
            future.set_exception(error)

    def discard(_: object) -> None:
        if not future.exception():
            close(future.result())

    if threading.current_thread() is not threading.main_thread():
        return open(*arguments)
    future: Future[int] = Future()
    thread = threading.Thread(target=work, daemon=True)
    try:
        thread.start()
        future.exception()  # Which waits.
    except BaseException:
        future.add_done_callback(discard)
        raise
    thread.join()  # Until then, it keeps the arguments' handles open.
    return future.result()


class Handle:
    """Closes with its last reference, and so never during a call.

    A forked child leaves its parent's alone: their threads are gone, and their locks may be held.
    """

    def __init__(self, address: int, close: Callable[[Any], None]) -> None:
        self._as_parameter_, self._close, self._process = c_void_p(address), close, os.getpid()

    def is_own(self, process: Callable[[], int] = os.getpid) -> bool:  # At exit, `os` may have gone first.
        return self._process == process()

    def __del__(self) -> None:
        if self.is_own():
            self._close(self._as_parameter_)
