# Needs only Python 3.11 or later. `make test PYTHON=python3.14 VENV=.venv-3.14` uses another one.
PYTHON ?= python3
VENV ?= .venv
# One more than the cores, since tests also wait. Each has a control plane of its own, so more than a few gain little.
JOBS ?= $(shell $(PYTHON) -c "import os; print(min(8, 1 + (len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count())))")

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: site check test test-newest lint soak e2e bench demo venv
.DELETE_ON_ERROR:

test: lint
	$(BIN)/pytest --numprocesses=$(JOBS) --dist=loadgroup $(PYTEST_FLAGS)

# Lint, types and the tests that need no server.
check: lint
	$(BIN)/pytest --quick --quiet --numprocesses=$(JOBS) --dist=loadgroup $(PYTEST_FLAGS)

# The runtime's core tests on the newest stable Python. Its TLS rules and its stack differ.
NEWEST ?= $$($(BIN)/python scripts/newest_python.py)
RUNTIME := cli client flags model pki reach runtime serve testing
test-newest: $(INSTALLED)
	newest=$(NEWEST) && $(MAKE) venv PYTHON="$$newest" VENV=.venv-newest
	.venv-newest/bin/pytest --numprocesses=$(JOBS) --dist=loadgroup $(PYTEST_FLAGS) $(RUNTIME:%=tests/%)

# Ten minutes, unless `ARGS="--seed 2 --seconds 40"` says otherwise.
soak: $(INSTALLED)
	$(BIN)/python -m soak $(ARGS)

# Real images on a kubelet. `make e2e ARGS=--help` lists the scenarios.
e2e: $(INSTALLED)
	$(BIN)/python -m e2e $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# The controller-runtime peer needs Go. `make bench ARGS=--help` lists the options.
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

# The manual as a searchable site, in build/site. A broken link fails it.
site: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --requirement docs/site/requirements.txt
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --conf-dir docs/site . build/site

demo: $(INSTALLED)
	$(BIN)/windvane demo

venv: $(INSTALLED)

$(INSTALLED): requirements-dev.txt pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit(0 if sys.version_info >= (3, 11) else 'windvane needs Python 3.11 or later: make PYTHON=python3.11')"
	test -x $(BIN)/pip || $(PYTHON) -m venv --clear $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
