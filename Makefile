# make            build/inlay and the libraries
# make run        downloads a small model and streams its answer
# make install    the command, libraries, headers, man page and completions, under PREFIX (/usr/local) and DESTDIR
# make package    a .deb, and `make wheel` a Python wheel that holds its libraries, in build/dist
# make test       unit, end-to-end and NEON tests; PYTHON=... uses an environment that has tests/requirements.txt
# make test-harness  lm-evaluation-harness on the server, beside its transformers backend
# make test-faults  fails every allocation, read and write in turn, where `make test` takes one from each place
# make test-openvino  every tiny model on OpenVINO's CPU device, where `make test` takes one of each architecture
# make sanitize   the unit and most end-to-end tests under the address and undefined-behaviour sanitizers
# make sanitize-threads  the server and the scheduler under the thread sanitizer
# make fuzz       each parser under libFuzzer and the sanitizers; TARGET=jinja picks one, and SECONDS=60 shortens each run
# make lint       clang-format, clang-tidy, ruff and mypy; `make format` mends what it can
# make bench      Inlay beside llama.cpp and other engines, in build/speed.md and .svg; OPTIONS=--help lists the filters
# make bench-tensor  the tensor library beside oneDNN; CASES="--threads 1 small:int8 rnn" runs only some
# Each installs the Debian or Ubuntu packages that it lacks.

MODEL = HuggingFaceTB/SmolLM2-360M-Instruct
PROMPT = Why is the sky blue? Answer in a few sentences.
BUILD = build
PREFIX = /usr/local
JOBS = $(shell nproc)
TEST_JOBS = $(shell nproc | awk '{ print $$1 < 4 ? $$1 : 4 }')
CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/inlay
VENV = $(CACHE)/venv
PYTHON = $(VENV)/bin/python
REQUIREMENTS = tests/requirements.txt
ONEDNN = $(CACHE)/onednn

BUILD_PACKAGES = gcc libc6-dev cmake ninja-build pkg-config ca-certificates libcmocka-dev libcurl4-openssl-dev \
	libedit-dev libjpeg-dev libjson-c-dev liblz4-dev libmicrohttpd-dev libpcre2-dev libpng-dev \
	libssl-dev libutf8proc-dev libwebp-dev libxxhash-dev
PYTHON_PACKAGES = python3-venv g++ git
NEON_PACKAGES = gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
MPI_PACKAGES = libopenmpi-dev openmpi-bin iproute2
BROWSER_PACKAGES = chromium
DEB_PACKAGES = dpkg-dev file
INSTALL_TEST_PACKAGES = $(DEB_PACKAGES) clang fish groff-base zsh
FUZZ_PACKAGES = clang libclang-rt-dev llvm g++
LINT_PACKAGES = clang-format clang-tidy

