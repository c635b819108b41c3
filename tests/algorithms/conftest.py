"""Here "every policy" includes the minimal back end, which proves that algorithms need only three primitives."""

import pytest
from minimal_back_end import FineGrainedQueue, MinimalQueue

from pydpl.policies.calls.policy import Policy

MINIMAL = {"minimal": Policy(MinimalQueue()), "fine": Policy(FineGrainedQueue())}


@pytest.fixture(params=["seq", "unseq", "par", "par_unseq", *MINIMAL, "sycl", "cuda"])
def policy(request, named_policy):
    return MINIMAL.get(request.param) or named_policy(request.param)


@pytest.fixture(params=["par", *MINIMAL, "sycl", "cuda"])
def backend(request, named_policy):
    return MINIMAL.get(request.param) or named_policy(request.param)


@pytest.fixture(params=["par", "fine", "cuda"])
def implementation(request, named_policy):
    """One user of each version of the derived primitives, for tests that compile many kernels."""
    return MINIMAL.get(request.param) or named_policy(request.param)
