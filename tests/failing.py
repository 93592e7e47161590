"""Runs a program once for each of its allocations, reads and writes, with that one failing. See faults/supervisor.c.

Of the calls that share their innermost frames, only the first takes its turn. With INLAY_FAULTS=all more frames count,
every call of libc takes its turn, and each first allocation also begins a shortage that lasts.
"""

import collections
import dataclasses
import fcntl
import functools
import os
import re
import select
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

EXHAUSTIVE = os.environ.get("INLAY_FAULTS") == "all"
TELLING_FRAMES = 5 if EXHAUSTIVE else 2
PATIENCE = 60  # Seconds.

CALL, ORDER, OUTCOME = struct.Struct("16sQ192s"), struct.Struct("Qqq"), struct.Struct("6q192s")
HOLDINGS = ("blocks", "pages", "threads", "descriptors")
ALLOCATIONS = re.compile(r"alloc$|memalign|mmap|arena_|buffer_")
POOLED = re.compile("arena_|buffer_")
CAUSES = re.compile("[Oo]ut of memory|Cannot allocate|Memory allocation|Input/output error|temporarily unavailable")
# Thousands of calls as they start, and nothing of ours in between.
UNTESTED_LIBRARIES = re.compile("lib(crypto|ssl|gnutls|gcrypt|ssh)")

tried = set()


def is_untried(*key):
    return key not in tried and not tried.add(key)


@dataclasses.dataclass
class Call:
    name: str
    site: int
    ordinal: int
    stack: list  # Of (file, offset), innermost first, without libc.


@dataclasses.dataclass
class Run:
    status: int
    struck: bool
    held: dict
    output: bytes
    errors: str
    files: dict
    crash: list
    answers: object


@functools.cache
def place(file, offset):
    found = subprocess.run(["addr2line", "-fpse", file, hex(offset - 1)], capture_output=True, text=True, check=True)
    return found.stdout.split(" (")[0].strip().replace("??:?", Path(file).name)


def describe(stack):
    return " < ".join(place(*frame) for frame in stack[:6])


def leaks_in_json_c(call):
    """json-c 0.16 loses a value that its parser cannot put in its place, and a key whose table cannot grow."""
    functions = {place(*frame).split()[0] for frame in call.stack if "libjson-c" in frame[0]}
    return functions & {"json_tokener_parse_ex", "lh_table_resize"}


def misnamed_by_libcurl(call, fault):
    """It may call a lack of memory a host that cannot be found, or the like."""
    return "libcurl" in call.stack[0][0] and fault.startswith("does not name")


def crashes_in_fts_open(call, run):
    """glibc's crashes when one of its own allocations fails."""
    return run.crash[:1] == call.stack[:1] and place(*call.stack[0]).startswith("walk at files.c")


def appending_file():
    descriptor = os.memfd_create("appended")
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return os.fdopen(descriptor, "r+b", 0)


