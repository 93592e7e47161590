"""What `make install`, `make package` and `make wheel` give, used from outside the checkout."""

import json
import os
import re
import shutil
import signal
import site
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, Program


def run(*command, cwd=None, input="", **variables):
    environment = os.environ | {"PYTHONPATH": ""} | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, cwd=cwd, env=environment, input=input, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after installing."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first", "--strip")
    shutil.copytree(ROOT / "examples", folder / "examples")
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture(scope="module")
def answer(inlay, talker):
    return inlay("run", talker.folder, "What is the capital of France?", "--temperature", 0, "--max-tokens", 64)


@pytest.fixture(scope="module")
def options(inlay):
    """Each command's long options, from its help."""
    names = re.findall(r"^  (\w+)  ", inlay("--help"), re.MULTILINE)
    assert {"run", "serve", "manual"} < set(names)
    return {name: set(re.findall(r"^  (?:-\w,|   ) (--\S+)", inlay(name, "--help"), re.MULTILINE)) for name in names}


def test_the_libraries_export_the_headers_functions_alone(prefix):
    headers = "".join(path.read_text() for path in (prefix / "include/inlay").iterdir())
    declared = set(re.findall(r"^\w[\w *]*\b(inlay_\w+)\(", headers, re.MULTILINE))
    for option, library in ("--dynamic", "libinlay.so"), ("--extern-only", "libinlay.a"):
        symbols = run("nm", option, "--defined-only", prefix / "lib" / library)
        assert set(re.findall(r"^\w+ \w (\S+)$", symbols, re.MULTILINE)) == declared


