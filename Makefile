PYTHON ?= python3
BIN ?= .venv/bin

.PHONY: install demo test lint test-gpu bench-gpu

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[find,s3]"
	touch $@

.venv/installed-dev: .venv/installed
	.venv/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python jobs/demo.py

test: .venv/installed-dev
	$(BIN)/python -m pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These two install nothing, so that they also run in an image that only has torch.
GPU_PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))

test-gpu:
	ACTIONREEL_REQUIRE_GPU=1 $(GPU_PYTHON) -m pytest tests/gpu

bench-gpu:
	$(GPU_PYTHON) -m benchmarks.gpu $(ARGS)
