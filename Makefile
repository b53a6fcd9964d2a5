PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
SOURCES := pyproject.toml $(wildcard sim/_engine/c/*) vx/_formats/tflite/delegate/shim.c

.PHONY: demo test test-full test-tflite-runtime lint lint-images images benchmark setup sdk torch

demo: $(VENV)/.demo
	$(BIN)/python examples/digits/quantize.py

# Tests start hundreds of processes, which may be told to write no bytecode.
test: sdk
	$(BIN)/python -m compileall -q vx ffi sim
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(PYTEST_FLAGS)

# tflite-runtime needs NumPy 1.26, so it has an environment of its own. It shares the C that is built.
test-tflite-runtime: $(READY)
	$(PYTHON) -m venv $(VENV)-tflite
	CC=false $(VENV)-tflite/bin/python -m pip install --quiet --editable '.[tflite]' flatbuffers pytest
	$(VENV)-tflite/bin/pytest $(PYTEST_FLAGS) -m 'not emulator' tests/formats/tflite/test_delegate*.py \
		tests/core/test_graph*.py tests/sim/test_layers.py tests/npu/arithmetic/test_recorded.py

test-full: PYTEST_FLAGS += --full
test-full: test

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-images: $(READY)
	$(BIN)/hadolint docker/Dockerfile docker/example/Dockerfile
	$(BIN)/shellcheck docker/build-images docker/buildah-engine docker/run-on-board .ci/run

# With Docker, or with buildah where no engine runs. BASE names another base image.
images: $(READY)
	PYTHON=$(BIN)/python docker/build-images

benchmark: $(READY)
	$(BIN)/python benchmarks/speed.py $(MODELS)

setup: $(READY)

# Only the tutorial's test needs it, and it is large.
torch: $(READY)
	$(BIN)/python -m pip install --quiet torch==2.13.0 onnxscript

# The emulator exists only for x86-64 Linux. Without it, its tests skip and say why.
sdk: $(READY)
ifeq ($(shell uname -sm),Linux x86_64)
	-$(BIN)/vx sdk install
	-$(BIN)/vx sdk install --version 6.33.0
endif

# The demo needs only vx, and the digits that come with scikit-learn.
$(VENV)/.demo: $(SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable . scikit-learn
	touch $@

$(READY): $(SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.demo
