# Every target sets up what it needs under .venv/ and .tools/. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(CURDIR)/.tools/bin:$(PATH)
# Without cached bytecode, every start of benchseal compiles it again.
unexport PYTHONDONTWRITEBYTECODE
INSTALL = "$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable
# Many tests wait for a server or a sleep, so even two cores keep three workers busy.
# Reordering would leave the files with few, long tests for last.
PYTEST = "$(BIN)/python" -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-all test-wine lint docs stress tools bench clean

install: .venv/.run

demo: .venv/.run
	"$(BIN)/benchseal" run examples/sqlite/campaign.toml

test: .venv/.test
	$(PYTEST) $(if $(ALL),,-m "not slow") $(ARGS)

test-all: tools
	$(MAKE) test ALL=1

test-wine: .venv/.run
	bash scripts/wine-test.sh

lint: .venv/.test
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

docs: .venv/.run
	"$(BIN)/python" -m scripts.reference

stress: .venv/.test
	BENCHSEAL_KILL_POINTS=200 $(PYTEST) --dist load tests/cli/test_faults.py tests/cli/test_kills.py
	$(PYTEST) --hypothesis-profile long --timeout 0 -m hypothesis

tools: .venv/.test
	$(INSTALL) ".[models]"
	"$(BIN)/python" -m pip install --quiet --no-compile torch==2.13.0
	bash scripts/install-tools.sh
	"$(BIN)/python" examples/llama/get_model.py .tools/smollm2.gguf

bench: .venv/.test
	$(INSTALL) ".[bench]"
	"$(BIN)/python" benchmarks/run.py $(ONLY)

clean:
	rm -rf .venv .tools build dist

.venv/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "benchseal needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | .venv/bin/python
	@echo "Installing benchseal into .venv; the first time takes a minute or two."
	@$(INSTALL) .
	@touch $@

.venv/.test: pyproject.toml constraints.txt | .venv/bin/python
	$(INSTALL) ".[test,lint]"
	@touch $@ .venv/.run
