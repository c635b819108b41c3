"""NumPy's scalar rules, written in the Python that pydpl compiles, so that every back end gets the same ones."""

from . import (
    arrays,
    bfloats,
    complexes,
    decimals,
    floats,
    halves,
    integers,
    linear,
    magnitudes,
    sequences,
    times,
    unchecked,
)

__all__ = [
    "arrays",
    "bfloats",
    "complexes",
    "decimals",
    "floats",
    "halves",
    "integers",
    "linear",
    "magnitudes",
    "sequences",
    "times",
    "unchecked",
]

HALVES = {"float16": halves, "bfloat16": bfloats}
"""For each 16-bit float, the module with its `round_to_half`, `to_bits` and `from_bits`."""
