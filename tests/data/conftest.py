"""Other libraries as fixtures, so that a machine without one can still run the rest."""

import importlib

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
