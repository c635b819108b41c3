"""Data and functions that the tests share, because each new function or dtype costs a compile."""

import numpy as np

import pydpl as dpl

SMALL = (0, 1, 2, 15, 16, 17, 33, 257, 1025, 4095, 4097, 8193, 16383, 16384, 16385, 40_001)
SIZES = (*SMALL, 65_537, 1_000_003)
"""Around the grains of a CPU and a GPU, and past 32 of the largest tiles."""
RECORD = np.dtype([("tag", "u1"), ("weight", "f8")])


def integers(n, distinct=1000, seed=0):
    return np.random.default_rng((n, distinct, seed)).integers(distinct, size=n)


def awkward(n, dtype):
    """Return elements with duplicates, and with whatever a type has that orders oddly."""
    dtype, chance = np.dtype(dtype), np.random.default_rng(n)
    if dtype.kind == "c":
        return awkward(2 * n, np.float32).view(np.complex64).astype(dtype)
    if dtype.kind in "iu":
        bounds = np.iinfo(dtype)
        x, odd = chance.integers(bounds.min, bounds.max, n, dtype.newbyteorder("=")), [bounds.min, bounds.max, 0, 1]
    elif dtype.kind == "f":
        x, odd = chance.normal(size=n), [np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 1.0]
    elif dtype.kind == "b":
        x, odd = chance.integers(2, size=n), [True]
    else:
        x, odd = chance.integers(-(10**9), 10**9, n), ["NaT", 0]
    x = x.astype(dtype)
    x[chance.integers(max(n, 1), size=n // 2)] = chance.choice(np.array(odd, dtype), n // 2)
    return x


def records(n):
    x = np.zeros(n, RECORD)
    x["tag"], x["weight"] = integers(n, 5), integers(n, 50) / 2
    return x


def on(policy, x):
    """Return a copy that lives where the policy runs."""
    return tuple(on(policy, each) for each in x) if isinstance(x, tuple) else dpl.asarray(np.array(x), policy)


def check(found, expected, note=""):
    """Require equal shapes, dtypes and bits, field by field."""
    if isinstance(expected, tuple):
        assert isinstance(found, tuple), note
        for pair in zip(found, expected, strict=True):
            check(*pair, note)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), note
    if found.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(found, expected, err_msg=str(note))
        assert found.dtype.names, f"{note}: equal values, but different zeros or NaNs"


def stable_order(keys, reverse=False):
    if not reverse:
        return np.argsort(keys, kind="stable")
    return len(keys) - 1 - np.argsort(keys[::-1], kind="stable")[::-1]


def is_odd(v):
    return v % 2 == 1


def tens(v):
    """As a key, it leaves the units to show which of several equal elements went where."""
    return v // 10


def same_tens(a, b):
    return a // 10 == b // 10


def fewer_tens(a, b):
    return a // 10 < b // 10


def compose(first, then):
    """Affine maps, applied in order. Integers wrap, so it is exactly associative, and it does not commute."""
    return first[0] * then[0], first[1] * then[0] + then[1]


def affine(left, right):
    """`compose` for maps of 32-bit integers, each packed as a factor and a term."""
    factor, term = (left >> 32) * (right >> 32), (left & 0xFFFFFFFF) * (right >> 32) + right
    return factor << 32 | term & 0xFFFFFFFF


def affine_maps(n):
    return np.random.default_rng(n).integers(-(2**63), 2**63 - 1, n) | 1 << 32


def affine_on_ints(left, right):
    return (affine(left, right) + 2**63) % 2**64 - 2**63
