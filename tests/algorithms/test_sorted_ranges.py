"""Merges, set operations and bisection."""

import bisect
import contextlib

import numpy as np
import pytest
from samples import SIZES, SMALL, awkward, check, fewer_tens, integers, on, stable_order, tens

import pydpl as dpl

SET_OPERATIONS = (dpl.set_union, dpl.set_intersection, dpl.set_difference, dpl.set_symmetric_difference)


def by_tens(x, reverse=False):
    return x[stable_order(x // 10, reverse)]


def sorted_pairs(sizes=SIZES):
    for n in sizes:
        yield by_tens(integers(n, 5 * n + 1)), by_tens(integers(n // 2 + 1, 5 * n + 1))
        if n < 100_000:
            yield by_tens(integers(n, 30)), by_tens(integers(n, 40))
            yield np.arange(3) + n, np.arange(n)
            yield np.arange(n), np.arange(0)


def is_matched(keys, others):
    """The k-th of several equal keys is matched if the others have that key at least k times."""
    rank = np.arange(len(keys)) - np.searchsorted(keys, keys)
    return rank < np.searchsorted(others, keys, "right") - np.searchsorted(others, keys)


def test_merges_are_stable(policy):
    for x, y in sorted_pairs():
        both = np.r_[x, y]
        expected = by_tens(both)
        check(dpl.merge(policy, x, y, key=tens), expected, len(x))
        dpl.inplace_merge(policy, both, len(x), key=tens)
        check(both, expected, len(x))


def test_set_operations_follow_the_rule_for_duplicates(backend):
    for x, y in sorted_pairs():
        in_y, in_x = is_matched(x // 10, y // 10), is_matched(y // 10, x // 10)
        parts = (np.r_[x, y[~in_x]], x[in_y], x[~in_y], np.r_[x[~in_y], y[~in_x]])
        for operation, part in zip(SET_OPERATIONS, parts, strict=True):
            out = on(backend, np.full(len(part) + 2, -1))
            check(operation(backend, x, y, key=tens, out=out), by_tens(part), (operation, len(x)))
            assert np.asarray(out)[-2:].tolist() == [-1, -1]
        assert dpl.includes(backend, x, y, key=tens) is bool(in_x.all())
        assert dpl.includes(backend, x, x[::3].copy(), key=tens)


def test_other_orders_and_types(implementation):
    x, y = by_tens(integers(20_000), True), by_tens(integers(9000), True)
    check(dpl.merge(implementation, x, y, comp=fewer_tens, reverse=True), by_tens(np.r_[x, y], True))
    x, y = np.sort(awkward(20_000, "f4"), kind="stable"), np.sort(awkward(9000, "f8"), kind="stable")
    check(dpl.merge(implementation, x, y), np.sort(np.r_[x, y], kind="stable"))
    check(dpl.set_intersection(implementation, y, y), y)
    check(dpl.merge(implementation.nowait, [], [1, 2]).result(), np.array([1, 2]))
    assert not dpl.includes(implementation, np.array([2**63], np.uint64), [2**63 - 1])


def test_bisection(policy):
    for n in SMALL:
        x, values = np.sort(integers(n, 3000)), np.arange(-1, 303).reshape(2, -1)
        listed = x.tolist()
        for search, oracle in ((dpl.lower_bound, bisect.bisect_left), (dpl.upper_bound, bisect.bisect_right)):
            expected = [[oracle(listed, value, key=tens) for value in row] for row in values.tolist()]
            check(search(policy, x, values, key=tens), np.array(expected), n)
        check(dpl.binary_search(policy, x, values, key=tens), np.isin(values, x // 10), n)


def test_bisection_with_nans_and_lone_values(implementation):
    x, values = np.sort(awkward(5000, "f4")), awkward(300, "f4")
    check(dpl.lower_bound(implementation, x, values), np.searchsorted(x, values))
    check(dpl.upper_bound(implementation, x, values), np.searchsorted(x, values, "right"))
    assert dpl.lower_bound(implementation, x, 0.5) == np.searchsorted(x, 0.5)
    assert dpl.lower_bound(implementation, ([1, 1, 2], [1, 2, 0]), (1, 2)) == 1


def test_an_output_may_overlap_the_inputs(backend):
    x, y = by_tens(integers(40_001)), by_tens(integers(30_000))
    for operation in (dpl.merge, dpl.set_union):
        memory, expected = on(backend, np.r_[x, y]), operation(backend, x, y, key=tens)
        check(operation(backend, memory[: len(x)], memory[len(x) :], key=tens, out=memory), expected)


@pytest.mark.parametrize("operation", [dpl.merge, *SET_OPERATIONS])
def test_unsorted_input_stays_within_bounds(backend, operation):
    for n in (*SMALL, 200_000):
        memory = on(backend, np.full(2 * n + 200, -1))
        with contextlib.suppress(ValueError):
            result = np.asarray(operation(backend, integers(n), integers(n, seed=1), key=tens, out=memory[100:-100]))
            assert ((result >= -1) & (result < 1000)).all()
        assert (np.delete(np.asarray(memory), np.s_[100:-100]) == -1).all(), n
