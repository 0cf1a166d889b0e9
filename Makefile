# Needs Python 3.11 or later and Rust 1.89 or later. Everything else is installed into .venv.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
export VIRTUAL_ENV := $(abspath $(VENV))
# cargo would try to join make's pool of jobs, and warn that it cannot.
unexport MAKEFLAGS MFLAGS
# Tests start many processes. Without a cache of bytecode, each would take twice as long to start.
unexport PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX := $(abspath $(VENV))/pycache

ENGINE := Cargo.toml Cargo.lock $(shell find src -name '*.rs')

.PHONY: audit test lint format package bench bench-stages bench-scaling bench-peers calibration
.PHONY: test-engine docs calibration-tables bench-evidently judge stability
.PHONY: calibration-changes bench-alibi

audit: $(VENV)/.product ## Audit LIME's explanations of a forest on real data
	$(BIN)/fast-mmd audit

# Building the extension mostly keeps one core busy, so the engine's own tests run meanwhile.
test: ## Run all tests
	$(MAKE) --jobs 2 --no-print-directory test-engine $(VENV)/.tools
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile $(ARGS)

test-engine:
	cargo test --locked

lint: $(VENV)/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml fast_mmd._core
	cargo fmt --check
	cargo clippy --all-targets --features bench -- -D warnings
	cargo clippy --features python -- -D warnings

format: $(VENV)/.tools
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	cargo fmt

# The site has the repository's layout, so that the pages' links work in both.
docs: $(VENV)/.docs ## Build the manual into build/site
	rm -rf build/manual
	mkdir -p build/manual
	cp -R README.md CONTRIBUTING.md CITATION.cff LICENSE docs examples build/manual
	$(BIN)/mkdocs build --strict

package: $(VENV)/.product ## Build the wheel and the sdist into dist/
	rm -rf dist
	$(BIN)/maturin build --release --locked --out dist
	$(BIN)/maturin sdist --out dist

bench: $(VENV)/.tools ## Ratios beside the NumPy baseline and beside lime
	$(BIN)/pytest benches --benchmark-quiet $(ARGS)

bench-stages:
	cargo bench --features bench

bench-scaling: $(VENV)/.product
	$(BIN)/python benches/scaling.py docs/images/scaling.png

bench-peers: $(VENV)/.product
	$(BIN)/python benches/peers/run.py $(ARGS)

calibration: $(VENV)/.product
	$(BIN)/python benches/calibration.py docs/images/power.png
	$(BIN)/python benches/group_calibration.py
	$(BIN)/python benches/omnibus_checks.py

calibration-tables: $(VENV)/.product
	$(BIN)/python benches/table_calibration.py $(ARGS)

calibration-changes: $(VENV)/.product
	$(BIN)/python benches/change_calibration.py $(ARGS)

bench-alibi: $(VENV)/.product
	PYTHONPATH=benches $(BIN)/python benches/peers/online_drift.py $(ARGS)

bench-evidently: $(VENV)/.product
	PYTHONPATH=benches $(BIN)/python benches/peers/drift_report.py $(ARGS)

stability: $(VENV)/.product ## Set the estimate of lime's stability beside real reruns
	$(BIN)/python benches/stability.py $(ARGS)

judge: $(VENV)/.product ## Run explanations of known quality past the verdict
	$(BIN)/python benches/judge.py $(ARGS)
	$(BIN)/python benches/judge_media.py $(MEDIA_ARGS)

$(BIN)/maturin:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv maturin

$(VENV)/.product: pyproject.toml $(ENGINE) | $(BIN)/maturin
	$(BIN)/maturin develop --release --locked --uv
	touch $@

$(VENV)/.docs: pyproject.toml | $(BIN)/maturin
	$(BIN)/uv pip install --quiet --group docs
	touch $@

$(VENV)/.tools: $(VENV)/.product
	$(BIN)/uv pip install --quiet -r pyproject.toml --all-extras --group test --group lint
	touch $@