class Supervised:
    """`folder` is emptied before each run, and what a run leaves there is part of its result."""

    def __init__(self, program, *arguments, folder, env=None, client=None):
        self.program, self.folder, self.client = str(program.path.resolve()), folder, client
        self.socket, theirs = socket.socketpair()
        self.list, self.output = appending_file(), appending_file()
        env = (env or {}) | {"FAULTS_SOCKET": theirs.fileno(), "FAULTS_LIST": self.list.fileno()}
        env["GLIBC_TUNABLES"] = "glibc.malloc.perturb=165"  # What is used once freed, or never set, then shows.
        with theirs:
            passed = [theirs.fileno(), self.list.fileno()]
            self.process = program.start(*arguments, env=env, stdout=self.output, pass_fds=passed)
        self.errors, self.child, self.clean, self.unsought = "", None, None, 0
        self.locate = functools.cache(self.locate)
        os.set_blocking(self.process.stderr.fileno(), False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        for file in (self.socket, self.list, self.output):
            file.close()

    @functools.cached_property
    def maps(self):
        lines = re.findall(r"(\w+)-(\w+) .* (/.*)", Path(f"/proc/{self.process.pid}/maps").read_text())
        return [(int(start, 16), int(end, 16), file) for start, end, file in lines]

    def locate(self, address):
        file = next((file for start, end, file in self.maps if start <= address < end), None)
        if file and not re.search(r"/(libfaults|libc\.so|ld-linux)", file):
            return file, address - min(start for start, _, other in self.maps if other == file)
        return None

    def stack(self, packed):
        return [frame for frame in map(self.locate, memoryview(packed).cast("Q")) if frame]

    def wait_for(self, pattern=None):
        """Until the child ends, or its errors match."""
        while not (found := pattern and re.search(pattern, self.errors)):
            ready, _, _ = select.select([self.socket, self.process.stderr], [], [], PATIENCE)
            self.errors += (self.process.stderr.read() or b"").decode(errors="replace")
            if self.socket in ready:
                break
            if not ready:
                os.kill(self.child, signal.SIGABRT)
        return found

    def skip_calls_so_far(self):
        self.unsought = self.unsought or os.fstat(self.list.fileno()).st_size // CALL.size

    def run(self, site=0, ordinal=0, lasts=False):
        for path in self.folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.socket.sendall(ORDER.pack(site, ordinal, lasts))
        assert (child := self.socket.recv(8)), self.process.stderr.read()
        self.errors, self.child = "", struct.unpack("q", child)[0]
        answers = self.client and self.client(self)
        self.wait_for()
        status, struck, *held, crash = OUTCOME.unpack(self.socket.recv(OUTCOME.size))
        output = os.pread(self.output.fileno(), 1 << 24, 0)
        self.output.truncate(0)
        files = {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
        held, status = dict(zip(HOLDINGS, held, strict=True)), os.waitstatus_to_exitcode(status)
        return Run(status, struck, held, output, self.errors, files, self.stack(crash) if status < 0 else [], answers)

    def calls(self):
        counts, stack = collections.Counter(), functools.cache(self.stack)
        self.list.seek(0)
        for index, (name, site, packed) in enumerate(CALL.iter_unpack(self.list.read())):
            counts[site] += 1
            call = Call(name.rstrip(b"\0").decode(), site, counts[site] - 1, stack(packed))
            if index >= self.unsought and call.stack and self.concerns_us(call):
                yield call

    def concerns_us(self, call):
        """Libraries' allocations do, but not the files that they read for themselves."""
        caller = call.stack[0][0]
        if ALLOCATIONS.search(call.name) or call.name == "pthread_create":
            return not UNTESTED_LIBRARIES.search(caller)
        return caller == self.program or "libjson-c" in caller

    def own(self, call):
        pooled = bool(POOLED.match(call.name))  # Then the first frame is the scenario's wrapper.
        return [frame for frame in call.stack if frame[0] == self.program][pooled:]

    def sweep(self, judge):
        """`judge(clean, run)` says what is wrong with a run that has neither crashed nor hung. Gives the clean run."""
        clean = self.clean = self.run()
        faults = {}
        assert clean.status == 0, clean.errors
        calls = list(self.calls())
        trials = []
        for call in calls:
            is_new = is_untried(call.name, call.stack[0], *self.own(call)[:TELLING_FRAMES])
            if is_new or (EXHAUSTIVE and not POOLED.match(call.name)):
                trials.append((call, False))
            if is_new and EXHAUSTIVE and ALLOCATIONS.search(call.name) and not self.client:
                trials.append((call, True))
        struck = 0
        for call, lasts in trials:
            run = self.run(call.site, call.ordinal, lasts)
            struck += run.struck
            if run.held["blocks"] > clean.held["blocks"] and leaks_in_json_c(call):
                run.held["blocks"] = clean.held["blocks"]
            fault = f"signal {-run.status} in {describe(run.crash)}" if run.status < 0 else judge(clean, run)
            if fault and not misnamed_by_libcurl(call, fault) and not crashes_in_fts_open(call, run):
                faults.setdefault((*self.own(call)[:2], fault[:12]), (call, lasts, fault))
        pooled = sum(bool(POOLED.match(call.name)) for call in calls)
        print(
            f"{len(calls) - pooled} calls of libc, {pooled} of arenas and buffers; {len(trials)} runs, {struck} struck"
        )
        lines = [f"{c.name}{' on' * on}: {fault}\n    {describe(c.stack)}" for c, on, fault in faults.values()]
        assert not faults, "\n".join(lines)
        assert calls
        assert struck >= len(trials) * 0.8  # Threads and timing decide whether some calls come.
        return clean


def leak(clean, run):
    more = {kind: count - clean.held[kind] for kind, count in run.held.items() if count > clean.held[kind]}
    return more and f"leaks {more} after {run.errors!r}"


def unnamed_cause(messages):
    return next((f"does not name the cause: {message!r}" for message in messages if not CAUSES.search(message)), None)


def difference(clean, run):
    if run.output != clean.output:
        at = len(os.path.commonprefix([run.output, clean.output]))
        found, expected = (output[max(at - 20, 0) : at + 40] for output in (run.output, clean.output))
        return f"gives {found} for {expected} after {run.errors!r}"
    return run.files != clean.files and f"leaves other files: {[path.name for path in run.files]}"
