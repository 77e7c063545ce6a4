PYTHON ?= python3
BIN := .venv/bin
EXTENSION := .venv/extension
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python

.PHONY: demo test lint

demo: .venv/group-demo $(EXTENSION)
	$(BIN)/python examples/demo.py

test: lint $(EXTENSION)
	cargo test --locked
	$(BIN)/pytest -q

lint: .venv/group-test
	cargo fmt --check
	cargo clippy --locked --all-targets --features python -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(BIN)/maturin:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "pip>=25.1" "maturin>=1.9.4,<2"

.venv/group-%: pyproject.toml | $(BIN)/maturin
	$(BIN)/pip install -q --group $*
	touch $@

$(EXTENSION): pyproject.toml Cargo.toml Cargo.lock $(shell find src -name '*.rs') | $(BIN)/maturin
	$(BIN)/maturin develop --release --locked
	touch $@
