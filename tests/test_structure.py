"""The source keeps to the layers of docs/architecture.md, and to POSIX outside src/base."""

import re

from conftest import ROOT

SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for folder in ("include", "src", "app", "examples")
    for path in sorted((ROOT / folder).rglob("*.[ch]"))
}
LAYERS = re.findall(r"^\| `((?:include|src|app)/[a-z/]*)` \|", (ROOT / "docs/architecture.md").read_text(), re.M)

NOT_ON_MACOS = re.compile(
    r"""\b(accept4|basename|canonicalize_file_name|clock_nanosleep|copy_file_range|dl_iterate_phdr|dup3|epoll_\w+|eventfd
      |explicit_bzero|(posix_)?fallocate|fdatasync|fopencookie|get_nprocs|getauxval|getrandom|gettid|inotify_\w+|mallopt
      |malloc_trim|malloc_usable_size|memfd_create|mempcpy|memrchr|mremap|pipe2|posix_fadvise|ppoll|prctl|pthread_barrier_\w+
      |pthread_cond_clockwait|pthread_condattr_setclock|pthread_\w+_np|qsort_r|rawmemchr|reallocarray|renameat2
      |sched_[gs]etaffinity|secure_getenv|sem_\w+|signalfd|statx|strchrnul|strto[a-z]+_l|strverscmp|sync_file_range
      |sysinfo|tdestroy|timerfd_\w+)\(
    | \b(cpu_set_t|HOST_NAME_MAX|MADV_HUGEPAGE|MAP_POPULATE|O_DIRECT|O_PATH|O_TMPFILE|POLLRDHUP|SOCK_CLOEXEC
      |SOCK_NONBLOCK|st_[acm]tim|__APPLE__|__linux__)\b
    | <(endian|error|link|malloc|sys/auxv|linux/\w+)\.h> | "(%s)?/(proc|sys)/ | %m"
    """,
    re.X,
)


def layer_of(name):
    found = [index for index, layer in enumerate(LAYERS) if name.startswith(layer)]
    assert found, f"{name} is in no folder that docs/architecture.md lists"
    return found[0]


def includes():
    """Each file, with each of the project's headers that it includes."""
    for name, text in SOURCES.items():
        for header in re.findall(r'^#include "(.*/.*\.h)"', text, re.M):
            places = [f"{root}/{header}" for root in ("include", "src", "app") if f"{root}/{header}" in SOURCES]
            assert len(places) == 1, f"{name}: {header} must name one file, from include/, src/ or app/"
            yield name, places[0]


def test_every_listed_layer_exists():
    assert len(LAYERS) > 10
    assert [layer for layer in LAYERS if not (ROOT / layer).is_dir()] == []


def test_a_layer_includes_only_those_above_it():
    assert [(name, header) for name, header in includes() if layer_of(header) > layer_of(name)] == []


def test_programs_include_nothing_from_inside_the_library():
    assert [
        (name, header) for name, header in includes() if name.startswith("app/") and header.startswith("src/")
    ] == []


def test_only_the_base_knows_the_operating_system():
    # The OpenVINO backend loads a Linux library.
    portable = {
        name: text for name, text in SOURCES.items() if not name.startswith(("src/base/", "src/backend/openvino/"))
    }
    assert [(name, found[0]) for name, text in portable.items() for found in NOT_ON_MACOS.finditer(text)] == []
    assert NOT_ON_MACOS.search(SOURCES["src/base/linux/system.c"])


def test_intrinsics_stay_in_the_instruction_sets_headers():
    users = [name for name, text in SOURCES.items() if re.search(r"<(\w*intrin|arm_\w+)\.h>|\b_mm\d*_\w+\(", text)]
    assert users and [name for name in users if not name.startswith("src/backend/cpu/isa/")] == []
