# Needs only make and Python 3.11 or newer. To choose the interpreter: make test PYTHON=python3.13
PYTHON ?= python3

VENV := .venv
BIN := $(VENV)/bin
# Written last, so that an install which was cut short is done again.
INSTALLED := $(VENV)/installed
DEMO_STORE := demo.db
# Nothing is compiled ahead, so each module must be kept once it has been. Many container images forbid that.
unexport PYTHONDONTWRITEBYTECODE

PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

.PHONY: help demo test lint bench conformance docs venv

help:
	@echo "make demo   open the app on simulated cases, kept in $(DEMO_STORE)"
	@echo "make test   run the tests"
	@echo "make lint   check style, types and the direction of imports"
	@echo "make bench  measure, and fail if a figure got clearly worse; see docs/benchmarks.md"
	@echo "make conformance  run real SDKs, tracers and eval tools against a mock, and import what they wrote"
	@echo "make docs   rewrite the command reference and the README's pictures"
	@echo "make venv   only build $(VENV); the others do that when they need to"

demo: venv
	$(BIN)/evaldocket demo --store $(DEMO_STORE)

test: venv
	$(BIN)/pytest -n 2 --dist worksteal

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: venv
	$(BIN)/python -m tests.benchmarks $(ONLY)

# The libraries have an environment of their own, since they are large and pin much. promptfoo needs npm and Node 22.22
# or newer on the path. KEEP=1 renews the fixtures.
CONFORMANCE := .conformance
RECORDED := $(if $(KEEP),tests/conformance/recorded,$(CONFORMANCE)/recorded)
TRACERS := openinference openllmetry mlflow langfuse langsmith

conformance: venv $(CONFORMANCE)/installed
	mkdir -p $(RECORDED)
	$(CONFORMANCE)/bin/python -m tests.conformance.tracers log sdk $(RECORDED)
	for tracer in $(TRACERS); do for library in sdk langchain; do \
		$(CONFORMANCE)/bin/python -m tests.conformance.tracers $$tracer $$library $(RECORDED) || exit; done; done
	PROMPTFOO_HOME=$(CONFORMANCE)/promptfoo $(CONFORMANCE)/bin/python -m tests.conformance.eval_tools $(RECORDED)
	RECORDED=$(RECORDED) $(BIN)/pytest tests/conformance

$(CONFORMANCE)/installed: tests/conformance/requirements.txt
	"$(PYTHON)" -m venv --clear $(CONFORMANCE)
	$(CONFORMANCE)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	npm install --silent --prefix $(CONFORMANCE)/promptfoo promptfoo@0.126.0
	@touch $@

docs: venv
	$(BIN)/python docs/reference.py
	$(BIN)/python docs/screenshot.py
	$(BIN)/python -m docs.recording

venv: $(INSTALLED)

# Built from nothing each time, so that a dependency which was dropped does not linger and hide a missing one.
$(INSTALLED): pyproject.toml constraints.txt
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		found=$$("$(PYTHON)" --version 2>/dev/null) || found="not found"; \
		echo "evaldocket needs Python 3.11 or newer, and $(PYTHON) is $${found:-older}." >&2; \
		echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; \
		exit 1; }
	@echo "Building $(VENV), which takes up to a minute."
	"$(PYTHON)" -m venv --clear $(VENV)
	@# uv is several times quicker, but does not read pip's settings. So pip installs where they name an index, or uv fails.
	@{ ! $(BIN)/python -m pip config list | grep -qE '\.(index-url|no-index|proxy)=' \
		&& $(PIP) uv && $(UV) --editable '.[dev]'; } || $(PIP) --editable '.[dev]'
	@touch $@

# Asking for another interpreter than the one in use rebuilds the environment too.
ifeq ($(origin PYTHON),command line)
version_of = $(shell "$(1)" --version 2>/dev/null)
ifneq ($(call version_of,$(PYTHON)),$(call version_of,$(BIN)/python))
.PHONY: $(INSTALLED)
endif
endif
