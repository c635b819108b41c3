"""What holds for every algorithm alike: `nowait`, `strict`, places, and bad input.

Other files check the plain calls against oracles. Here those calls are the reference.
"""

import operator

import numpy as np
import pytest
from samples import check, integers, is_odd, on, same_tens, tens

import pydpl as dpl

N = 5000
BY_TENS, OF_TENS = {"key": tens}, {"eq": same_tens}

# Each has a name, its arguments (a string stands for an array), its keywords, and the length of any `out`.
CALLS = [
    *[(name, ("x", "indices"), {}, N) for name in ("gather", "scatter")],
    *[(name, ("x",), {}, N) for name in ("adjacent_difference", "reverse_copy")],
    ("transform_if", ("x", tens, is_odd), {}, N),
    *[(name, ("x", 7), {}, N) for name in ("rotate_copy", "remove_copy")],
    ("replace_copy", ("x", 7, -1), {}, N),
    *[(name, ("x", is_odd), {}, N) for name in ("copy_if", "remove_copy_if", "indices_if")],
    ("unique_copy", ("sorted", same_tens), {}, N),
    *[(name, ("x", 7), {}, None) for name in ("rotate", "shift_left", "shift_right", "remove", "find", "count")],
    *[(name, ("x", is_odd), {}, None) for name in ("remove_if", "stable_partition", "partition_copy", "none_of")],
    *[(name, ("x", "indices"), {}, None) for name in ("swap_ranges", "mismatch", "equal", "stable_sort_by_key")],
    *[(name, ("x",), {}, None) for name in ("reverse", "sort", "is_sorted_until", "is_heap", "min_element")],
    *[(name, ("x", "offsets"), {}, None) for name in ("search", "find_end", "find_first_of")],
    *[(name, ("x",), BY_TENS, N) for name in ("sorted", "argsort")],
    *[(name, ("x", 70), BY_TENS, None) for name in ("nth_element", "partial_sort", "top_k")],
    ("partial_sort_copy", ("x", 70), BY_TENS, 70),
    *[(name, ("sorted", "evens"), BY_TENS, 2 * N) for name in ("merge", "set_union", "set_difference")],
    *[(name, ("sorted", "x"), BY_TENS, N) for name in ("lower_bound", "upper_bound")],
    ("includes", ("sorted", "evens"), BY_TENS, None),
    ("inplace_merge", ("sorted", 70), BY_TENS, None),
    *[(name, ("sorted", "x"), OF_TENS, None) for name in ("reduce_by_segment", "unique_by_key")],
    ("exclusive_scan_by_segment", ("sorted", "x"), OF_TENS, N),
    ("run_length_encode", ("sorted",), OF_TENS, None),
    ("segmented_reduce", ("x", "offsets"), {}, 20),
    ("segmented_scan", ("x", "offsets"), {}, N),
    ("segmented_sort", ("x", "offsets"), BY_TENS, None),
    ("reduce_by_key", ("x", "indices"), {}, None),
    ("histogram", ("x", "offsets"), {}, 20),
    ("reduce", ("grid",), {"axis": 0}, 100),
    ("inclusive_scan", ("grid",), {"axis": 0}, N),
    ("stable_sort", ("grid",), {"axis": 0, "key": tens}, None),
]
ARRAYS = {
    "x": integers(N),
    "grid": integers(N).reshape(-1, 100),
    "sorted": np.sort(integers(N)),
    "evens": 2 * np.arange(N),
    "indices": np.random.default_rng(0).permutation(N),
    "offsets": np.linspace(0, N, 21).astype(np.int64),
}
every_call = pytest.mark.parametrize("call", CALLS, ids=operator.itemgetter(0))


def prepare(call, inputs_on, out_on):
    """Return a function of a policy, and the arrays that it is given."""
    name, arguments, keywords, length = call
    arguments = [on(inputs_on, ARRAYS[each]) if isinstance(each, str) else each for each in arguments]
    if length is not None:
        keywords = {**keywords, "out": on(out_on, np.full(length, -1))}
    arrays = tuple(each for each in (*arguments, *keywords.values()) if hasattr(each, "shape"))
    return (lambda policy: getattr(dpl, name)(policy, *arguments, **keywords)), arrays


def outcome(call, policy, inputs_on, out_on):
    run, arrays = prepare(call, inputs_on, out_on)
    result = run(policy)
    result = result.result() if isinstance(result, dpl.Future) else result
    return arrays if result is None else (result, *arrays)


@every_call
@pytest.mark.one_in(4)
def test_nowait_and_strict_change_no_result(backend, call):
    check(outcome(call, backend.strict.nowait, backend, backend), outcome(call, backend, backend, backend))


