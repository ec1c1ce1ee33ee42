PYTHON ?= python3
STUDY ?= quick
BIN := .venv/bin

.PHONY: run test test-quick test-all setup lint docs

run: setup
	$(BIN)/brlbench run "$(STUDY)"

test: setup
	$(BIN)/pytest -n 2 --dist worksteal

# Reading studies, problems, solvers and resuming: nothing that starts a workflow or compiles many agents.
test-quick: setup
	$(BIN)/pytest -n 2 --dist worksteal $(patsubst %,tests/test_%.py,study formulas domains solvers resuming)

test-all: setup
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

setup: .venv/installed

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow

docs: setup
	$(BIN)/python docs/generate.py

.venv/installed: pyproject.toml envs/requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "the pinned packages need Python 3.11 to 3.14: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r envs/requirements.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
