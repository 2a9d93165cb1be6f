PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow lint bench bundle-windows

demo: $(READY)
	$(BIN)/corneafed demo

test: $(READY)
	$(PYTEST)

test-slow: $(READY)
	$(PYTEST) -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# FULL=1 runs every stock round. DATA names a folder that holds keratoconus/ and ulcer/.
bench: $(READY)
	$(BIN)/python -m benchmarks.compare $(if $(filter 1,$(FULL)),--full) $(if $(DATA),--data "$(DATA)")

bundle-windows:
	$(PYTHON) deploy/windows/build_bundle.py

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("corneafed needs Python 3.11 or later: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
