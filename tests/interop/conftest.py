"""Other libraries as fixtures, so that a machine without one can still run the rest."""

import importlib
import os

import pytest


@pytest.fixture
def pd():
    return importlib.import_module("pandas")


@pytest.fixture
def pa():
    return importlib.import_module("pyarrow")


@pytest.fixture
def dpnp(sycl):
    return importlib.import_module("dpnp")


@pytest.fixture
def cupy(cuda):
    return pytest.importorskip("cupy")


@pytest.fixture
def torch(cuda):
    return pytest.importorskip("torch")


@pytest.fixture
def jax(cuda):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")
