"""Atomic updates under contention, against NumPy's unbuffered `ufunc.at`."""

import numpy as np
import pytest

import pydpl as dpl
from pydpl import atomic

DTYPES = [
    "bool",
    "int8",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
    ">i4",
    "m8[s]",
]


@pytest.mark.parametrize("dtype", DTYPES)
def test_add_min_and_max_lose_no_update(backend, dtype):
    rng = np.random.default_rng(0)
    # Sums stay small enough to be exact in any order.
    size = 1500 if dtype == "float16" else 100_000
    bins, values = rng.integers(7, size=size), rng.integers(-4, 5, size).astype(dtype)
    if values.dtype.kind in "fm":
        values[np.flatnonzero(bins == 3)[5]] = "NaT" if values.dtype.kind == "m" else np.nan
    table = np.ones((3, 9), dtype)
    expected = table.copy()
    with np.errstate(invalid="ignore"):
        for row, ufunc in zip(expected, (np.add, np.minimum, np.maximum), strict=True):
            ufunc.at(row, bins + 1, values)

    def visit(where, value):
        atomic.add(table, (0, where + 1), value)
        atomic.min(table[1], where + 1, value)
        atomic.max(table, (-1, where - 8), value)

    dpl.for_each(backend, (bins, values), visit)

    np.testing.assert_array_equal(table, expected)


@pytest.mark.parametrize("dtype", ["int16", "int32", "uint64", "float32", "float64"])
def test_fetching_operations_return_each_old_value_once(backend, dtype):
    size = 30_000
    cells = np.array([0, 0, 0, size, 0], dtype)

    def visit(v):
        seen = cells[2]
        while (held := atomic.compare_exchange(cells, 2, seen, seen + 1)) != seen:
            seen = held
        lowest, highest = atomic.fetch_min(cells, 3, v), atomic.fetch_max(cells, 4, v)
        return atomic.fetch_add(cells, 0, 1), atomic.exchange(cells, 1, v), seen, lowest, highest

    values = np.arange(1, size + 1).astype(dtype)
    tickets, displaced, swapped, lowest, highest = dpl.transform(backend, values, visit)

    assert tickets.dtype == displaced.dtype == dtype
    assert sorted(tickets) == sorted(swapped) == list(range(size))
    assert sorted([*displaced, cells[1]]) == list(range(size + 1))
    assert cells[[0, 2, 3, 4]].tolist() == [size, size, 1, size]
    assert (lowest.max(), highest.min()) == (size, 0)


def test_one_element_claims_each_flag(backend):
    taken = np.zeros(11, bool)
    won = dpl.transform(backend, np.arange(5000) % 10, lambda v: not atomic.compare_exchange(taken, v, False, True))
    assert sorted(np.flatnonzero(won) % 10) == list(range(10))
    assert taken.tolist() == [True] * 10 + [False]


def test_complex_numbers_and_record_fields_add(backend):
    total, records = np.zeros(1, np.complex64), np.zeros(2, np.dtype([("n", "u1"), ("w", "f8")], align=True))

    def visit(v):
        atomic.add(total, 0, v * (1 + 2j))
        atomic.add(records["w"], v % 2, v)

    dpl.for_each(backend, range(100), visit)
    assert total[0] == 4950 + 9900j
    assert records.tolist() == [(0, 2450), (0, 2500)]


def test_an_index_out_of_range_raises_and_spares_the_neighbours(backend):
    memory = np.zeros(6, np.int32)
    counts = memory[:3]
    with pytest.raises(IndexError):
        dpl.for_each(backend, range(6), lambda v: atomic.add(counts, v, 1))
    assert not memory[3:].any()


def test_misuse_is_refused():
    counts, misaligned = np.zeros(3, np.int32), np.zeros(13, np.uint8)[1:].view(np.int32)
    frozen = np.broadcast_to(counts, 3)
    with pytest.raises(dpl.CompileError, match="same_kind"):
        dpl.for_each(dpl.par, [0], lambda v: atomic.add(counts, v, 0.5))
    with pytest.raises(ValueError, match="aligned"):
        dpl.for_each(dpl.par, [0], lambda v: atomic.add(misaligned, v, 1))
    with pytest.raises(dpl.CompileError, match="captured array"):
        dpl.for_each(dpl.par, [0], lambda v: atomic.add(v, 0, 1))
    with pytest.raises((TypeError, ValueError), match="read-only"):
        dpl.for_each(dpl.par, [0], lambda v: atomic.add(frozen, v, 1))
    with pytest.raises(TypeError, match="inside a function"):
        atomic.add(counts, 0, 1)
