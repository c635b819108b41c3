"""Set-up shared by the tests and the doctests."""

import os
import tempfile

import numpy as np
import pytest

import pydpl as dpl

# Importing it would start MPI in the process that has to launch mpiexec.
collect_ignore = ["pydpl/distributed/mpi.py"]

# It has no doctests, and PyTorch is an extra.
collect_ignore += ["pydpl/pytorch"]

# They have no doctests, and modules of one name cannot all be collected.
collect_ignore_glob = ["*/conftest.py"]


def pytest_addoption(parser):
    parser.addoption(
        "--without",
        action="append",
        default=[],
        choices=["mpi", "sycl"],
        help="skip the tests that need this, on a machine that lacks it; otherwise they fail",
    )
    parser.addoption("--sycl-compiler", choices=["dpex"], help="the `compiler` of the SYCL policy under test")


def pytest_configure(config):
    # A foreign pointer works by accident on a CPU device, so values alone would not show a missing transfer.
    os.environ["PYDPL_DEBUG"] = "1"
    if "PYDPL_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="pydpl-test-cache-")
        config.add_cleanup(cache.cleanup)
        os.environ["PYDPL_CACHE_DIR"] = cache.name


@pytest.fixture(autouse=True)
def _names_for_doctests(doctest_namespace):
    doctest_namespace.update(dpl=dpl, np=np)
