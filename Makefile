PYTHON ?= python3
BIN := .venv/bin
EXAMPLES ?= bitronix celery node oscar temporal
SEEDS ?= 100000

# The tests start hundreds of processes, each of which would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run quick test examples matrix lint soak simulate reference constraints

run: .venv/installed
	$(BIN)/indoubt run

# With an empty folder of server programs, a test that wants a server and is not marked so fails.
quick: lint
	mkdir -p .venv/no-servers
	INDOUBT_BINARIES=$(CURDIR)/.venv/no-servers $(BIN)/pytest -m "not server and not browser" --numprocesses 2 --dist loadgroup

test: lint
	tests/install.sh $(BIN)/python
	$(BIN)/pytest --numprocesses 6 --dist loadgroup --no-loadscope-reorder

examples: .venv/installed-dev
	for name in $(EXAMPLES); do examples/install.sh $(BIN)/python $$name && $(BIN)/pytest examples -k $$name || exit 1; done

# As in `make example-node`: crashes that service at each of its points.
example-%: .venv/installed
	examples/install.sh $(BIN)/python $*
	$(BIN)/indoubt crash examples/$*/scenario.toml --protocol $*

example-celery: .venv/installed
	examples/install.sh $(BIN)/python celery
	$(BIN)/indoubt crash examples/celery/scenario.toml

matrix: .venv/installed
	$(BIN)/indoubt crash

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/installed
	$(BIN)/python benchmarks/soak.py

simulate: .venv/installed
	$(BIN)/python -m tests.simulation --seeds $(SEEDS) --processes 2

# Makes results/reference again. Run it on an idle machine.
reference: .venv/installed
	rm -rf results/reference-runs
	$(BIN)/indoubt run study --out results/reference-runs/study
	$(BIN)/indoubt crash --out results/reference-runs/crash
	$(BIN)/python benchmarks/reference.py results/reference results/reference-runs/study results/reference-runs/crash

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
