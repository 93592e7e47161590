"""A scheduler in the `schedule` driver, and its replies' events put together."""

import json
import subprocess

FAILED, CONTENT, REASONING, TOOL_CALL, ARGUMENTS, LOGPROBS, FINISH, END = -1, *range(1, 8)
BAD_REQUEST, CONTEXT_EXCEEDED, QUEUE_FULL, OUT_OF_MEMORY = range(1, 5)


class Reply:
    def __init__(self, events):
        assert isinstance(events, list), events
        self.events = events
        kind, _, _, text = events[-1]
        self.summary = json.loads(text) if kind == END else None
        self.error = text if kind == FAILED else None

    def texts(self, kind, choice=0):
        return [text for own_kind, own_choice, _, text in self.events if (own_kind, own_choice) == (kind, choice)]

    def text(self, choice=0):
        return "".join(self.texts(CONTENT, choice))

    def logprobs(self, choice=0):
        return [json.loads(text) for text in self.texts(LOGPROBS, choice)]

    def tokens(self):
        return [entry["id"] for entry in self.logprobs()]

    def said(self, choice=0):
        """All that must not depend on how the reply was computed."""
        assert self.summary, self.error
        return [(kind, text) for kind, own, _, text in self.events if own == choice and kind != END]

    @property
    def recomputed(self):
        return self.summary["prompt_tokens"] - self.summary["cached_tokens"]


class Scheduler:
    def __init__(self, program, model, model_options=None, **options):
        arguments = model, json.dumps({"threads": 1} | (model_options or {})), json.dumps(options)
        self.process = program.start(*arguments, stdin=subprocess.PIPE)

    def __call__(self, *command):
        self.process.stdin.write(json.dumps(command).encode() + b"\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read().decode()
        return json.loads(line)

    def all(self, *requests):
        return [Reply(events) for events in self("all", *requests)]

    def ask(self, request):
        return self.all(request)[0]

    def read(self, number, count=10**9, milliseconds=-1):
        return self("read", number, count, milliseconds)

    def close(self):
        try:
            _, errors = self.process.communicate(timeout=60)
        finally:
            self.process.kill()
        assert self.process.returncode == 0, errors.decode()
