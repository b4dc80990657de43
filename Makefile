PYTHON ?= python3
VENV ?= .venv
DEST ?= gpu-check
WHEELS ?= .whl
GPU_PYTHON ?= 3.12
GPU_PLATFORMS ?= $(patsubst %,manylinux%_x86_64,_2_28 _2_27 _2_17 2014)
REPORTS ?= ../shared/data/ncu
FIXES ?= ../shared/data/fixes
TRACES ?= ../shared/data/traces
SUITES ?= tests/native tests/report tests/unit
BIN = $(VENV)/bin
NATIVE = setup.py pyproject.toml $(shell find csrc -type f)
CXX_FILES = $(shell find csrc tests benchmarks -name '*.h' -o -name '*.cpp' -o -name '*.cu')

# Tests start hundreds of processes, each of which would compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format benchmark gpu-wheels gpu-check

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py "$(REPORTS)"

test: $(VENV)/.dev $(VENV)/torch-packages
	$(BIN)/python tests/standin/run.py $(BIN)/pytest -q tests/contract tests/simulated
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal $(SUITES)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run -Werror $(CXX_FILES)

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only -q
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_FILES)

benchmark: $(VENV)/.dev
	$(BIN)/python benchmarks/overhead.py
	$(BIN)/python benchmarks/analysis.py $(REPORTS)
	$(BIN)/python benchmarks/passes.py $(REPORTS)
	$(BIN)/python benchmarks/fixes.py $(FIXES)
	$(BIN)/python benchmarks/lines.py $(FIXES)/..
	$(BIN)/python benchmarks/accesses.py $(FIXES)/..
	$(BIN)/python benchmarks/stats.py --traces $(TRACES) $(if $(HTA),--hta $(HTA))
	$(BIN)/python benchmarks/large_profiles.py $(if $(RELEASED),--released $(RELEASED))
	$(BIN)/python tests/standin/run.py $(BIN)/python benchmarks/streaming.py
	$(BIN)/python tests/standin/run.py $(BIN)/python benchmarks/stacks.py $(if $(RELEASED),--released $(RELEASED))
	$(BIN)/python benchmarks/verdicts.py $(TRACES)
	$(BIN)/python benchmarks/gate.py
	$(BIN)/python benchmarks/tuning.py $(TRACES)
	$(BIN)/python benchmarks/inspection.py
	$(BIN)/python benchmarks/cpu.py
	$(BIN)/python benchmarks/report.py

# What gpu-check needs and a GPU machine may lack. Two versions of a package would not install.
gpu-wheels:
	rm -f "$$WHEELS"/duckdb-*.whl "$$WHEELS"/msgspec-*.whl "$$WHEELS"/pyelftools-*.whl
	$(PYTHON) -m pip download -q --no-deps --only-binary=:all: --dest "$$WHEELS" \
	  --implementation cp --python-version $(GPU_PYTHON) $(GPU_PLATFORMS:%=--platform %) \
	  duckdb msgspec pyelftools

# Uses $(PYTHON) as it is, and no network.
gpu-check:
	$(PYTHON) tests/gpu_check.py "$$DEST" --only "$$ONLY" --wheels "$$WHEELS"
export DEST ONLY WHEELS

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# PyTorch pins its own CUDA and Triton, so the tests of its operators import it from here.
$(VENV)/torch-packages: | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile --target $@ torch==2.13.0

# The stem names an extra.
$(VENV)/.%: $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e '.[$*]'
	@touch $@