@every_call
def test_operands_may_be_anywhere(device, named_place, call):
    elsewhere = named_place("B" if device.device.backend == "sycl" else "cuda2")
    expected = outcome(call, device, device, device)
    for inputs_on, out_on in ((dpl.par, elsewhere), (elsewhere, device), (device, dpl.par)):
        check(outcome(call, device, inputs_on, out_on), expected)


@every_call
def test_strict_refuses_a_distant_operand_before_any_write(device, call):
    for inputs_on, out_on in [(dpl.par, device), (device, dpl.par)][: 1 if call[-1] is None else 2]:
        run, arrays = prepare(call, inputs_on, out_on)
        with pytest.raises(dpl.AccessError):
            run(device.strict)
        check(arrays, prepare(call, dpl.par, dpl.par)[1])


@pytest.mark.parametrize("call", [call for call in CALLS if call[-1]], ids=operator.itemgetter(0))
def test_a_bad_out_is_refused(implementation, call):
    name, arguments, keywords, length = call
    arguments = [ARRAYS[each] if isinstance(each, str) else each for each in arguments]
    memory, flags = np.full(length, -1), np.zeros(length, bool)
    for out in (memory[:3], np.broadcast_to(memory, length), memory.tolist(), flags):
        with pytest.raises((TypeError, ValueError, IndexError)):
            getattr(dpl, name)(implementation, *arguments, **keywords, out=out)
    assert (memory[3:] == -1).all() and not flags.any()


@pytest.mark.parametrize(
    ("error", "name", "arguments", "keywords"),
    [
        *[(ValueError, name, (k,), {}) for name in ("rotate", "inplace_merge", "partial_sort") for k in (-1, 5)],
        *[(ValueError, name, (-1,), {}) for name in ("shift_left", "top_k", "partial_sort_copy", "nth_element")],
        (ValueError, "nth_element", (4,), {}),
        (TypeError, "top_k", (1.5,), {}),
        *[
            (ValueError, name, (offsets,), {})
            for name in ("segmented_reduce", "segmented_scan", "segmented_sort")
            for offsets in ([], [0, 3, 2, 4], [-1, 4], [0, 5], [5], [2**63 - 1, -(2**63)])
        ],
        (TypeError, "segmented_sort", ([0.0, 4.0],), {}),
        *[(ValueError, "histogram", bins, {}) for bins in ((0,), ([1],), ([2, 1],), ([0, np.nan],), (2, (1, 0)))],
        (TypeError, "histogram", (2.5,), {}),
        (ValueError, "histogram", (2,), {"weights": [1]}),
        *[(ValueError, name, (np.arange(3),), {}) for name in ("sort_by_key", "swap_ranges", "reduce_by_segment")],
        *[(np.exceptions.AxisError, name, (), {"axis": 1}) for name in ("sort", "argsort", "reduce")],
        (TypeError, "gather", ([0.5],), {}),
        (TypeError, "replace", (1, 0.5), {}),
        (TypeError, "sort", (), {"key": 3}),
        (TypeError, "sort", (), {"key": str}),
    ],
)
def test_a_bad_argument_changes_nothing(backend, error, name, arguments, keywords):
    x = np.array([3, 1, 4, 2])
    with pytest.raises(error):
        getattr(dpl, name)(backend, x, *arguments, **keywords)
    assert x.tolist() == [3, 1, 4, 2]


@pytest.mark.parametrize("x", [b"ba", [2, 1], range(2), np.broadcast_to(1, 2)], ids=type)
def test_what_cannot_be_written_is_not_changed_in_place(backend, x):
    for name, *arguments in (("sort",), ("reverse",), ("unique",), ("partition", is_odd), ("nth_element", 0)):
        with pytest.raises((TypeError, ValueError)):
            getattr(dpl, name)(backend, x, *arguments)


def test_a_new_result_lives_with_the_first_array(device):
    host, there, numbers = np.arange(9), on(device, np.arange(9)), dpl.views.iota(9)

    def looked_up(i):
        return host[i]

    on_host = (
        dpl.sorted(device, numbers, key=looked_up),
        *dpl.top_k(device, numbers, 2, key=looked_up),
        dpl.merge(device, dpl.views.transform(numbers, looked_up), numbers),
        dpl.lower_bound(device, host, there, key=tens),
        dpl.histogram(device, numbers, 2, weights=host),
    )
    assert all(type(result) is np.ndarray for result in on_host)
    on_device = (dpl.copy_if(device, numbers, is_odd), dpl.sorted(dpl.par, there), *dpl.top_k(dpl.par, there, 2))
    assert all(result.device == device.device for result in on_device)
