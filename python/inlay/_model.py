"""Models. Options and settings go to C as JSON, so it alone knows their names and checks them."""

from __future__ import annotations

import ctypes
import functools
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from ._library import COMMAND, Error, Handle, closing, library, open_aside, take, take_json
from ._reply import Reply, Stream
from ._types import Input, Span, to_int32s, to_json, to_text

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats = NDArray[np.float32]

Name = str | os.PathLike[str]
Prompt = str | Sequence[int]
Messages = str | Sequence[Mapping[str, Any]]
Progress = Callable[[dict[str, Any]], object]

# A batch keeps this many requests with the scheduler, so that a long one takes no more memory than a short one.
_REQUESTS_AT_ONCE = 256
_MOST_WAITING = 1 << 20
# Python answers Ctrl-C between two steps.
_TOKENS_IN_A_STEP = 128


def _locate(name: Name) -> str:
    """The command resolves names, which keeps its libcurl and OpenSSL out of this process."""
    import subprocess

    result = subprocess.run([COMMAND, "locate", "--explain", "--", name], stdout=subprocess.PIPE)
    answer = os.fsdecode(result.stdout).removesuffix("\n")
    if result.returncode:
        raise Error(answer or f"`inlay locate` ended with status {result.returncode}")
    return os.path.join(os.getcwd(), answer)


def _conversation(messages: Messages) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": messages}] if isinstance(messages, str) else messages}


def _many(items: Iterable[Any]) -> Iterable[Any]:
    if isinstance(items, str):
        raise TypeError("a list is needed, not one text")
    return items


def _inputs(texts: Iterable[str]) -> ctypes.Array[Input]:
    encoded = [str.encode(text) for text in _many(texts)]
    return (Input * len(encoded))(*(Input(text, None, len(text)) for text in encoded))


def _compute(address: int) -> Floats:
    import numpy as np

    with closing(address, library.batch_close) as batch:
        summary = take_json(library.batch_summary(batch))
        results = np.empty((summary["texts"], summary["dimensions"]), np.float32)
        rows, done = ctypes.c_void_p(), 0
        while count := library.batch_next(batch, rows):
            part = results[done : done + count]
            ctypes.memmove(part.ctypes.data, rows, part.nbytes)
            done += count
        return results


def _finish(address: int, progress: Progress | None) -> dict[str, Any]:
    with closing(address, library.job_close) as job:
        while library.job_next(job):
            if progress:
                progress(take_json(library.job_summary(job)))
        return take_json(library.job_summary(job))


