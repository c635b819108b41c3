# Each target installs what it needs into .venv. test-dpex, test-pythons and test-arm have environments of their own.
#   FILE=path         the demo's text
#   EXTRAS=sycl       further extras for the demo
#   CUDA=cuda12       the extra for NVIDIA GPUs; by default, the one that suits the driver
#   ARGS=...          further arguments for pytest
#   STRESS=10         how many times more cases `make stress` tries than `make test`
#   DPEX_TESTS=paths  what test-dpex runs; PYTHON_TESTS and ARM_TESTS do the same for test-pythons and test-arm
#   PYTHONS=versions  the versions that test-pythons tries
#   PYTHON=path       the interpreter that .venv is made from
#   DPEX_PYTHON=path  the Python 3.11 that .venv-dpex is made from

python_whose_version = $(shell for each in python3 python python3.15 python3.14 python3.13 python3.12 python3.11; do \
	$$each -c 'import sys; sys.exit(not sys.hexversion >> 16 $(1))' 2>/dev/null && echo $$each && break; done)
PYTHON ?= $(call python_whose_version,>= 0x030B)
DPEX_PYTHON ?= $(call python_whose_version,== 0x030B)
STRESS ?= 10
DPEX_TESTS ?= tests/backends/dpex tests/backends/cuda tests/docs/test_snippets.py tests/backends/host/test_vectors.py \
	$(patsubst %,tests/operands/test_%.py,accumulators bad_input layouts lazy_views) \
	$(patsubst %,tests/calls/test_%.py,nowait policy_objects recordings) \
	$(patsubst %,tests/algorithms/test_%.py,finding histograms moves selecting sorted_ranges) \
	$(patsubst %,tests/compiler/test_%.py,atomics captures generated printing) \
	tests/compiler/test_operations.py::test_operations_on_one_type -k 'not (unseq or [minimal or [fine)'
PYTHONS ?= 3.13 3.14 3.15
PYTHON_TESTS ?= tests/compiler tests/operands/test_rows.py -n logical --dist worksteal
ARM_TESTS ?= tests/backends/host/test_paused_threads.py \
	$(addprefix tests/backends/host/test_,vectors.py sharing.py quicksort.py::test_every_pattern_is_sorted) \
	$(addprefix tests/backends/host/test_vector_math.py::test_,each_function_keeps_to_its_bound powers_keep_to_their_bound) \
	$(addprefix tests/compiler/test_operations.py::test_,casts_to_integers \
		every_float16_survives_a_round_trip_and_rounds_as_numpy_does) \
	$(addprefix tests/interop/test_bfloat16.py::test_,every_value_is_computed_with_and_rounded \
		every_value_is_sorted_with_nans_last) \
	tests/algorithms/test_sorting.py::test_values_move_with_their_keys \
	tests/calls/test_recordings.py::test_a_run_returns_the_values_of_its_last_round \
	tests/stress/test_interrupts.py::test_a_scan_whose_other_threads_wait_for_a_block_that_never_ends \
	tests/test_random.py::test_a_function_draws_what_plain_python_does \
	$(addprefix tests/compiler/test_,atomics.py printing.py) tests/operands/test_rows.py -k 'not (unseq or [seq)'
BIN := .venv/bin
HAS_NVIDIA_DRIVER := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
CUDA ?= $(if $(shell nvidia-smi 2>/dev/null | grep 'CUDA Version: 12'),cuda12,cuda)

# A file for each extra marks it as installed, so that a second run starts at once and needs no network.
installed = $(addprefix .venv/installed-,core $(1))

# pip leaves packages uncompiled, and the tests start hundreds of interpreters, which must not each compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-dpex test-openmpi test-pythons test-arm stress bench lint clean install-for-checks install-pythons
.NOTPARALLEL:
.DELETE_ON_ERROR:

demo: $(call installed,$(if $(HAS_NVIDIA_DRIVER),$(CUDA)) $(EXTRAS))
	$(BIN)/python examples/demo.py $(if $(FILE),-- "$$FILE")

# NVRTC compiles the CUDA kernels even where no GPU can run them.
test: $(call installed,test test-data sycl $(CUDA) mpi)
	$(BIN)/python -m pytest -n logical --dist worksteal $(ARGS)

