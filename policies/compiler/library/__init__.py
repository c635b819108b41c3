"""NumPy's scalar rules, written in the Python that pydpl compiles, so that every back end gets the same ones."""

from . import complexes, floats, halves, integers, sequences, times

__all__ = ["complexes", "floats", "halves", "integers", "sequences", "times"]