@pytest.mark.parametrize("compiler", ["gcc -std=gnu11", "clang -std=gnu11", "g++ -xc++", "clang++ -xc++"])
def test_examples_with_pkg_config(prefix, talker, answer, tmp_path, compiler):
    def build(name, *packages):
        flags = run("pkg-config", "--cflags", "--libs", "inlay", *packages, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
        source = prefix.parent / "examples" / f"{name}.c"
        run(*compiler.split(), "-Wall", "-Werror", source, *flags.split(), "-lm", "-o", name, cwd=tmp_path)
        return tmp_path / name

    assert run(build("chat"), talker.folder, LD_LIBRARY_PATH=prefix / "lib") == answer
    assert "is within 0." in run(build("quantised_matmul"), LD_LIBRARY_PATH=prefix / "lib")
    build("resnet", "json-c", "libjpeg")


PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(inlay 0.1 REQUIRED)
foreach(library inlay static)
  add_executable(chat_${library} chat.c)
  target_link_libraries(chat_${library} inlay::${library})
endforeach()
"""


def test_examples_with_cmake_and_the_static_library(prefix, talker, answer, tmp_path):
    source = prefix.parent / "examples"
    (source / "CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-S", source, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    flags = run("pkg-config", "--static", "--cflags", "--libs", "inlay", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    run("gcc", source / "chat.c", *flags.replace("-linlay", "-l:libinlay.a").split(), "-o", tmp_path / "chat_flags")
    for name in "inlay", "static", "flags":
        assert run(tmp_path / f"chat_{name}", talker.folder) == answer
        assert ("libinlay" in run("readelf", "--dynamic", tmp_path / f"chat_{name}")) == (name == "inlay")


def test_the_man_page_has_every_command_and_option(prefix, options):
    assert run(prefix / "bin/inlay", "manual") == (page := prefix / "share/man/man1/inlay.1").read_text()
    result = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", page], capture_output=True, text=True)
    assert not result.stderr
    parts = re.split(r"^   inlay (\w+)", result.stdout, flags=re.MULTILINE)
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        assert options[name] <= set(re.findall(r"--[\w-]+", text))
    assert parts[1::2] == list(options)


# Each prints what the shell offers for a line.
BASH = """source "$0/bash-completion/completions/inlay.bash"
read -ra COMP_WORDS <<<"$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _inlay; printf '%s\n' "${COMPREPLY[@]}" """
FISH = "source $argv[1]/fish/vendor_completions.d/inlay.fish; complete -C $argv[2] | cut -f1"
# Zsh completes only on a terminal.
ZSH = """zmodload zsh/zpty; zpty shell zsh -fi
zpty -w shell "fpath=($0/zsh/vendor-completions \\$fpath); autoload compinit; compinit -uD;
LISTMAX=999; COLUMNS=200; bindkey -e"
zpty -w shell "$1"$'\\t\\C-a\\C-k'"echo \\$((6 * 7))done"; zpty -r shell screen '*42done*'; print -r -- $screen"""


def test_completions(prefix, options, tmp_path):
    def offered(line, *shell):
        words = re.findall(r"[\w-]+", run(*shell, prefix / "share", line, HOME=tmp_path, TERM="dumb"))
        return set(words)

    for shell in ("bash", "-c", BASH), ("fish", "--no-config", "-c", FISH), ("zsh", "-fc", ZSH):
        assert {"run", "rerank"} <= offered("inlay r", *shell) - {"serve"}, shell[0]
        for name in "run", "serve":
            found = offered(f"inlay {name} --", *shell)
            assert options[name] <= found and ("--port" in found) == (name == "serve"), shell[0]


def test_the_deb(talker, answer, tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, "-D", "CPACK_DEBIAN_COMPRESSION_LEVEL=1")
    (package,) = tmp_path.glob("inlay_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert "libcurl4" in depends and "libpcre2-8-0" in depends and "mpi" not in depends
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert (tmp_path / "root/usr/lib/pkgconfig/inlay.pc").is_file()
    request = "What is the capital of France?", "--temperature", 0, "--max-tokens", 64
    assert Program(tmp_path / "root/usr/bin/inlay")("run", talker.folder, *request) == answer


USE = """
import sys, numpy, inlay
print(inlay.Model(sys.argv[1]).chat("What is the capital of France?", temperature=0, max_tokens=64))
assert inlay.tensor.describe_array(numpy.zeros((2, 3), "f4")).size == 24 and inlay.__file__.startswith(sys.prefix)
"""


def test_the_wheel(inlay, talker, answer, tmp_path):
    run("scripts/make-wheel", sys.executable, BUILD, tmp_path, "--zip-compression-level", "0", cwd=ROOT)
    (wheel,) = tmp_path.glob("inlay-*-py3-none-manylinux*.whl")
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", venv, "install", "--no-deps", "--no-index", wheel)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "numpy.pth").write_text("\n".join(site.getsitepackages()))
    assert run(venv / "bin/python", "-c", USE, talker.folder, cwd=tmp_path) == answer
    assert run(venv / "bin/inlay", "--version") == inlay("--version")
    assert (packages / "inlay/py.typed").is_file()

    # auditwheel lists the packages whose libraries it took, except those that lie in /lib.
    (bill,) = packages.glob("inlay-*.dist-info/sboms/*.json")
    bundled = {part["name"] for part in json.loads(bill.read_text())["components"]} - {"inlay"}
    licences = packages / "inlay/licenses"
    assert "libmicrohttpd12" in bundled and bundled | {"libtinfo6"} <= {
        path.stem for path in licences.glob("*.copyright")
    }
    assert "LESSER GENERAL PUBLIC LICENSE" in (licences / "LGPL-2.1").read_text()

    for program in "inlay", "libinlay.so.0":
        needed = re.findall(r"=> (/\S+)", run("ldd", packages / "inlay" / program))
        outside = {Path(path).name.split(".")[0] for path in needed if not path.startswith(str(venv))}
        assert outside <= {"libc", "libm", "libdl", "libpthread", "libresolv", "libz"}

    with Program(venv / "bin/inlay").start("tokenize", talker.folder, "a " * 60000) as process:
        process.stdout.close()
        assert process.wait() == -signal.SIGPIPE