# There the tests' "sycl" policy compiles with numba-dpex. Every kernel is slow to build, hence only a cross-section.
# PYDPL_STRESS=2 runs all of its cases. This stack has CUDA 12, so the CUDA kernels are compiled with that too.
test-dpex: .venv-dpex/installed
	.venv-dpex/bin/python -m pytest -n logical --dist worksteal --sycl-compiler=dpex --without=mpi --one-in=3 $(DPEX_TESTS) $(ARGS)

# `make test` runs the ranks under MPICH. This needs Open MPI, such as Debian's openmpi-bin.
test-openmpi: export MPIEXEC ?= mpiexec.openmpi
test-openmpi: export MPI4PY_LIBMPI ?= libmpi.so.40
test-openmpi: $(call installed,test sycl mpi)
	$(BIN)/python -m pytest tests/distributed/test_teams_of_ranks.py $(ARGS)

# The compiler reads bytecode, which changes with each version of Python.
test-pythons: $(PYTHONS:%=test-python-%)

test-python-%: .venv-%/installed
	.venv-$*/bin/python -m pytest --without=sycl --without=mpi $(PYTHON_TESTS) $(ARGS)

# The host's kernels for 64-bit Arm, under QEMU. That is slow, and keeps this machine's order of memory accesses.
test-arm: .venv-arm/installed
	.venv-arm/bin/emulated -m pytest --timeout=0 --without=sycl --without=mpi $(ARM_TESTS) $(ARGS)

# The huge tests take up to 14 GiB each, so they run one at a time.
stress: export PYDPL_STRESS = $(STRESS)
stress: $(call installed,test test-data sycl $(CUDA) mpi)
	$(BIN)/python -m pytest --timeout=0 -n logical --dist worksteal --ignore=tests/stress/test_huge.py $(ARGS)
	$(BIN)/python -m pytest --timeout=0 tests/stress/test_huge.py $(ARGS)

bench: $(call installed,bench sycl mpi $(if $(HAS_NVIDIA_DRIVER),$(CUDA) bench-$(CUDA)))
	$(BIN)/python -m pytest bench $(ARGS)

lint: $(call installed,lint)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# What lint and test need, in one go, which is much faster than one extra at a time.
install-for-checks: | $(BIN)/pip
	$(BIN)/pip $(install) ".[lint,test,test-data,sycl,$(CUDA),mpi]"
	@touch $(call installed,lint test test-data sycl $(CUDA) mpi)

install-pythons: $(PYTHONS:%=.venv-%/installed)

clean:
	rm -rf .venv .venv-* build dist *.egg-info .benchmarks .hypothesis .mypy_cache .pytest_cache .ruff_cache

# Debian's Python may lack ensurepip; its own pip can then fill the environment.
environment = $(1) -m venv $(2) || { $(1) -m venv --without-pip $(2) && $(1) -m pip --python $(2) install pip; }
install := install --quiet --disable-pip-version-check --no-compile --editable

$(BIN)/pip:
	$(if $(PYTHON),,$(error pydpl needs Python 3.11 or later. Name one: make PYTHON=/path/to/python))
	$(call environment,$(PYTHON),.venv)

# The two CUDA extras replace each other's bindings.
.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip $(install) "$(if $(filter core,$*),.,.[$*])"
	@$(if $(filter cuda cuda12,$*),rm -f .venv/installed-cuda .venv/installed-cuda12)
	@touch $@

.venv-dpex/bin/pip:
	$(if $(DPEX_PYTHON),,$(error numba-dpex needs Python 3.11. Name one: make DPEX_PYTHON=/path/to/python3.11))
	$(call environment,$(DPEX_PYTHON),.venv-dpex)

.venv-dpex/installed: pyproject.toml | .venv-dpex/bin/pip
	.venv-dpex/bin/pip $(install) ".[dpex,cuda12,test]"
	@touch $@

# If that Python is not on the PATH, conda-forge's is fetched.
.PRECIOUS: .venv-3.%/installed
.venv-3.%/installed: pyproject.toml
	rm -rf $(@D)
	python3.$* -m venv $(@D) 2>/dev/null || { rm -rf $(@D) && \
		micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --channel conda-forge python=3.$* pip; } || \
		{ echo "Put python3.$*, with its venv module, or micromamba on the PATH." >&2; exit 1; }
	$(@D)/bin/python -m pip $(install) . pytest pytest-timeout pytest-xdist numba
	@touch $@

.venv-arm/installed: pyproject.toml tools/make_arm_python.sh | $(BIN)/pip
	rm -rf $(@D)
	tools/make_arm_python.sh $(BIN)/python $(@D) pytest pytest-timeout mpmath
	@touch $@
