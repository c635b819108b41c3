"""NumPy's scalar rules, written in the Python that pydpl compiles, so that every back end gets the same ones."""

from . import complexes, decimals, floats, halves, integers, magnitudes, sequences, times, unchecked

__all__ = ["complexes", "decimals", "floats", "halves", "integers", "magnitudes", "sequences", "times", "unchecked"]