C_FILES = $(shell find $(wildcard app bench examples include src tests) -name '*.[ch]')
TENSOR_TESTS = $(patsubst %,tests/test_%.py,convolution layouts matmul rnn tensor_graphs)
TYPED_FILES = $(wildcard bench/*.py) python/inlay

# $(call configure,FOLDER,OPTIONS). Ninja itself reconfigures when a CMake file changes.
configure = test -e $(1)/build.ninja || cmake -S . -B $(1) -G Ninja $(2)

# $(call tidy_instruction_set,NAME,FLAGS,MORE_KERNELS), for a header that no exported command includes.
tidy_instruction_set = clang-tidy -quiet src/backend/cpu/kernels/quantise.c $(3:%=src/backend/cpu/kernels/matmul/%.c) -- -I$(CURDIR)/src -I$(CURDIR)/include -DISA_NAME=$(1) \
	-DISA_HEADER='"backend/cpu/isa/$(1).h"' $(2)

define build_and_test
	cmake --build $(1) -j $(JOBS)
	cd $(1) && ctest --output-on-failure --no-tests=error -j $(JOBS)
	OMP_NUM_THREADS=1 INLAY_BUILD=$(1) $(PYTHON) -m pytest -n $(TEST_JOBS) --dist loadfile $(PYTEST_FLAGS)
endef

.PHONY: all run bench bench-tensor test test-native test-neon sanitize sanitize-threads lint format clean configured configured-neon python browser onednn mpi
.PHONY: fuzz install package wheel test-harness test-faults test-openvino set-up
.NOTPARALLEL:
export MODEL PROMPT ONEDNN

all: configured
	cmake --build $(BUILD) -j $(JOBS) --target installable

run: all
	$(BUILD)/inlay run "$$MODEL" "$$PROMPT" </dev/null

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)" --strip
	@if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then /sbin/ldconfig; fi

package: all
	@scripts/install-packages $(DEB_PACKAGES)
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)/dist

wheel: VENV = $(CACHE)/wheel-venv
wheel: REQUIREMENTS = python/requirements.txt
wheel: all python
	scripts/make-wheel $(PYTHON) $(BUILD) $(BUILD)/dist

# All that the tests and the linters need, so that they can then run side by side.
set-up: mpi configured-neon python onednn browser
	@scripts/install-packages $(INSTALL_TEST_PACKAGES) $(LINT_PACKAGES)

test: test-native test-neon

test-native: mpi configured python onednn browser
	@scripts/install-packages $(INSTALL_TEST_PACKAGES)
	$(call build_and_test,$(BUILD))

test-harness: REQUIREMENTS = tests/harness/requirements.txt
test-harness: all python
	INLAY_BUILD=$(BUILD) $(PYTHON) -m pytest -s tests/harness/compare_scores.py

test-faults: configured python
	cmake --build $(BUILD) -j $(JOBS) --target inlay scenario
	OMP_NUM_THREADS=1 INLAY_FAULTS=all INLAY_BUILD=$(BUILD) $(PYTHON) -m pytest -n $(TEST_JOBS) -rP tests/test_faults.py $(PYTEST_FLAGS)

test-openvino: export INLAY_TEST_EVERY_CASE = 1
test-openvino: all python
	OMP_NUM_THREADS=1 INLAY_BUILD=$(BUILD) $(PYTHON) -m pytest -n $(TEST_JOBS) tests/test_openvino.py \
		-k 'test_architecture or test_embedder'

test-neon: configured-neon
	cmake --build $(BUILD)/neon -j $(JOBS) --target check_backends
	qemu-aarch64 -cpu max $(BUILD)/neon/tests/check_backends

sanitize: SANITIZERS = address,undefined
# Real models, the browser, mpirun and OpenVINO take minutes here.
sanitize: PYTEST_FLAGS += -k 'not real_ and not test_page and not test_ranks and not greedy_replies and not example \
	and (quick_ or not test_openvino)'
sanitize: PYTEST_FLAGS += --ignore tests/test_python.py --ignore tests/test_python_tensor.py --ignore tests/test_install.py
# A sanitizer has its own malloc.
sanitize: PYTEST_FLAGS += --ignore tests/test_faults.py
# Python loads the tensor library, and so the sanitizer, after libc.
sanitize: export ASAN_OPTIONS = verify_asan_link_order=0
sanitize: PYTEST_FLAGS += $(addprefix --ignore ,$(TENSOR_TESTS))
sanitize: configured python onednn browser
	@$(call configure,$(BUILD)/sanitize,-DINLAY_SANITIZE=$(SANITIZERS))
	$(call build_and_test,$(BUILD)/sanitize)
	@# The heap is checked only if the sanitizer comes first. Python itself leaks.
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
		OMP_NUM_THREADS=1 INLAY_BUILD=$(BUILD)/sanitize $(PYTHON) -m pytest -n $(TEST_JOBS) --dist loadfile $(TENSOR_TESTS)

# The sanitizer has a thread of its own, which wakes ten times a second.
sanitize-threads: configured python
	@$(call configure,$(BUILD)/sanitize-thread,-DINLAY_SANITIZE=thread)
	cmake --build $(BUILD)/sanitize-thread -j $(JOBS) --target inlay schedule reply
	OMP_NUM_THREADS=1 TSAN_OPTIONS=halt_on_error=1 INLAY_TEST_PATIENCE=900 INLAY_BUILD=$(BUILD)/sanitize-thread \
		$(PYTHON) -m pytest tests/test_scheduler.py tests/test_server*.py -k 'not no_thread_wakes' $(PYTEST_FLAGS)

fuzz: TARGET = $(notdir $(wildcard tests/fuzz/corpus/*))
fuzz: SECONDS = 600
fuzz:
	@scripts/install-packages $(BUILD_PACKAGES) $(FUZZ_PACKAGES)
	@$(call configure,$(BUILD)/fuzz,-DCMAKE_C_COMPILER=clang -DINLAY_FUZZ=ON -DCMAKE_C_FLAGS=-Wno-missing-field-initializers)
	cmake --build $(BUILD)/fuzz -j $(JOBS) --target $(TARGET:%=fuzz_%)
	for name in $(TARGET); do \
		mkdir -p $(BUILD)/fuzz/corpus/$$name && \
		$(BUILD)/fuzz/tests/fuzz_$$name -max_total_time=$(SECONDS) -timeout=10 -malloc_limit_mb=1024 \
			-dict=tests/fuzz/dictionaries/$$name.txt -artifact_prefix=$(BUILD)/fuzz/$$name- \
			$(BUILD)/fuzz/corpus/$$name tests/fuzz/corpus/$$name || exit; \
	done

bench: VENV = $(CACHE)/bench-venv
bench: REQUIREMENTS = bench/requirements.txt
bench: all python
	INLAY_BUILD=$(BUILD) $(PYTHON) bench/beside_peers.py $(OPTIONS)

bench-tensor: VENV = $(CACHE)/tensor-venv
bench-tensor: REQUIREMENTS = bench/tensor/requirements.txt
bench-tensor: configured onednn
	@cmake -B $(BUILD) -DINLAY_ONEDNN=$(ONEDNN) >/dev/null
	cmake --build $(BUILD) -j $(JOBS) --target bench_tensor
	$(BUILD)/bench_tensor $(CASES)

lint: configured configured-neon python onednn
	@scripts/install-packages $(LINT_PACKAGES)
	@clang-format --dry-run --Werror $(C_FILES)
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(if $(TYPED_FILES),$(PYTHON) -m mypy $(TYPED_FILES))
	run-clang-tidy -quiet -j $(JOBS) -p $(BUILD)
	run-clang-tidy -quiet -j $(JOBS) -p $(BUILD)/neon '/src/backend/cpu/kernels/|/src/base/processor\.c'
	$(call tidy_instruction_set,avx2,-mavx2 -mfma -mf16c)
	$(call tidy_instruction_set,avxvnni,-mavx2 -mfma -mf16c)
	$(call tidy_instruction_set,i8mm,--target=aarch64-linux-gnu -march=armv8.2-a+dotprod+i8mm,code_product)
	$(call tidy_instruction_set,portable)
	$(call tidy_instruction_set,avx512bf16,-march=cooperlake,float_tile float_product)

format: python
	@scripts/install-packages $(LINT_PACKAGES)
	@clang-format -i $(C_FILES)
	$(PYTHON) -m ruff check --fix-only
	$(PYTHON) -m ruff format

clean:
	rm -rf $(BUILD)

configured:
	@scripts/install-packages $(BUILD_PACKAGES)
	@$(call configure,$(BUILD))
	@# Open MPI may have been installed since.
	@! pkg-config --exists ompi-c || grep -q inlay_mpi $(BUILD)/build.ninja || cmake $(BUILD)

configured-neon: configured
	@scripts/install-packages $(NEON_PACKAGES)
	@$(call configure,$(BUILD)/neon,-DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake -DINLAY_CORE_ONLY=ON)

mpi:
	@scripts/install-packages $(MPI_PACKAGES)

browser:
	@scripts/install-packages $(BROWSER_PACKAGES)

onednn: python
	@test -e $(ONEDNN)/lib/libdnnl.so.3 || $(PYTHON) scripts/install_onednn.py $(ONEDNN)

python:
ifeq ($(PYTHON),$(VENV)/bin/python)
	@scripts/install-packages $(PYTHON_PACKAGES)
	@scripts/make-venv $(VENV) $(REQUIREMENTS)
endif