class Model:
    """A GGUF file, a safetensors folder, a Hugging Face repository or a model in Ollama's store.

    `options` are those of `inlay_model_open`: threads, backend, context, cache, memory, draft and so on.
    Many threads may use it at once, and their replies are then computed together.
    """

    def __init__(self, name: Name, **options: Any) -> None:
        self.path = _locate(name)
        self._options = options | ({"draft": _locate(options["draft"])} if options.get("draft") else {})
        self._handles: dict[tuple[str, int], Handle] | None = {}
        self._loaded_in: int | None = None  # The process that has read the weights.
        self._model()

    def __repr__(self) -> str:
        return f"inlay.Model({self.path!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Model, self.path, **self._options), ()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the model as soon as no call or stream is using it."""
        self._handles = None

    def _open(self, open: Callable[..., int], close: Callable[[int], None], *arguments: Any) -> int:
        """For what reads the weights the first time, which may take minutes."""
        if self._loaded_in == os.getpid():
            return open(*arguments)
        address = open_aside(open, close, *arguments)
        self._loaded_in = os.getpid()
        return address

    def _handle(self, kind: str, arguments: Callable[[], tuple[Any, ...]]) -> Handle:
        """Each process opens its own. If two threads race, one's is dropped, so no lock is left held by a fork."""
        handles, key = self._handles, (kind, os.getpid())
        if handles is None:
            raise Error("the model is closed")
        if key not in handles:
            open, close = getattr(library, f"{kind}_open"), getattr(library, f"{kind}_close")
            handles.setdefault(key, Handle(open_aside(open, close, *arguments()), close))
        return handles[key]

    def _model(self) -> Handle:
        return self._handle("model", lambda: (to_text(self.path), to_json(self._options)))

    def _scheduler(self) -> Handle:
        def arguments() -> tuple[Handle, bytes]:
            facts = self.describe()
            budget = max(facts["cache_room_bytes"], facts["memory"] - facts["held_bytes"])
            return self._model(), to_json({"max_waiting": _MOST_WAITING, "budget": budget})

        return self._handle("scheduler", arguments)

    def _session(self) -> int:
        return self._open(library.session_open, library.session_close, self._model())

    def _batch(self, open: Callable[..., int], *arguments: Any) -> int:
        return self._open(open, library.batch_close, self._model(), *arguments)

    def describe(self) -> dict[str, Any]:
        """The architecture, sizes, tensor types and memory."""
        return take_json(library.model_describe(self._model()))

    def capabilities(self) -> dict[str, Any]:
        """Whether it chats, calls tools, reasons, takes images, embeds or reranks."""
        return take_json(library.model_capabilities(self._model()))

    # Replies

    def _start(self, request: dict[str, Any], schema: Any = None, **settings: Any) -> Stream:
        is_pydantic = hasattr(schema, "model_json_schema")
        if schema is not None:
            described = {"name": "reply", "schema": schema.model_json_schema() if is_pydantic else schema}
            request = request | {"response_format": {"type": "json_schema", "json_schema": described}}
        address = library.scheduler_submit(self._scheduler(), to_json(dict(**request, **settings)), None)
        return Stream(Handle(address, library.reply_close), schema.model_validate_json if is_pydantic else json.loads)

    def _answer_all(self, requests: Iterable[dict[str, Any]], settings: dict[str, Any]) -> list[Reply]:
        streams: deque[Stream] = deque()
        replies = []
        try:
            for request in requests:
                streams.append(self._start(request, **settings))
                if len(streams) == _REQUESTS_AT_ONCE:
                    replies.append(streams.popleft().reply())
            return replies + [stream.reply() for stream in streams]
        finally:
            for stream in streams:
                stream.cancel()

    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[False] = False, **settings: Any) -> Reply: ...
    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[True], **settings: Any) -> Stream: ...
    def generate(self, prompt: Prompt, *, stream: bool = False, **settings: Any) -> Reply | Stream:
        """Continues a text or a list of token ids, with no chat template. `settings` are as for `chat`."""
        started = self._start({"prompt": prompt}, **settings)
        return started if stream else started.reply()

    @overload
    def chat(self, messages: Messages, *, stream: Literal[False] = False, **settings: Any) -> Reply: ...
    @overload
    def chat(self, messages: Messages, *, stream: Literal[True], **settings: Any) -> Stream: ...
    def chat(self, messages: Messages, *, stream: bool = False, **settings: Any) -> Reply | Stream:
        """Answers one question, or a conversation in OpenAI's form.

        `settings` are a request's keys, such as max_tokens, temperature, seed, stop, tools and n; and `schema`, a JSON
        Schema or a pydantic model that the reply must fit.
        """
        started = self._start(_conversation(messages), **settings)
        return started if stream else started.reply()

    def generate_batch(self, prompts: Iterable[Prompt], **settings: Any) -> list[Reply]:
        """Computes the replies together. Each is what `generate` would give."""
        return self._answer_all(({"prompt": prompt} for prompt in _many(prompts)), settings)

    def chat_batch(self, conversations: Iterable[Messages], **settings: Any) -> list[Reply]:
        """Computes the replies together. Each is what `chat` would give."""
        return self._answer_all(map(_conversation, _many(conversations)), settings)

    # Text

    def render(self, messages: Messages, **settings: Any) -> str:
        """The prompt that the chat template makes."""
        length = ctypes.c_uint64()
        address = library.render(self._model(), to_json(dict(**_conversation(messages), **settings)), length)
        return take(address, length.value).decode()

    def tokenize(self, text: str, *, add_special_tokens: bool = True, parse_special_tokens: bool = True) -> list[int]:
        encoded, count = str.encode(text), ctypes.c_int32()
        options = to_json({"add_special_tokens": add_special_tokens, "parse_special_tokens": parse_special_tokens})
        address = library.tokenize(self._model(), encoded, len(encoded), options, count)
        return memoryview(take(address, count.value * ctypes.sizeof(count))).cast("i").tolist()

    def detokenize(self, tokens: Iterable[int]) -> str:
        """With the control tokens. Part of a character becomes U+FFFD."""
        ids, length = to_int32s(tokens), ctypes.c_uint64()
        address = library.detokenize(self._model(), ids, len(ids), length)
        return take(address, length.value).decode(errors="replace")

    # Arrays

    def logits(self, prompt: Prompt, *, last: int | None = None) -> Floats:
        """[tokens, vocabulary]: a row after each token, or after each of the `last` few."""
        import numpy as np

        tokens = np.frombuffer(to_int32s(self.tokenize(prompt) if isinstance(prompt, str) else prompt), np.int32)
        facts = self.describe()
        if len(tokens) > facts["context"]:
            raise Error(f"there are {len(tokens)} tokens, but the context holds {facts['context']}")
        if last is not None and not 0 <= last <= len(tokens):
            raise Error(f"cannot give logits for {last} of {len(tokens)} tokens")
        logits = np.empty((len(tokens) if last is None else last, facts["vocabulary"]), np.float32)
        skipped = len(tokens) - len(logits)
        with closing(self._session(), library.session_close) as session:
            for start in range(0, len(tokens), _TOKENS_IN_A_STEP):
                part = tokens[start : start + _TOKENS_IN_A_STEP]
                rows = logits[max(0, start - skipped) : max(0, start + len(part) - skipped)]
                library.step_and_commit(Span(session, part.ctypes.data, rows.ctypes.data, len(part), len(rows)), 1)
        return logits

    def embed(self, texts: str | Iterable[str], **options: Any) -> Floats:
        """[texts, dimensions], or a vector for one text. `options`: truncate, normalize, dimensions, prompt_name..."""
        if isinstance(texts, str):
            return self.embed([texts], **options).reshape(-1)
        inputs = _inputs(texts)
        return _compute(self._batch(library.embed_open, inputs, len(inputs), to_json(options)))

    def rerank(self, query: str, documents: Iterable[str], **options: Any) -> Floats:
        """A score for each document, in their order."""
        inputs = _inputs(documents)
        address = self._batch(library.rerank_open, _inputs([query]), inputs, len(inputs), to_json(options))
        return _compute(address).reshape(-1)

    # Jobs. `progress` is called with the summary so far, and the last summary is the result.

    def convert(self, path: Name, type: str, *, progress: Progress | None = None, **options: Any) -> dict[str, Any]:
        """Writes a GGUF file of a type such as "Q4_K_M". `options`: calibration (a text), force, requantize..."""
        address = library.convert_open(self._model(), to_text(os.fspath(path)), to_json({"type": type, **options}))
        return _finish(address, progress)

    def perplexity(
        self, text: str, reference: Model | None = None, *, progress: Progress | None = None, **options: Any
    ) -> dict[str, Any]:
        """Scores a text, and compares the predictions with a reference's. `options`: passage, max_tokens."""
        for model in filter(None, (self, reference)):
            library.session_close(model._session())  # The job would read the weights deaf to Ctrl-C.
        encoded, other = str.encode(text), reference._model() if reference else None
        return _finish(library.perplexity_open(self._model(), other, encoded, len(encoded), to_json(options)), progress)
