"""Inlay runs language models on the CPU. Its tensor library is `inlay.tensor`."""

import importlib
from typing import TYPE_CHECKING, Any

from ._library import Error, library
from ._model import Model
from ._reply import Choice, Event, Reply, Stream, ToolCall

__all__ = ["Choice", "Error", "Event", "Model", "Reply", "Stream", "ToolCall"]

if TYPE_CHECKING:
    from . import tensor as tensor

    __version__: str
else:

    def __getattr__(name: str) -> Any:
        """What needs NumPy or the C library waits until it is used."""
        if name == "tensor":
            return importlib.import_module(".tensor", __name__)
        if name == "__version__":
            return library.version().decode()
        raise AttributeError(f"module 'inlay' has no attribute {name!r}")
