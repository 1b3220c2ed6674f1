# Needs Python 3.11 or later and Rust. Everything else is installed into virtual environments in this folder.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
EXTENSION := python/quickwood/_core.abi3.so
# The oldest ONNX Runtime that the manual names. It takes minutes to load the other tests' large sets of levels.
OLDEST_RUNTIME := $(VENV)/oldest-onnxruntime
OLDEST_RUNTIME_TESTS := test_no_root or test_text_is_matched or test_categories_in_an_array
# The folders are listed too, so that removing a file also rebuilds.
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find src)

export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: demo build test test-rust test-python lint lint-rust lint-python bench check-install clean

demo: build
	$(BIN)/python -m quickwood.demo

build: $(EXTENSION)

test: test-python test-rust

test-python: $(VENV)/tools $(OLDEST_RUNTIME)
	$(BIN)/python -m pytest -q
	PYTHONPATH=$(OLDEST_RUNTIME) $(BIN)/python -m pytest -q tests/interop/test_onnx.py -k "$(OLDEST_RUNTIME_TESTS)"

test-rust:
	cargo test --locked

lint: lint-rust lint-python

lint-rust:
	cargo fmt --check
	cargo clippy --locked --all-targets --features python -- -D warnings

lint-python: $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml quickwood._core

# For example: make bench ARGS="--help"
bench: $(VENV)/peers
	$(BIN)/python -m benches.compare $(ARGS)

# Installs a wheel, an sdist and the last commit, each into a clean environment, and runs the demo in each.
check-install: $(VENV)/pip
	$(BIN)/pip install -q build
	.ci/check-install $(BIN)/python

clean:
	rm -rf $(VENV) target dist $(EXTENSION)

# pip has read dependency groups since 25.1.
$(VENV)/pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q 'pip>=25.1'
	touch $@

# An editable install, so a change to the Python code needs no build.
$(EXTENSION): $(VENV)/pip $(SOURCES)
	@echo "Building quickwood. The first build takes a few minutes."
	$(BIN)/pip install -q --editable .
	touch $@

# These wait for the extension, since two runs of pip must not share an environment.
$(VENV)/tools: pyproject.toml | $(EXTENSION)
	$(BIN)/pip install -q --group test --group lint
	touch $@

# It has no wheel for later Pythons, on which those tests run on the newest again.
$(OLDEST_RUNTIME): | $(EXTENSION)
	$(BIN)/pip install -q --no-deps --target $@ 'onnxruntime==1.21.0; python_version < "3.14"'

$(VENV)/peers: benches/requirements.txt | $(EXTENSION)
	$(BIN)/pip install -q --requirement $<
	touch $@
