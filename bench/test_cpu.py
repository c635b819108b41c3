"""The host against oneDPL and NumPy: the headline rows, and then the inputs on which a tuned kernel might stumble."""

import numpy as np
import pytest

import pydpl as dpl
from pydpl.policies.support.settings import thread_count

from .clocks import Wall
from .inputs import ADDITIONS, CPU_SIZE, DTYPES, small_numbers
from .peers.onedpl import OnFreshCopy

POLICY = dpl.par_unseq
SORT_ROUNDS = 3
CLIFF_SIZE = 2**24 + 12_345


def any_int32(size):
    return np.random.default_rng(size).integers(-(2**31), 2**31, size, np.int32)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", ADDITIONS)
def test_cpu_scan(compare, onedpl, op, dtype):
    x = small_numbers(np, CPU_SIZE, dtype)
    out, expected, copied = (np.zeros_like(x) for _ in range(3))

    ours = Wall(lambda: dpl.inclusive_scan(POLICY, x, *ADDITIONS[op], out=out))
    peers = {"oneDPL": onedpl.clock(f"scan_{op}", x, expected), "copy": onedpl.clock("copy", x, copied)}
    compare(ours, peers, floor=2 if dtype == "float32" else 1.8 if op == "lambda" else None)

    assert np.array_equal(out, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_cpu_transform(compare, onedpl, dtype):
    x = small_numbers(np, CPU_SIZE, dtype)
    out, expected = np.zeros_like(x), np.zeros_like(x)

    ours = Wall(lambda: dpl.transform(POLICY, x, lambda v: v * 3 + 1, out=out))
    compare(ours, {"oneDPL": onedpl.clock("transform", x, expected)}, floor=1.2)

    assert np.array_equal(out, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_cpu_reduce(compare, onedpl, dtype):
    x, expected = small_numbers(np, CPU_SIZE, dtype), np.zeros(1, dtype)

    ours = Wall(lambda: dpl.reduce(POLICY, x, dtype=dtype))
    compare(ours, {"oneDPL": onedpl.clock("reduce_builtin", x, expected)}, floor=1)

    assert ours.result == expected[0]


def test_cpu_copy_if(compare, onedpl):
    x = any_int32(CPU_SIZE)
    out, expected = np.zeros_like(x), np.zeros_like(x)

    ours, theirs = Wall(lambda: dpl.copy_if(POLICY, x, lambda v: v > 0, out=out)), onedpl.clock("copy_if", x, expected)
    compare(ours, {"oneDPL": theirs}, floor=4)

    assert np.array_equal(ours.result, expected[: theirs.result])


def compare_sorts(compare, policy, x, floor):
    """Both sort in place, so NumPy is spared the copy that `np.sort` makes."""
    data, expected = np.empty_like(x), np.empty_like(x)

    ours = OnFreshCopy(lambda: dpl.sort(policy, data), x, data)
    compare(ours, {"np.sort": OnFreshCopy(expected.sort, x, expected)}, floor=floor, rounds=SORT_ROUNDS)

    assert np.array_equal(data, expected)


@pytest.mark.parametrize("threads", sorted({min(count, thread_count()) for count in (2, 4, 8, thread_count())}))
def test_cpu_sort(compare, threads):
    compare_sorts(compare, POLICY.with_threads(threads), any_int32(CPU_SIZE), 1.6 if threads > 1 else None)


def test_cpu_stable_sort(compare, onedpl):
    x = any_int32(CPU_SIZE)
    data, expected = np.empty_like(x), np.empty_like(x)

    ours = OnFreshCopy(lambda: dpl.stable_sort(POLICY, data), x, data)
    compare(ours, {"oneDPL": onedpl.clock("stable_sort", x, expected)}, floor=6, rounds=SORT_ROUNDS)

    assert np.array_equal(data, expected)


KEYS = {
    "sorted": np.sort,
    "reversed": lambda x: np.sort(x)[::-1].copy(),
    "equal": np.zeros_like,
    "few": lambda x: x % 5,
    "uint8": lambda x: x.astype(np.uint8),
    "int64": lambda x: x.astype(np.int64) << 20,
    "with_nans": lambda x: np.where(x % 100, x, np.nan).astype(np.float32),
}


@pytest.mark.parametrize("keys", KEYS)
def test_cpu_sort_of(compare, keys):
    x = KEYS[keys](any_int32(CLIFF_SIZE))

    ours, theirs = Wall(lambda: dpl.sorted(POLICY, x)), Wall(lambda: np.sort(x))
    compare(ours, {"np.sort": theirs}, floor=1, rounds=SORT_ROUNDS)

    assert np.array_equal(ours.result, theirs.result, equal_nan=True)


@pytest.mark.parametrize("case", ["misaligned", "new_result", "crowded", "uint8", "float64"])
def test_cpu_scan_of(compare, case):
    """`crowded` has four threads for each core."""
    dtype = case if case in ("uint8", "float64") else "int32"
    x = small_numbers(np, CLIFF_SIZE, dtype)[case == "misaligned" :]
    out, expected = (None if case == "new_result" else np.zeros(CLIFF_SIZE + 3, dtype)[-x.size :] for _ in range(2))
    policy = POLICY.with_threads(4 * thread_count()) if case == "crowded" else POLICY

    ours = Wall(lambda: dpl.inclusive_scan(policy, x, dtype=dtype, out=out))
    theirs = Wall(lambda: np.cumsum(x, dtype=dtype, out=expected))
    compare(ours, {"np.cumsum": theirs}, floor=1)

    assert np.array_equal(ours.result, theirs.result)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cpu_argsort_of_rows(compare, dtype):
    x = np.random.default_rng(0).random((4096, 1024), dtype)

    ours = Wall(lambda: dpl.argsort(POLICY, x, axis=1))
    compare(ours, {"np.argsort": Wall(lambda: np.argsort(x, axis=1))}, floor=1, rounds=SORT_ROUNDS)

    assert np.array_equal(ours.result, np.argsort(x, axis=1, kind="stable"))


def test_cpu_reduce_of_two_rows(compare):
    x = small_numbers(np, 2**23, "float32").reshape(2, -1)

    ours, theirs = Wall(lambda: dpl.reduce(POLICY, x, axis=0)), Wall(lambda: x.sum(axis=0))
    compare(ours, {"NumPy": theirs}, floor=1)

    assert np.array_equal(ours.result, theirs.result)
