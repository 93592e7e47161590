"""Times one file on each engine. Each load has its own process, which keeps its threads and crashes to itself."""

import ctypes
import importlib
import itertools
import json
import multiprocessing
import os
import random
import re
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from inlay._library import Error, library, take_json
from inlay._types import Span

from matrix.cases import Case, Trial, plan

INLAY, LLAMA_CPP, IK_LLAMA_CPP, OPENVINO = "Inlay", "llama.cpp", "ik_llama.cpp", "OpenVINO GenAI"
PEERS = {"llama": LLAMA_CPP, "ik": IK_LLAMA_CPP, "openvino": OPENVINO}

SHORT, LONG = 100, 512  # Tokens.
TOKEN_IDS = range(100, 10_000)

REFUSALS = (Error, RuntimeError, IndexError)  # OpenVINO raises either of the last two for a type that it lacks.

Rates = dict[Case, float]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Work:
    path: Path
    threads: int
    steps: int  # Of generation.
    backend: str  # Inlay's.
    ik_bench: Path | None
    repeats: int
    thorough: bool  # Slow cases too are repeated, and tried under every setting.

    def runs_of(self, trial: Trial) -> int:
        return self.repeats if trial.prompt <= (LONG if self.thorough else SHORT) else 1


def isolated(function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(function, *arguments).result()


def best_of(*runs: Rates) -> Rates:
    return {case: max(run.get(case, 0) for run in runs) for rates in runs for case in rates}


def time_trials(run: Callable[[Trial], tuple[float, float]], work: Work, cases: list[Case]) -> Rates:
    """`run` gives the seconds of a trial's prompt and of its generation."""
    run(Trial(2, 1, 1, True))
    return best_of(*(trial.rates(*run(trial)) for trial in plan(cases, work.steps) for _ in range(work.runs_of(trial))))


def time_feeds(feed: Callable[[int], None], prompt: int, steps: int) -> tuple[float, float]:
    """`feed` takes this many more tokens of every sequence, and computes the last one's logits."""
    start = time.perf_counter()
    if prompt:
        feed(prompt)
    prompted = time.perf_counter()
    for _ in range(steps):
        feed(1)
    return prompted - start, time.perf_counter() - prompted


# Inlay


class Inlay:
    def __init__(self, work: Work) -> None:
        options = json.dumps({"threads": work.threads, "backend": work.backend}).encode()
        self.model = library.model_open(os.fsencode(work.path), options)
        self.facts = take_json(library.model_describe(self.model))

    def run(self, trial: Trial) -> tuple[float, float]:
        tokens = np.random.default_rng().choice(TOKEN_IDS, (trial.sequences, trial.prompt + 1)).astype(np.int32)
        logits = np.ones((trial.sequences, self.facts["vocabulary"]), np.float32)
        spans = (Span * trial.sequences)()
        for span, ids, row in zip(spans, tokens, logits, strict=True):
            span.session, span.wanted = library.session_open(self.model), 1
            span.tokens, span.logits = ids.ctypes.data, row.ctypes.data

        def feed(count: int) -> None:
            for span, ids in zip(spans, tokens, strict=True):
                span.count, ids[0] = count, random.choice(TOKEN_IDS)
            library.step_and_commit(spans, len(spans))

        seconds = time_feeds(feed, trial.prompt, trial.steps)
        for span in spans:
            library.session_close(span.session)
        return seconds

    def limits(self, cases: list[Case]) -> Rates:
        """As in `inlay bench`, except that a short prompt too must read the weights once."""
        machine = take_json(library.model_measure(self.model))
        facts, token = self.facts, self.facts["per_token"]
        multiplying = sum(token[kind] / machine[kind] for kind in token if kind.endswith("_operations"))
        limits = {}
        for case in cases:
            read = token["read_bytes"] / case.sequences / (case.tokens if case.is_prompt else 1)
            if not case.is_prompt:
                read += case.tokens * facts["cache_bytes_per_token"] + facts["state_bytes"]
                read += min(case.tokens, facts["window"]) * facts["window_bytes_per_token"]
            limits[case] = 1 / max(multiplying, read / machine["read_bytes"])
        return limits


def time_inlay(work: Work, cases: list[Case]) -> tuple[Rates, Rates]:
    """The rates, and the machine's limits for them."""
    inlay = Inlay(work)
    return time_trials(inlay.run, work, cases), inlay.limits(cases)


# llama.cpp


@cache
def load_llama_cpp() -> Any:
    llama: Any = importlib.import_module("llama_cpp")
    llama.discard_log = llama.llama_log_callback(lambda *_: None)  # The module keeps it alive.
    llama.llama_log_set(llama.discard_log, None)
    return llama


class LlamaCpp:
    def __init__(self, work: Work, repack: bool, flash: bool) -> None:
        self.llama, self.work, self.flash = load_llama_cpp(), work, flash
        if work.backend == "cpu:avx2" and b"AVX512 = 1" in self.llama.llama_print_system_info():
            raise RuntimeError("it is built for AVX-512: set LLAMA_CPP_LIB_PATH to a build for AVX2")
        settings = self.llama.llama_model_default_params()
        settings.use_extra_bufts = repack
        self.model = self.llama.llama_model_load_from_file(os.fsencode(work.path), settings)
        if not self.model:
            raise RuntimeError("it cannot open the file")
        self.context: Any = None
        self.shape = (0, 0)

    def open_context(self, length: int, sequences: int, computes: bool = True) -> Any:
        settings = self.llama.llama_context_default_params()
        settings.n_ctx = settings.n_batch = length * sequences
        settings.n_seq_max, settings.flash_attn_type = sequences, int(self.flash)
        settings.n_threads = settings.n_threads_batch = self.work.threads
        if not computes:  # Asks to see the first node, and then stops the graph.
            settings.cb_eval = self.stop = self.llama.ggml_backend_sched_eval_callback(lambda _, asks, __: asks)
        return self.llama.llama_init_from_model(self.model, settings)

    def decode(self, context: Any, count: int, sequences: int) -> None:
        first = self.llama.llama_memory_seq_pos_max(self.llama.llama_get_memory(context), 0) + 1
        batch = self.llama.llama_batch_init(count * sequences, 0, 1)
        batch.n_tokens = count * sequences
        for row, token in enumerate(random.choices(TOKEN_IDS, k=batch.n_tokens)):
            batch.token[row], batch.pos[row], batch.logits[row] = token, first + row % count, (row + 1) % count == 0
            batch.n_seq_id[row], batch.seq_id[row][0] = 1, row // count
        status = self.llama.llama_decode(context, batch)
        self.llama.llama_batch_free(batch)
        if status:
            raise RuntimeError(f"it failed to decode, with status {status}")

    def restore(self, depth: int) -> None:
        """Reaches a depth without computing the prompt, which would take minutes under each setting."""
        idle = self.open_context(*self.shape, computes=False)
        self.decode(idle, depth, 1)
        state = (ctypes.c_uint8 * self.llama.llama_state_seq_get_size(idle, 0))()
        self.llama.llama_state_seq_get_data(idle, state, len(state), 0)
        self.llama.llama_free(idle)
        if not self.llama.llama_state_seq_set_data(self.context, state, len(state), 0):
            raise RuntimeError("it cannot restore a cache")
        self.decode(self.context, 1, 1)

    def run(self, trial: Trial) -> tuple[float, float]:
        shape = (max(trial.prompt + trial.steps, LONG), trial.sequences)
        if shape != self.shape:
            if self.context:
                self.llama.llama_free(self.context)
            self.context, self.shape = self.open_context(*shape), shape
        self.llama.llama_memory_clear(self.llama.llama_get_memory(self.context), False)
        restores = not trial.times_prompt and trial.prompt > LONG and trial.sequences == 1
        if restores:
            self.restore(trial.prompt - 1)
        prompt = 0 if restores else trial.prompt
        return time_feeds(lambda count: self.decode(self.context, count, trial.sequences), prompt, trial.steps)


def time_llama_cpp_as(work: Work, cases: list[Case], repack: bool, flash: bool) -> Rates:
    return time_trials(LlamaCpp(work, repack, flash).run, work, cases)


def time_llama_cpp(work: Work, cases: list[Case]) -> Rates:
    """Flash attention wins on long prompts, and attention hardly counts in the files that are timed only once."""
    unpacked = [case for case in cases if work.thorough or not case.is_prompt or case.tokens <= LONG]
    plain = [case for case in unpacked if work.thorough or (work.repeats > 1 and not case.is_prompt)]
    settings = [(cases, True, True), (unpacked, False, True), (plain, True, False)]
    return best_of(*(isolated(time_llama_cpp_as, work, *setting) for setting in settings if setting[0]))


# ik_llama.cpp


def run_ik_bench(work: Work, trials: list[Trial], repack: bool, repeats: int) -> Rates:
    options = ["-m", str(work.path), "-t", str(work.threads), "-rtr", str(int(repack)), "-r", str(repeats)]
    options += ["-p", ",".join(str(trial.prompt) for trial in trials if not trial.steps) or "0"]
    options += ["-n", ",".join(str(trial.steps) for trial in trials if not trial.prompt) or "0"]
    for trial in trials:
        options += ["-gp", f"{trial.prompt},{trial.steps}"] if trial.prompt and trial.steps else []
    result = subprocess.run([str(work.ik_bench), *options, "-o", "json", "-v"], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError("it cannot run the file")
    # Only its log has the time of a prompt that generation follows.
    logged = re.findall(r"prompt eval time = +([\d.]+) ms / +(\d+) tokens", result.stderr)
    prompts = {int(tokens) // repeats: float(milliseconds) / 1e3 / repeats for milliseconds, tokens in logged}
    rates: Rates = {}
    for test in json.loads(re.findall(r"^\[$.*^\]$", result.stdout, re.DOTALL | re.MULTILINE)[0]):
        trial = next(trial for trial in trials if (trial.prompt, trial.steps) == (test["n_prompt"], test["n_gen"]))
        seconds = min(test["samples_ns"]) / 1e9
        rates |= trial.rates(prompts[trial.prompt] if trial.steps and trial.times_prompt else seconds, seconds)
    return rates


def time_ik_as(work: Work, cases: list[Case], repack: bool) -> Rates:
    groups = itertools.groupby(plan(cases, work.steps), work.runs_of)
    return best_of(*(run_ik_bench(work, list(trials), repack, repeats) for repeats, trials in groups))


def time_ik_llama_cpp(work: Work, cases: list[Case]) -> Rates:
    """Repacking helps some types and hinders others. Slow cases get whichever suited the longest other prompt."""
    cases = [case for case in cases if case.sequences == 1]
    prompts = [case for case in cases if case.is_prompt and case.tokens <= LONG]
    slow = [case for case in cases if case.tokens > LONG and prompts and not work.thorough]
    runs = {repack: time_ik_as(work, [case for case in cases if case not in slow], repack) for repack in (True, False)}
    if not slow:
        return best_of(*runs.values())
    longest = max(prompts, key=lambda case: case.tokens)
    return best_of(*runs.values(), time_ik_as(work, slow, runs[True][longest] > runs[False][longest]))


# OpenVINO GenAI


def time_openvino_here(work: Work, cases: list[Case]) -> Rates:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Before the packages are imported.
    openvino, openvino_genai = map(importlib.import_module, ("openvino", "openvino_genai"))
    os.dup2(2, 1)  # It reports its progress on standard output.
    pipeline = openvino_genai.LLMPipeline(str(work.path), "CPU", INFERENCE_NUM_THREADS=work.threads)

    def run(trial: Trial) -> tuple[float, float]:
        tokens = np.array([random.choices(TOKEN_IDS, k=max(trial.prompt, 1))], np.int64)
        inputs = openvino_genai.TokenizedInputs(openvino.Tensor(tokens), openvino.Tensor(np.ones_like(tokens)))
        metrics = pipeline.generate(inputs, max_new_tokens=trial.steps + 1, ignore_eos=True).perf_metrics
        return metrics.get_ttft().mean / 1e3, metrics.get_tpot().mean / 1e3 * trial.steps

    cases = [case for case in cases if case.sequences == 1]
    for length in {min(case.tokens, LONG) for case in cases}:  # It compiles kernels for each shape that it meets.
        run(Trial(length, 1, 1, False))
    return time_trials(run, work, cases)


TIMERS: dict[str, Callable[[Work, list[Case]], Rates]] = {
    LLAMA_CPP: time_llama_cpp,
    IK_LLAMA_CPP: time_ik_llama_cpp,
    OPENVINO: lambda work, cases: isolated(time_openvino_here, work, cases),
}
