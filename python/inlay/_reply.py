"""A reply, and the stream of events that adds up to one."""

import ctypes
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from . import _types
from ._library import Error, Handle, library

Kind = Literal["content", "reasoning", "tool_call", "arguments", "logprobs", "finish", "end"]
_KINDS: dict[int, Kind] = dict(enumerate(get_args(Kind), 1))

# Python answers Ctrl-C only between two calls.
_WAIT_MILLISECONDS = 50


@dataclass(slots=True)
class Event:
    """`text` is a piece of content, reasoning or arguments, and JSON for the other kinds."""

    kind: Kind
    text: str
    choice: int
    call: int


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass
class Choice:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    logprobs: list[dict[str, Any]] = field(repr=False)
    finish_reason: str
    stop_sequence: str | None
    _parse: Callable[[str], Any] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    @property
    def parsed(self) -> Any:
        """The text as an instance of the request's pydantic model, or else as JSON."""
        if self.finish_reason != "stop":
            raise Error(f'the reply has no whole JSON value: its finish_reason is "{self.finish_reason}"')
        return self._parse(self.text)

    @property
    def message(self) -> dict[str, Any]:
        """To append to the conversation."""
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in self.tool_calls
        ]
        extras = {"reasoning_content": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {key: value for key, value in extras.items() if value}


@dataclass
class Reply(Choice):
    """The first choice, with all of them and the summary: token counts, the seed and timings."""

    choices: list[Choice] = field(repr=False)
    summary: dict[str, Any] = field(repr=False, compare=False)


def _add_up(events: list[Event], parse: Callable[[str], Any]) -> Choice:
    def texts(kind: Kind, call: int | None = None) -> list[str]:
        return [event.text for event in events if event.kind == kind and call in (None, event.call)]

    calls = [
        ToolCall(**json.loads(head), arguments=json.loads("".join(texts("arguments", call)) or "{}"))
        for call, head in enumerate(texts("tool_call"))
    ]
    finish = json.loads(texts("finish")[0])
    content, reasoning = "".join(texts("content")), "".join(texts("reasoning"))
    logprobs = [json.loads(text) for text in texts("logprobs")]
    return Choice(content, reasoning, calls, logprobs, finish["finish_reason"], finish["stop_sequence"], parse)


class Stream:
    """A reply that is being computed. Iterating gives the pieces of its text.

    Leaving a `with` block, dropping the stream, or an exception while it is read cancels the rest.
    """

    def __init__(self, handle: Handle, parse: Callable[[str], Any]) -> None:
        self._handle, self._parse = handle, parse
        self._seen: list[Event] = []
        # A generator refuses a second thread, as C requires. It must not refer to this object and keep it alive.
        self._events = _read(handle, self._seen)

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        for event in self.events():
            if event.kind == "content" and event.choice == 0:
                return event.text
        raise StopIteration

    def events(self) -> Iterator[Event]:
        """The events that have not been read, of every choice."""
        if not self._handle.is_own():
            raise Error("a stream belongs to the process that began it")
        return self._events

    def reply(self) -> Reply:
        """Waits for the end, and gives the whole reply, with what has already been read."""
        for _ in self.events():
            pass
        if not self._seen or self._seen[-1].kind != "end":
            raise Error("the stream was ended by an exception")
        by_choice: dict[int, list[Event]] = {}
        for event in self._seen[:-1]:
            by_choice.setdefault(event.choice, []).append(event)
        choices = [_add_up(by_choice[index], self._parse) for index in sorted(by_choice)]
        return Reply(**vars(choices[0]), choices=choices, summary=json.loads(self._seen[-1].text))

    def cancel(self) -> None:
        """Ends it soon. Any thread may call this."""
        if self._handle.is_own():
            library.reply_cancel(self._handle)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


def _read(handle: Handle, seen: list[Event]) -> Iterator[Event]:
    raw, read, cancel = _types.Event(), library.reply_read, library.reply_cancel
    try:
        while not seen or seen[-1].kind != "end":
            if read(handle, raw, _WAIT_MILLISECONDS):
                text = ctypes.string_at(raw.text, raw.length).decode()
                seen.append(Event(_KINDS[raw.kind], text, raw.choice, raw.call))
                yield seen[-1]
    finally:
        if handle.is_own():
            cancel(handle)
