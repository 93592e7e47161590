"""The ways to ask for a job. Each starts its process once for a case, and gives what each job costs that process."""

import functools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import urlopen

from locations import BUILD, INLAY, ROOT
from server_speed import CHAT, post, server_process

HERE = Path(__file__).resolve().parent
PLAIN = {"messages", "max_tokens", "seed", "temperature", "top_k", "top_p"}
OPTIONS = PLAIN | {"logit_bias", "repetition_penalty", "presence_penalty", "frequency_penalty", "chat_template_kwargs"}


class Cost(NamedTuple):
    seconds: float
    peak: int


class NotOffered(Exception):
    pass


Meter = Callable[[list[str]], Cost]
Interface = Callable[[str, str | None], AbstractContextManager[Meter]]


def cost_so_far(process: int) -> Cost:
    clock = ~process << 3 | 2  # As clock_getcpuclockid makes it.
    kibibytes = Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]
    return Cost(time.clock_gettime(clock), 1024 * int(kibibytes))


def cost_to(process: int, work: Callable[[], object]) -> Cost:
    Path(f"/proc/{process}/clear_refs").write_text("5")  # Resets the peak.
    before = cost_so_far(process)
    work()
    seconds, peak = cost_so_far(process)
    return Cost(seconds - before.seconds, peak)


# Workers


@functools.cache
def c_worker() -> str:
    flags = ["-O2", f"-I{ROOT}/include", f"-L{BUILD}", "-linlay", f"-Wl,-rpath,{BUILD}"]
    subprocess.run(["cc", str(HERE / "worker.c"), *flags, "-o", "worker"], check=True)
    return "./worker"


def start_worker(*command: str | None) -> subprocess.Popen[str]:
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python"), "OPENBLAS_NUM_THREADS": "1"}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([word for word in command if word], env=environment, text=True, **pipes)


def ask_worker(worker: subprocess.Popen[str], items: list[str]) -> str:
    assert worker.stdin and worker.stdout and worker.stderr
    Path("items").write_bytes("".join(f"{item}\0" for item in items).encode())
    print("items", file=worker.stdin, flush=True)
    if not (answer := worker.stdout.readline()):
        raise SystemExit(worker.stderr.read())
    return answer


@contextmanager
def library(language: str, kind: str, model: str | None) -> Iterator[Meter]:
    if kind in ("list", "page"):
        raise NotOffered
    program = [c_worker()] if language == "C" else [sys.executable, str(HERE / "worker.py")]
    with start_worker(*program, kind, model) as worker:
        yield lambda items: cost_to(worker.pid, lambda: ask_worker(worker, items))


# The command line


def run_words(items: list[str]) -> tuple[list[str], str]:
    request = json.loads(items[0])
    (message, *others), words = request.pop("messages"), []
    if format := request.pop("response_format", None):
        Path("schema.json").write_text(json.dumps(format["json_schema"]["schema"]))
        words += ["--schema", "schema.json"]
    if items[1:] or others or not isinstance(message["content"], str) or set(request) - OPTIONS:
        raise NotOffered
    words += [f"--{key.replace('_', '-')}={json.dumps(value)}" for key, value in request.items()]
    if sum(map(len, words)) > 100_000:  # More than an argument may hold.
        raise NotOffered
    return words, message["content"]


def command_of(kind: str, model: str, items: list[str]) -> tuple[list[str], str]:
    """The arguments and the standard input."""
    first, one = items[0], "--threads=1"
    if kind == "reply":
        words, prompt = run_words(items)
        return ["run", model, one, *words], prompt
    if kind == "list":
        os.environ["HF_HUB_CACHE"] = first
    commands = {
        "open": lambda: ["run", first, one, "--max-tokens=1", "Hi"],
        "inspect": lambda: ["inspect", first],
        "list": lambda: ["list"],
        "convert": lambda: ["convert", first, "out.gguf", "--type=Q8_0", "--force", one],
        "tokenize": lambda: ["tokenize", model],
        "render": lambda: ["template", model],
        "logits": lambda: ["logits", model, one, "-o", "out.npy", "--tokens", ",".join(["7"] * int(first))],
        "perplexity": lambda: ["perplexity", model, one, "--file=input"],
        "embed": lambda: ["embed", model, one],
        "rerank": lambda: ["rerank", model, one, first],
    }
    if kind not in commands:
        raise NotOffered
    return commands[kind](), "\n".join(items)


@contextmanager
def command_line(kind: str, model: str | None) -> Iterator[Meter]:
    def meter(items: list[str]) -> Cost:
        words, given = command_of(kind, model or "", items)
        Path("input").write_bytes(given.encode())
        with start_worker(c_worker(), "command") as worker:
            user, system, peak = ask_worker(worker, [str(INLAY), *words]).split()
        return Cost(float(user) + float(system), int(peak))

    yield meter


