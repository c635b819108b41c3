"""The select and partition families."""

import numpy as np
import pytest
from samples import SIZES, SMALL, awkward, check, integers, is_odd, on, records, same_tens

import pydpl as dpl


def heads(keys):
    return np.r_[True, keys[1:] != keys[:-1]][: len(keys)]


def test_copy_if_keeps_the_order_and_writes_nothing_past_the_result(policy):
    for n in SIZES:
        for x in (integers(n), 2 * integers(n), 2 * integers(n) + 1, integers(n, 500) // 499):
            kept, out = x[x % 2 == 1], on(policy, np.full(n + 1, -1))
            check(dpl.copy_if(policy, x, is_odd), kept, n)
            check(dpl.copy_if(policy, on(policy, x), is_odd, out=out), kept, n)
            assert (np.asarray(out)[len(kept) :] == -1).all(), n


def test_copy_if_at_size_thresholds(policy):
    def is_kept(v):
        return v % 7 != 5

    lengths = [len(dpl.copy_if(policy, np.arange(n), is_kept)) for n in (255, 256, 257, 65535, 65536, 65537)]
    assert lengths == [219, 220, 221, 56173, 56174, 56175]


def test_the_other_copying_selections(policy):
    for n in SIZES:
        x = integers(n, 30)
        check(dpl.remove_copy_if(policy, x, is_odd), x[x % 2 == 0], n)
        check(dpl.remove_copy(policy, x, 7), x[x != 7], n)
        check(dpl.indices_if(policy, x, is_odd), np.flatnonzero(x % 2), n)
        check(dpl.unique_copy(policy, x, same_tens), x[heads(x // 10)], n)
        check(dpl.partition_copy(policy, x, is_odd), (x[x % 2 == 1], x[x % 2 == 0]), n)


def test_selections_in_place_return_the_front_and_leave_the_rest(policy):
    for n in SIZES:
        x = integers(n, 30)
        for select, argument, is_kept in (
            (dpl.remove, 7, x != 7),
            (dpl.remove_if, is_odd, x % 2 == 0),
            (dpl.unique, same_tens, heads(x // 10)),
        ):
            data = on(policy, x)
            check(select(policy, data, argument), x[is_kept], n)
            check(data, np.r_[x[is_kept], x[is_kept.sum() :]], n)


def test_partitions(policy):
    for n in SIZES:
        x = integers(n)
        stable, loose, split = x.copy(), on(policy, x), int((x % 2).sum())
        assert dpl.stable_partition(policy, stable, is_odd) == dpl.partition(policy, loose, is_odd) == split
        check(stable, np.r_[x[x % 2 == 1], x[x % 2 == 0]], n)
        check(np.asarray(loose) % 2 == 1, np.arange(n) < split, n)
        check(np.sort(loose), np.sort(x), n)


@pytest.mark.parametrize("select", [dpl.copy_if, dpl.indices_if, dpl.remove_if, dpl.partition_copy, dpl.partition])
def test_a_predicate_runs_once_for_each_element(backend, select):
    def counted(v):
        dpl.atomic.add(calls, v, 1)
        return v % 3 == 0

    for n in (1, 1025, 70_001):
        calls = np.zeros(n, np.int64)
        select(backend, np.arange(n), counted)
        assert (calls == 1).all(), n


def test_nans_are_distinct_and_zeros_are_equal(implementation):
    x = awkward(20_000, np.float32)
    check(dpl.unique_copy(implementation, x), x[heads(x)])
    check(dpl.remove_copy(implementation, x, 0.0), x[x != 0])


def test_tuples_records_and_narrow_elements(implementation):
    for n in SMALL:
        x = records(n)
        pair, is_kept = (x["tag"].copy(), x["weight"].copy()), x["tag"] > 2
        check(dpl.copy_if(implementation, x, lambda e: e.tag > 2), x[is_kept], n)
        check(dpl.copy_if(implementation, pair, lambda tag, _: tag > 2), tuple(each[is_kept] for each in pair), n)
        check(dpl.copy_if(implementation, pair[0], is_odd), pair[0][pair[0] % 2 == 1], n)


def test_strided_operands_and_views(implementation):
    grid = integers(90_000).reshape(300, 300)[::2, ::-3]
    expected, out = grid[grid % 2 == 1], np.full(40_000, -1)
    check(dpl.copy_if(implementation, grid, is_odd, out=out[::2]), expected)
    assert (out[1::2] == -1).all()
    check(dpl.copy_if(implementation, dpl.views.iota(50_000), is_odd), np.arange(1, 50_000, 2))
    before = grid.ravel()
    dpl.stable_partition(implementation, grid, is_odd)
    check(grid.ravel(), np.r_[expected, before[before % 2 == 0]])


def test_an_output_may_overlap_the_input(backend):
    x = integers(70_001)
    for shift in (0, 1, 20_000):
        memory = on(backend, np.r_[x, x])
        check(dpl.copy_if(backend, memory[: len(x)], is_odd, out=memory[shift:]), x[x % 2 == 1], shift)
    data, other = on(backend, x), on(backend, x)
    check(dpl.partition_copy(backend, data, is_odd, out=(other, data)), (x[x % 2 == 1], x[x % 2 == 0]))


def test_an_output_needs_room_only_for_the_result(backend):
    x = integers(70_001)
    kept = x[x % 2 == 1]
    for memory in (np.full(len(x), -1), on(backend, np.full(len(x), -1))):
        for room in (0, 5, len(kept) - 1):
            with pytest.raises(ValueError, match="`out` holds"):
                dpl.copy_if(backend, x, is_odd, out=memory[:room])
            assert (np.asarray(memory)[room:] == -1).all()
        check(dpl.copy_if(backend, x, is_odd, out=memory[: len(kept)]), kept)


def test_a_partition_that_fails_leaves_a_permutation(backend):
    def fussy(v):
        if v == 30_000:
            raise KeyError("fussy")
        return v % 2 == 0

    x = on(backend, np.arange(50_000))
    with pytest.raises(KeyError):
        dpl.partition(backend, x, fussy)
    check(np.sort(x), np.arange(50_000))


def test_a_function_that_always_raises_is_heard(implementation):
    def refuses(one, other=0):
        raise KeyError("refused")

    for select in (dpl.copy_if, dpl.indices_if, dpl.partition, dpl.unique, dpl.adjacent_difference):
        with pytest.raises(KeyError):
            select(implementation, np.arange(5), refuses)
    with pytest.raises(KeyError):
        dpl.argsort(implementation, np.arange(5), key=refuses)
