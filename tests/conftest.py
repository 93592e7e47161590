"""Fixtures for every end-to-end test. INLAY_BUILD names the build folder under test."""

import functools
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download  # Reads HF_* now, before a test can change them.

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("INLAY_BUILD", "build")
sys.path.insert(0, str(BUILD / "python"))

# A sanitizer's report exits with 1 by default, which would pass for a refusal.
for variable in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
    os.environ[variable] = "exitcode=99:" + os.environ.get(variable, "")


class Program:
    """A built program. `env` adds to the environment, and a value of None removes a variable."""

    def __init__(self, path):
        assert path.is_file(), f"{path} is not built: run make"
        self.path = path

    def __fspath__(self):
        return str(self.path)

    def start(self, *arguments, env=None, **options):
        """Gives the Popen, with its output piped."""
        merged = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
        words = [word if isinstance(word, bytes) else str(word) for word in arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([self.path, *words], env=merged, **{**pipes, **options})

    def run(self, *arguments, input=None, text=True, timeout=300, **options):
        """Gives the CompletedProcess, whatever its status. Line ends stay as they are."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(input.encode() if isinstance(input, str) else input, timeout)
            finally:
                process.kill()
        stdout, stderr = stdout or b"", (stderr or b"").decode(errors="replace")
        return subprocess.CompletedProcess(
            process.args, process.returncode, stdout.decode() if text else stdout, stderr
        )

    def __call__(self, *arguments, **options):
        """Gives the standard output of a run that must succeed."""
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refuses(self, *arguments, status=1, **options):
        """Gives the one line of a run that must be refused."""
        result = self.run(*arguments, **options)
        assert result.returncode == status, result.stderr
        assert not result.stdout
        assert len(result.stderr.splitlines()) == 1, result.stderr
        return result.stderr


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def inlay():
    return Program(BUILD / "inlay")


@pytest.fixture(scope="session")
def f32_backend():
    """A backend that does not round the inputs of BF16 weights, to compare with a float32 reference."""
    return "cpu:avx2" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else "cpu"


@pytest.fixture(scope="session")
def driver():
    """driver("name") is the program built from tests/drivers/name.c."""
    return lambda name: Program(BUILD / "tests" / name)


@pytest.fixture(scope="session")
def real_model():
    """real_model("owner/name") is a repository's folder; with weights=False, its config and tokenizer may be alone."""

    @functools.cache
    def download(repository, weights=True):
        patterns = ["*.json", "*.txt", "*.jinja", "*.model"] + ["*.safetensors"] * weights
        return Path(snapshot_download(repository, allow_patterns=patterns, ignore_patterns="[!0-9]*/*"))

    return download


@pytest.fixture(scope="session")
def smollm2(real_model):
    return real_model("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def distilgpt2(real_model):
    return real_model("distilbert/distilgpt2")


@pytest.fixture(scope="session")
def talker(smollm2, tmp_path_factory):
    from talker import build_talker  # Importing torch takes seconds, and many tests do without it.

    return build_talker(tmp_path_factory.mktemp("talker"), smollm2)


@pytest.fixture(scope="module")
def openvino(tmp_path_factory):
    """Points Inlay at pip's OpenVINO and at an empty cache, whose folder it gives."""
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INLAY_OPENVINO", str(Path(importlib.util.find_spec("openvino").origin).parent / "libs"))
        patch.setenv("XDG_CACHE_HOME", str(cache))
        patch.setenv("OPENVINO_TELEMETRY_OPTOUT", "1")  # Importing its Python package would otherwise report that.
        yield cache / "inlay" / "openvino"