# HTTP


def in_dialect(dialect: str, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if dialect in ("whole", "streamed"):
        return CHAT if "messages" in request else "/v1/completions", request | {"stream": dialect == "streamed"}
    if dialect == "base64" or set(request) - PLAIN or not isinstance(request["messages"][0]["content"], str):
        raise NotOffered
    messages, most = request.pop("messages"), request.pop("max_tokens")
    if dialect == "Ollama":
        return "/api/chat", {"messages": messages, "options": request | {"num_predict": most}}
    if dialect == "Responses":
        return "/v1/responses", request | {"input": messages, "max_output_tokens": most, "stream": True}
    return "/v1/messages", request | {"messages": messages, "max_tokens": most, "stream": True}


def posts_of(dialect: str, kind: str, items: list[str]) -> list[tuple[str, dict[str, Any]]]:
    if kind == "embed":
        return [("/v1/embeddings", {"input": items, "encoding_format": "float" if dialect == "whole" else dialect})]
    if kind == "rerank":
        return [("/v1/rerank", {"query": items[0], "documents": items})]
    return [in_dialect(dialect, json.loads(item)) for item in items]


def send(port: int, posts: list[tuple[str, dict[str, Any]]], connections: int) -> None:
    def send_one(path: str, body: dict[str, Any]) -> None:
        with post(port, path, body) as response:
            response.read()

    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(send_one, *zip(*posts, strict=True)))


def list_models(items: list[str]) -> Cost:
    os.environ["HF_HUB_CACHE"] = items[0]
    with server_process([]) as (process, port):
        return cost_to(process, lambda: urlopen(f"http://127.0.0.1:{port}/api/tags").read())


def start_server(items: list[str]) -> Cost:
    """With a first request, for which the tokenizer is read."""
    with server_process([items[0], "--threads=1"]) as (process, port):
        send(port, [("/v1/completions", {"prompt": "Hi", "max_tokens": 1})], 1)
        return cost_so_far(process)


@contextmanager
def http(dialect: str, kind: str, model: str | None) -> Iterator[Meter]:
    kinds = {"whole": "open list embed rerank reply batch", "streamed": "reply batch", "base64": "embed"}
    if kind not in kinds.get(dialect, "reply").split():
        raise NotOffered
    if not model:
        yield list_models if kind == "list" else start_server
        return
    with server_process([model, "--threads=1"]) as (process, port):

        def meter(items: list[str]) -> Cost:
            posts = posts_of(dialect, kind, items)
            return cost_to(process, lambda: send(port, posts, 256 if kind == "batch" else 1))

        yield meter


# The chat page. The reply comes from a script, a piece for each frame.

CONVERSE = """async ([history, ...pieces]) => {
    const [chat, { saveChat }] = await Promise.all([import("/web/chat.js"), import("/web/store.js")]);
    const frame = () => new Promise(requestAnimationFrame);
    const event = (content) => JSON.stringify({ choices: [{ delta: { content } }] });
    const events = [...pieces.map(event), "[DONE]"].reverse();
    const pull = async (stream) => {
        await frame();
        if (events.length) stream.enqueue(new TextEncoder().encode(`data: ${events.pop()}\\n\\n`));
    };
    const real = (window.realFetch ??= fetch);
    window.fetch = async (path, options) =>
        path.endsWith("completions") ? new Response(new ReadableStream({ pull })) : real(path, options);
    await saveChat({ id: "timed", changed: 0, messages: JSON.parse(history) });
    await chat.openChat("timed");
    chat.send({ role: "user", content: "Hi", images: [] });
    while (events.length) await frame();
    await chat.stop();
}"""


@contextmanager
def page(kind: str, model: str | None) -> Iterator[Meter]:
    if kind != "page" or not model:
        raise NotOffered
    from playwright.sync_api import sync_playwright

    with server_process([model, "--threads=1"]) as (_, port), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        tab = browser.new_page()
        tab.goto(f"http://127.0.0.1:{port}")
        processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
        renderer = max(process["id"] for process in processes if process["type"] == "renderer")
        yield lambda items: cost_to(renderer, lambda: tab.evaluate(CONVERSE, items))


INTERFACES: dict[str, Interface] = {
    "C": functools.partial(library, "C"),
    "Python": functools.partial(library, "Python"),
    "command": command_line,
    **{
        f"HTTP {dialect}": functools.partial(http, dialect)
        for dialect in ("whole", "streamed", "base64", "Anthropic", "Ollama", "Responses")
    },
    "page": page,
}
