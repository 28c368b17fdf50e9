PYTHON ?= python3
VENV := .venv/bin
# The tested release of torch. Set TORCH=torch for the newest.
TORCH ?= torch==2.13.0
ASK := $(VENV)/aram ask --docs examples/documents

.PHONY: demo test lint

demo: .venv/demo-installed
	$(ASK) "Who built the kiln?"
	$(ASK) "What is the capital of France?" --explain

test: .venv/dev-installed
	$(VENV)/pytest

lint: .venv/dev-installed
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/mypy

.venv/torch-installed:
	$(PYTHON) -m venv .venv
	$(VENV)/pip install --quiet "$(TORCH)" uv
	touch $@

.venv/demo-installed: pyproject.toml .venv/torch-installed
	$(VENV)/uv pip install --quiet --python $(VENV)/python --editable ".[chroma]"
	touch $@

.venv/dev-installed: pyproject.toml .venv/torch-installed
	$(VENV)/uv pip install --quiet --python $(VENV)/python --editable ".[dev]"
	touch $@
