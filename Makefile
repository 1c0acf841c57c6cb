PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.micropython/bin:$(PATH)

.PHONY: demo test

demo: .venv/installed .venv/compiled
	$(BIN)/spadsketch demo

test: .venv/installed-dev .venv/compiled .micropython/bin/micropython
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto --dist worksteal

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

# Numba's cache misses a change to a function that another file inlines.
.venv/compiled: $(shell find sdk protocol -name '*.py') | $(BIN)/python
	find sdk -name '*.nb[ic]' -delete
	touch $@

.micropython/bin/micropython: | .venv/installed-dev
	$(BIN)/python tools/install_micropython.py .micropython
