"""How hard the randomised tests try."""

import os

import pytest

STRESS = int(os.environ.get("PYDPL_STRESS", "1"))
"""Multiplies the number of random cases. Above 1 it also turns on the tests that need minutes or many gigabytes."""
FIRST_SEED = int(os.environ.get("PYDPL_STRESS_SEED", "0"))

only_under_stress = pytest.mark.skipif(STRESS == 1, reason="set PYDPL_STRESS to 2 or more")


def seeds(how_many):
    return range(FIRST_SEED, FIRST_SEED + how_many * STRESS)
