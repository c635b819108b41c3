"""Sorts, all by one stable sample sort.

Each segment is sorted, and cut into a stretch for each bucket (splitters.py). Each member puts the bucket that it is
sent in order. That misses its segment's size by a little, and a last copy moves the difference to the neighbours.
Nothing is written before that copy, and it is taken to its end, so a failure leaves the input as it was or sorted.
"""

from typing import Any

from ...algorithms.operands import Operand, in_place, new_like, not_negative, position_in, same_length, stored
from ...policies import primitives
from ...policies.calls import results
from ...policies.compiler.types import INT64, Type
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.capture import Captured
from ...policies.operands.closures import field
from ...policies.operands.order import by_first_field, sorting_order
from ...policies.operands.ranges import Range
from ...policies.primitives import workspace
from ...policies.primitives.restoring import put_back
from ...policies.primitives.sorting import bytes_to_sort_by, check_order, is_in_order
from ..cutting import segments_of
from ..placement import brought, joined, local_policy
from ..team import team_of
from .sampling import Bucket, exchanged
from .splitters import cuts_of

WORTH_A_LOOK = 1 << 20
"""From this length on, keys that are already in order, or all equal, save more than the kernel that finds out costs."""
WORTH_MERGING = 1 << 18
"""A shorter bucket is sorted again, by the kernels that are already compiled."""
_KEY_BYTES_FOR_A_MERGE = 2
"""A pass of merging takes about as long as a sort by this much of a key."""


def _sorted(policy: Executor, run: Range, order: Captured) -> Range:
    primitives.sort(policy, run, workspace.within_reach(policy, order))
    return run


def _put_in_order(policy: Executor, bucket: Bucket, order: Captured) -> Range:
    """Merge its stretches in pairs, unless they are so many that sorting is quicker."""
    data, starts = bucket.elements, [*dict.fromkeys(bucket.starts)]
    passes, key_bytes = (len(starts) - 2).bit_length(), bytes_to_sort_by(data, order)
    if data.size < WORTH_MERGING or (key_bytes and passes * _KEY_BYTES_FOR_A_MERGE > key_bytes):
        return _sorted(policy, data, order)
    spare, order = workspace.scratch(policy, data.element, data.size), workspace.within_reach(policy, order)
    for _ in range(passes):
        starts += [data.size] * (1 - len(starts) % 2)
        for start, middle, stop in zip(starts[::2], starts[1::2], starts[2::2], strict=False):
            primitives.merge(policy, data[start:middle], data[middle:stop], spare[start:stop], order)
        data, spare, starts = spare, data, starts[::2]
    check_order(policy, data, order)
    return data


def sorted_scratch(policy: Executor, source: Range, order: Captured) -> Range:
    """Return the elements stably sorted, in scratch memory that is cut nearly as `source` is."""
    team, element, pieces = team_of(policy), ranges.stored_type(source.element), segments_of(policy, source)
    local = brought(policy, source, pieces)

    def sorted_run(k: int) -> Range:
        executor = local_policy(policy, pieces[k])
        return _sorted(executor, workspace.scratch_copy(executor, local.pop(k)), order)

    runs, buckets = team.each(pieces, sorted_run), pieces
    if len(pieces) > 1:
        owners, cuts = [piece.member for piece in pieces], cuts_of(policy, element, pieces, runs, order)
        buckets, received = exchanged(policy, element, pieces, runs, cuts, owners)
        runs.clear()
        runs = team.each(buckets, lambda k: _put_in_order(local_policy(policy, pieces[k]), received.pop(k), order))
    return joined(policy, element, [(bucket.member, bucket.size, runs.get(k)) for k, bucket in enumerate(buckets)])


def _sort(policy: Executor, data: Range, order: Captured) -> None:
    workspace.check_output(policy, data.element, data)
    if data.size < WORTH_A_LOOK or not is_in_order(policy, data.flat(), order):
        put_back(policy, (sorted_scratch(policy, data, order), data))


def stable_sort(policy: Executor, x: Operand, **order: Any) -> None:
    _sort(policy, in_place(x), sorting_order(**order))


def stable_sort_by_key(policy: Executor, keys: Operand, values: Operand, **order: Any) -> None:
    sorted_by, carried = in_place(keys, "keys"), in_place(values, "values")
    same_length(keys=sorted_by, values=carried)
    _sort(policy, ranges.zipped([sorted_by, carried]), by_first_field(sorting_order(**order)))


sort, sort_by_key = stable_sort, stable_sort_by_key


def partial_sort(policy: Executor, x: Operand, k: int, **order: Any) -> None:
    position_in(in_place(x).size, k, "k")
    stable_sort(policy, x, **order)


def nth_element(policy: Executor, x: Operand, k: int, **order: Any) -> None:
    position_in(max(0, in_place(x).size - 1), k, "k")
    stable_sort(policy, x, **order)


def inplace_merge(policy: Executor, x: Operand, middle: int, **order: Any) -> None:
    position_in(in_place(x).size, middle, "middle")
    stable_sort(policy, x, **order)


def _output(policy: Executor, source: Range, element: Type, size: int, out: Operand | None) -> results.Output:
    output = new_like(policy, source, element, (size,)) if out is None else results.given_output(policy, out, size)
    workspace.check_output(policy, element, output.range)
    return output


def partial_sort_copy(policy: Executor, x: Operand, k: int, out: Operand | None = None, **order: Any) -> Any:
    source = ranges.as_input(x)
    count = min(not_negative(k, "k"), source.size)
    output = _output(policy, source, ranges.stored_type(source.element), count, out)
    primitives.copy(policy, _smallest(policy, source, count, sorting_order(**order)), output.range)
    return output.result()


def _smallest(policy: Executor, source: Range, k: int, order: Captured) -> Range:
    """Only each segment's own first `k` can be among them."""
    team, pieces = team_of(policy), segments_of(policy, source)
    if all(piece.size <= 2 * k for piece in pieces):
        return sorted_scratch(policy, source, order)[:k]
    local = brought(policy, source, pieces)

    def best(number: int) -> Range:
        executor = local_policy(policy, pieces[number])
        part, settled = workspace.within_reach(executor, local[number]), workspace.within_reach(executor, order)
        return primitives.smallest(executor, part, min(k, part.size), settled)

    found = team.each(pieces, best)
    parts = [(piece.member, min(k, piece.size), found.get(number)) for number, piece in enumerate(pieces)]
    return sorted_scratch(policy, joined(policy, ranges.stored_type(source.element), parts), order)[:k]


def sorted(policy: Executor, x: Operand, out: Operand | None = None, **order: Any) -> Any:
    return partial_sort_copy(policy, x, ranges.as_input(x).size, out, **order)


def _with_positions(source: Range) -> Range:
    return ranges.zipped([source, ranges.counting(source.size)])


def argsort(policy: Executor, x: Operand, out: Operand | None = None, **order: Any) -> Any:
    source = ranges.as_input(x)
    output = _output(policy, source, INT64, source.size, out)
    pairs = sorted_scratch(policy, _with_positions(source), by_first_field(sorting_order(**order)))
    primitives.copy(policy, ranges.mapped(pairs, field(1)), output.range)
    return output.result()


def top_k(policy: Executor, x: Operand, k: int, key: Any = None, comp: Any = None, reverse: bool = False) -> Any:
    source, order = ranges.as_input(x), by_first_field(sorting_order(key, comp, not reverse))
    best = _smallest(policy, _with_positions(source), min(not_negative(k, "k"), source.size), order)
    return tuple(stored(policy, ranges.mapped(best, field(position)), source) for position in (0, 1))
