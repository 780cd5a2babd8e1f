PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CODE := src tests tools

.PHONY: benchmark libraries demo test lint format clean

# Exit status 1 means findings, which the examples have on purpose.
demo: $(VENV)/.installed
	$(BIN)/torchlint --format full examples || test $$? -eq 1

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 8 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only $(CODE)
	$(BIN)/ruff format $(CODE)

# ROWS picks some of the targets, as in `make benchmark ROWS="warm edit"`.
# CLONES is a folder with a clone of each repository in tools/benchmark/repositories.txt.
benchmark: $(VENV)/.installed
	$(BIN)/python -m tools.benchmark $(if $(CLONES),--clones "$(CLONES)") $(ROWS)

# OPTIONS goes to the tool, as in `make libraries OPTIONS="timm --fixes --alone"`.
libraries: $(VENV)/.installed
	$(BIN)/python -m tools.libraries $(OPTIONS)

clean:
	rm -rf .venv build dist src/*.egg-info .*_cache .hypothesis

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed
