PYTHON ?= python3
OUTPUT ?= outputs/demo
BIN := .venv/bin
INSTALLED := .venv/.installed
DEMO_SCAN := outputs/torso.nii.gz
INPUT ?= $(DEMO_SCAN)
# Through the environment, so that the shell does not take a path apart.
export INPUT OUTPUT

.PHONY: setup demo test lint docs bench

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

$(DEMO_SCAN): | setup
	$(BIN)/python -m spectralzoo.workflows.demo torso $(@D)

demo: setup $(filter $(DEMO_SCAN),$(INPUT))
	$(BIN)/python -m monai.bundle run \
		--config_file bundles/mmdx_decomposition/configs/inference.json \
		--input "$$INPUT" --output_dir "$$OUTPUT"

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/mkdocs build --strict

bench: setup
	$(BIN)/python -m tests.benchmarks $(BENCH_FLAGS)
