PYTHON ?= python3
BIN := .venv/bin
# torch goes first and alone, or another package's range could pull in a different build.
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
SETUP_FILES := pyproject.toml constraints.txt

.PHONY: train test lint bench

train: .venv/.train
	$(BIN)/python train.py $(if $(filter task=% ckpt=%,$(ARGS)),,task=secondary_structure) $(ARGS)

test: .venv/.test
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --ignore=tests/sparse $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.test
	$(BIN)/python -m benchmarks
	$(MAKE) bench-sparse

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.train: $(SETUP_FILES) | $(BIN)/python
	$(INSTALL) torch
	$(INSTALL) --editable '.[events]'
	touch $@

.venv/.test: .venv/.train
	$(INSTALL) --editable '.[events,loggers,sweep,test]'
	touch $@

include sparse.mk
