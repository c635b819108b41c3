"""Runs expressions in a kernel and in Python on NumPy scalars, and compares values and types."""

import cmath
import contextlib
import itertools
import math
import operator
import warnings

import numpy as np

import pydpl as dpl

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
REALS = ["bool", *INTEGERS, "float32", "float64"]
NAMES = {"np": np, "math": math, "cmath": cmath, "operator": operator}
_EXPRESSIONS_PER_KERNEL = 100

IS_NUMPY_1 = np.__version__.startswith("1.")


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        near_zero = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 100, -1, -2, -7]
        ends = [info.min, info.min + 1, info.max // 2 + 1, info.max - 1, info.max]
        return np.array(sorted({v for v in near_zero + ends if v >= info.min}), dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        extremes = [np.nan, np.inf, -np.inf, info.max, info.min, info.tiny, info.smallest_subnormal]
        return np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 0.1, 3, 1.5, -7, 100.75, *extremes], dtype)
    if dtype.kind == "c":
        return np.array([0, 1, -1, 1j, 2 - 3j, -0.5 + 0.25j, -4 - 1j, 3, complex(np.nan, 1), complex(1, np.inf)], dtype)
    return np.array([np.iinfo(np.int64).min, 0, 1, -1, 7, -61, 1000, 86_401]).view(dtype)


def every_pair(left, right):
    return tuple(np.array(column) for column in zip(*itertools.product(left, right), strict=True))


def define(source, names=None):
    """Return the `f` that `source` defines. It has no file, as if typed at a prompt."""
    namespace = {**NAMES, **(names or {})}
    exec(source, namespace)
    return namespace["f"]


@contextlib.contextmanager
def numpy_2_promotion():
    """NumPy 1.26, which numba-dpex needs, has NumPy 2's rules behind a switch."""
    with contextlib.ExitStack() as stack:
        if IS_NUMPY_1:
            stack.callback(np._set_promotion_state, np._get_promotion_state())
            np._set_promotion_state("weak")
        yield


def in_python(function, columns):
    with numpy_2_promotion(), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [function(*row) for row in zip(*columns, strict=True)]


def function_of(expression, names=None):
    return define(f"f = lambda a, b: {expression}", names)


def mismatches(actual, expected, ulps=0):
    """Return the positions that differ. With no `ulps` allowed, the sign of zero counts."""
    if expected.dtype.kind in "mM":
        return np.flatnonzero(actual.view(np.int64) != expected.view(np.int64))
    if expected.dtype.kind not in "fc":
        return np.flatnonzero(actual != expected)
    with np.errstate(all="ignore"):
        if ulps:
            info = np.finfo(expected.dtype)
            same = (actual == expected) | (abs(actual - expected) <= ulps * (info.eps * abs(expected) + info.tiny))
            same &= np.isfinite(actual) == np.isfinite(expected)
        else:
            same = (actual == expected) & (np.signbit(actual.real) == np.signbit(expected.real))
    return np.flatnonzero(~(same | (np.isnan(actual) & np.isnan(expected))))


def compare(policy, expressions, columns, *, names=None, ulps=0):
    """Assert that expressions of `a` and `b` give what Python gives. Many share a kernel, to save compiles."""
    problems = []
    for start in range(0, len(expressions), _EXPRESSIONS_PER_KERNEL):
        batch = expressions[start : start + _EXPRESSIONS_PER_KERNEL]
        function = function_of(f"({', '.join(batch)},)", names)
        wanted = zip(*in_python(function, columns), strict=True)
        for expression, actual, values in zip(batch, dpl.transform(policy, columns, function), wanted, strict=True):
            expected = np.array(values)
            if actual.dtype != expected.dtype:
                problems.append(f"{expression}: {actual.dtype}, not {expected.dtype}")
            elif len(wrong := mismatches(actual, expected, ulps)):
                a, b = (column[wrong[0]] for column in columns)
                problems.append(f"{expression} at a={a!r}, b={b!r}: {actual[wrong[0]]}, not {expected[wrong[0]]}")
    assert not problems, "\n".join(problems)


def split_by_validity(expressions, columns, names=None):
    """Return the expressions that Python can evaluate on every row, and those whose types it refuses."""
    valid, refused = [], []
    for expression in expressions:
        try:
            in_python(function_of(expression, names), columns)
            valid.append(expression)
        except TypeError:
            refused.append(expression)
        except (OverflowError, ValueError):
            pass
    return valid, refused
