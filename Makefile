PYTHON ?= python$(shell cat .python-version)
OUTPUT ?= outputs/demo
BIN := .venv/bin
INSTALLED := .venv/.installed
DEMO_SCAN := outputs/torso.nii.gz
INPUT ?= $(DEMO_SCAN)
# Through the environment, so that the shell does not take a path apart.
export INPUT OUTPUT

LABEL_ENV := .venv-label
LABEL_INSTALLED := $(LABEL_ENV)/.installed
LABEL_BUNDLES := mmdx_decomposition dect_generation downstream_diagnosis rawdata_nodule_classification
APP ?= outputs/label
STUDIES ?= outputs/studies
PORT ?= 8000
export APP STUDIES

.PHONY: setup demo test lint docs bench label test-label test-install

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
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/mkdocs build --strict

bench: setup
	$(BIN)/python -m tests.benchmarks $(BENCH_FLAGS)

# MONAI Label needs pydicom 2 and torchvision, and so an environment of its own.
$(LABEL_INSTALLED): pyproject.toml constraints.txt requirements-label.txt
	$(PYTHON) -m venv $(LABEL_ENV)
	$(LABEL_ENV)/bin/pip install --constraint constraints.txt \
		--requirement requirements-label.txt --editable .
	$(LABEL_ENV)/bin/pip install --no-deps monailabel==0.8.5 pydicom-seg==0.4.1 pydicom==2.4.5
	touch $@

outputs/studies: | $(LABEL_INSTALLED)
	$(LABEL_ENV)/bin/python -m spectralzoo.workflows.demo torso $@

# Not `monailabel start_server`: it fails on CORS origins, without which any web page can read the scans.
label: $(LABEL_INSTALLED) $(filter outputs/studies,$(STUDIES))
	for name in $(LABEL_BUNDLES); do \
		test -e "$$APP/model/$$name" || $(LABEL_ENV)/bin/spectralzoo export $$name "$$APP/model" || exit; \
	done
	cp $(LABEL_ENV)/monailabel/sample-apps/monaibundle/main.py "$$APP"
	models=$$(cd "$$APP/model" && ls -d */ | tr -d / | paste -s -d , -) && \
	MONAI_LABEL_APP_CONF='{"models": "'$$models'", "zoo_source": "local", "sam2": "false"}' \
	MONAI_LABEL_APP_DIR="$$APP" MONAI_LABEL_STUDIES="$$STUDIES" MONAI_LABEL_TASKS_TRAIN=false \
	MONAI_LABEL_CORS_ORIGINS='["http://127.0.0.1:$(PORT)"]' MLFLOW_DISABLE_TELEMETRY=true \
	exec $(LABEL_ENV)/bin/uvicorn monailabel.app:app --host 127.0.0.1 --port $(PORT)

test-label: setup $(LABEL_INSTALLED)
	$(BIN)/pytest -m label

test-install: setup
	$(BIN)/pytest -m install
