PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint soak constraints

run: .venv/installed
	$(BIN)/indoubt run

test: lint
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/installed
	$(BIN)/python benchmarks/soak.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,peers]'
	touch .venv/installed $@

# Pins the versions that .venv holds now.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt
