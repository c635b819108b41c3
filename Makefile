# Each target installs what it needs into .venv.
#   FILE=path     the demo's text
#   EXTRAS=sycl   further extras for the demo
#   ARGS=...      further arguments for pytest
#   STRESS=20     how many times more cases `make stress` tries than `make test`
#   PYTHON=path   the interpreter that .venv is made from

PYTHON ?= $(shell for each in python3 python python3.14 python3.13 python3.12 python3.11; do \
	$$each -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$each && break; done)
STRESS ?= 20
BIN := .venv/bin
HAS_NVIDIA_DRIVER := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)

# A file for each extra marks it as installed, so that a second run starts at once and needs no network.
installed = $(addprefix .venv/installed-,core $(1))

.PHONY: demo test stress bench lint clean
.NOTPARALLEL:
.DELETE_ON_ERROR:

demo: $(call installed,$(if $(HAS_NVIDIA_DRIVER),cuda) $(EXTRAS))
	$(BIN)/python examples/demo.py $(if $(FILE),-- "$$FILE")

# NVRTC compiles the CUDA kernels even where no GPU can run them.
test: $(call installed,test test-data sycl cuda mpi)
	$(BIN)/python -m pytest -n logical $(ARGS)

stress: $(call installed,test test-data sycl cuda mpi)
	PYDPL_STRESS=$(STRESS) $(BIN)/python -m pytest -n logical --timeout=0 tests/stress tests/functions/test_generated.py $(ARGS)

bench: $(call installed,bench sycl mpi $(if $(HAS_NVIDIA_DRIVER),cuda bench-cuda))
	$(BIN)/python -m pytest bench $(ARGS)

lint: $(call installed,lint)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf .venv build dist *.egg-info .benchmarks .hypothesis .mypy_cache .pytest_cache .ruff_cache

# Debian's Python may lack ensurepip; its own pip can then fill the environment.
$(BIN)/pip:
	$(if $(PYTHON),,$(error pydpl needs Python 3.11 or later. Name one: make PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv || { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python .venv install pip; }

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable "$(if $(filter core,$*),.,.[$*])"
	@touch $@
