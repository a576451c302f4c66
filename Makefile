PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint docs installs benchmark

demo: $(INSTALLED)
	$(BIN)/meta-pomdp demo

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

installs:
	PYTHON=$(PYTHON) tests/installs/run

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ONLY)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
