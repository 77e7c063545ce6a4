PYTHON ?= python3
BIN := .venv/bin
EXTENSION := .venv/extension
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python

.PHONY: bench demo test test-rust test-python docs dist check-dist

demo: .venv/group-demo $(EXTENSION)
	$(BIN)/python examples/demo.py

# Each half has long stretches on one core, so they run side by side.
test: $(BIN)/maturin
	$(MAKE) -j2 --output-sync test-rust test-python

test-rust: $(BIN)/maturin
	cargo fmt --check
	cargo clippy --locked --all-targets --features python -- -D warnings
	cargo test --locked --lib

# The extension is built after the group is installed, since both run pip.
test-python: docs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(MAKE) $(EXTENSION)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

docs: .venv/group-test
	$(BIN)/mkdocs build --strict

bench: .venv/group-bench .venv/group-test .venv-peer $(EXTENSION)
	for name in partition specialists sweep fit coverage features certify likelihood selection workspace rebin \
		dask_table; do \
		$(BIN)/python benches/$$name.py || exit; \
	done

# The peer is the unrelated package of the same name on PyPI, so it gets its own environment.
.venv-peer:
	python3.12 -m venv $@
	$@/bin/pip install -q scorequant==0.4.0

# zig links against an old glibc, so the wheel is portable without a container.
dist: .venv/group-dist
	rm -rf dist
	PATH="$(CURDIR)/$(BIN):$$PATH" maturin build --release --locked --zig \
		--compatibility manylinux2014 --target-dir target/dist --out dist
	$(BIN)/maturin sdist --out dist
	$(BIN)/abi3audit --strict --summary dist/*.whl

check-dist: dist
	PYTHON=$(PYTHON) .ci/check-dist

$(BIN)/maturin:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "pip>=25.1" "maturin>=1.9.4,<2"

.venv/group-%: pyproject.toml | $(BIN)/maturin
	$(BIN)/pip install -q --group $*
	touch $@

$(EXTENSION): pyproject.toml Cargo.toml Cargo.lock $(shell find src -name '*.rs') | $(BIN)/maturin
	$(BIN)/maturin develop --release --locked
	touch $@
