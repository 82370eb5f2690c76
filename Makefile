PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench tune

demo: .venv/core
	$(BIN)/tabular-regret compare RiverSwim-v0

test: .venv/test
	$(BIN)/python -m pytest -n auto --dist loadgroup

lint: .venv/lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/test
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/planners.py

tune: .venv/core
	$(BIN)/python benchmarks/tune.py

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e .
	touch $@

# The Stable-Baselines3 tests run only where that extra, and so PyTorch, has been installed.
.venv/test: .venv/core
	$(BIN)/pip install --quiet -e ".[test,dask,tune]"
	touch $@

.venv/lint: .venv/core
	$(BIN)/pip install --quiet -e ".[lint]"
	touch $@
