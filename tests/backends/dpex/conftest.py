"""These tests need the stack of `make test-dpex`. There a missing numba-dpex fails them; elsewhere they skip."""

import importlib

import pytest


@pytest.fixture(autouse=True)
def dpex(request):
    """The module `numba_dpex`. With it, the fixtures' "sycl" policy compiles with numba-dpex."""
    if request.config.getoption("--sycl-compiler") != "dpex":
        pytest.skip("`make test-dpex` runs this")
    return importlib.import_module("numba_dpex")
