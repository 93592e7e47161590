"""`inlay serve` on loopback, with stores of its own, and a scripted model that thinks and calls tools."""

import http.client
import json
import os
import re
import socket
import tempfile
import time
from collections import namedtuple
from pathlib import Path

import anthropic
import ollama
import openai

Response = namedtuple("Response", "status headers json")
HELLO = [{"role": "user", "content": "Hello"}]
ENDLESS = {"messages": HELLO, "ignore_eos": True, "seed": 1}
PATIENCE = float(os.environ.get("INLAY_TEST_PATIENCE", "120"))  # Seconds.


def until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


class Server:
    def __init__(self, inlay, *arguments, env=None, key="unused", threads=1):
        self.home = tempfile.TemporaryDirectory()
        self.log_path = Path(self.home.name) / "log"
        stores = {"HF_HOME": self.home.name, "HF_HUB_CACHE": None, "OLLAMA_MODELS": self.home.name, "HF_TOKEN": None}
        env = stores | {"HF_HUB_OFFLINE": 1, "INLAY_API_KEY": None} | (env or {})
        with self.log_path.open("w") as log:
            self.process = inlay.start("serve", *arguments, "--port", 0, "--threads", threads, env=env, stderr=log)
        until(lambda: re.search(r"listening.*\n", self.log()) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        self.port = int(re.search(r"listening on http://127\.0\.0\.1:(\d+)", self.log())[1])
        self.url, self.key = f"http://127.0.0.1:{self.port}", key

    @property
    def openai(self):
        return self.client("openai", openai.OpenAI, base_url=f"{self.url}/v1", api_key=self.key, max_retries=0)

    @property
    def anthropic(self):
        return self.client("anthropic", anthropic.Anthropic, base_url=self.url, api_key=self.key, max_retries=0)

    @property
    def ollama(self):
        return self.client("ollama", ollama.Client, host=self.url)

    def client(self, name, kind, **options):
        if name not in vars(self):
            vars(self)[name] = kind(timeout=PATIENCE, **options)
        return vars(self)[name]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            output, _ = self.process.communicate(timeout=30)
            assert (self.process.returncode, output) == (0, b""), self.log()
        finally:
            self.process.kill()
            self.home.cleanup()

    def log(self):
        return self.log_path.read_text()

    def send(self, path, body=None, headers=None, method=None):
        """Gives the connection, with the response unread."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def ask(self, *arguments, **options):
        connection = self.send(*arguments, **options)
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        is_json = text and response.headers["Content-Type"] == "application/json"
        return Response(response.status, response.headers, json.loads(text) if is_json else text)

    def answer(self, *arguments, **options):
        response = self.ask(*arguments, **options)
        assert response.status == 200, response.json
        return response.json

    def refusal(self, path, body=None, status=400, **options):
        """Gives the message of an error, which must have its dialect's shape."""
        response = self.ask(path, body, **options)
        assert response.status == status, response.json
        error = response.json["error"]
        if path.startswith("/api/"):
            assert isinstance(error, str)
            return error
        assert set(error) == ({"type", "message"} if "/messages" in path else {"type", "message", "param", "code"})
        assert response.json.get("type") == ("error" if "/messages" in path else None)
        return error["message"]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def metric(self, name):
        lines = re.findall(rf"^inlay_{name}(?:{{.*}})? (\S+)$", self.answer("/metrics"), re.MULTILINE)
        assert lines, name
        return sum(map(float, lines))

    def wait_until_idle(self):
        until(lambda: not any(map(self.metric, ["http_requests_open", "requests_running", "requests_waiting"])))

    def loaded(self):
        return sorted(model.model for model in self.ollama.ps().models)


# Every field of a message reaches the prompt, so two requests with the same prompt meant the same.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
<tools>{% for tool in tools %}{{ tool | tojson }}{% endfor %}</tools>
Call one as <tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call><|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>
{{ message.reasoning_content }}
</think>

{% endif %}{{ message.content or '' }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is false %}<think>

</think>

{% endif %}{% endif %}"""

PHRASES = {
    "think": "<think>\nIt may",
    "thought": " rain.\n</think>\n\n",
    "say": "Looking.",
    "call": '<tool_call>\n{"name": "weather", "arguments": {"city": "  San',
    "called": ' José\\n"}}\n</tool_call>',
    "call again": '\n<tool_call>\n{"name": "clock", "arguments": {"zone": 9}}\n</tool_call>',
    "patch": '<tool_call>\n{"name": "apply_patch", "arguments": {"input": "a\\nb\\ud836\\udc00"}}\n</tool_call>',
}
VOCABULARY, END = 49152, 2


def build_actor(talker, folder):
    """The talker, whose last tokens are the phrases, and whose context is long."""
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    model = json.loads((talker.folder / "tokenizer.json").read_text())["model"]
    first, letters = VOCABULARY - len(PHRASES), bytes_to_unicode()
    model["vocab"] = {spelling: token for spelling, token in model["vocab"].items() if token < first}
    model["merges"] = model["merges"][: -len(PHRASES)]
    for token, phrase in enumerate(PHRASES.values(), first):
        model["vocab"]["".join(letters[byte] for byte in phrase.encode())] = token
    return talker.changed(
        folder,
        tokenizer={"model": model},
        tokenizer_config={"chat_template": TEMPLATE},
        config={"max_position_embeddings": 1 << 18},
    )


def act(*names):
    """Settings under which the actor says these phrases, and then ends its turn."""
    tokens = [VOCABULARY - len(PHRASES) + list(PHRASES).index(name) for name in names] + [END]
    biases = {str(token): 100 - 0.2 * i for i, token in enumerate(tokens)}
    return {"logit_bias": biases, "presence_penalty": 2, "temperature": 0}
