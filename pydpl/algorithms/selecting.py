"""Selections and partitions test each element exactly once. An `out` needs room only for what is kept."""

import functools
import operator
from collections.abc import Sized
from typing import Any

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.policy import Policy
from ..policies.compiler.types import Tuple, Type
from ..policies.operands import ranges
from ..policies.operands.capture import Captured, capture_function
from ..policies.operands.ranges import Range
from ..policies.primitives import workspace
from ..policies.replay.recording import then
from .maps import copy
from .operands import (
    Equality,
    Operand,
    Predicate,
    equal_to,
    in_place,
    negated,
    new_like,
    pairwise,
    transformed,
    two_outputs,
    unequal,
    with_home,
)
from .signatures import Elements, Numbers, Out, TwoParts, algorithm, both

_WORTH_SHRINKING = 8


class Selection:
    """An output whose length is known only once it is written: `out`, or a new array like the input."""

    def __init__(self, policy: Policy, source: Range, element: Type, out: Operand | None) -> None:
        self._policy, self._source, self._is_new = policy, source, out is None
        self._element = results.stored_type(element)
        self._output = self._new(source.size) if out is None else results.given_output(out, 0, at_least=True)
        self.sink = self._output.range
        if not workspace.is_local(policy, self.sink):
            workspace.check_output(policy, self._element, self.sink)
            self.sink = workspace.scratch(policy, self._element, min(self.sink.size, source.size))

    def _new(self, size: int) -> results.Output:
        return new_like(self._policy, self._source, self._element, (size,))

    def result(self, count: int) -> Any:
        output = self._output
        # A new JAX array must be cut before JAX has it.
        if self.sink is output.range and not any(getattr(leaf, "library", "") == "jax" for leaf in self._source.leaves):
            return then(functools.partial(_filled, self._policy, self.sink.size, self._is_new), count, output.result())
        require_room(output.range, count)
        if self._is_new and _is_mostly_empty(output.range.size, count):
            output = self._new(count)
        if self.sink is not output.range:
            primitives.copy(self._policy, self.sink[:count], output.range[:count])
        return output.result(None if self._is_new and count == output.range.size else count)


def _is_mostly_empty(room: int, count: int) -> bool:
    """If so, a view of the filled part of a new array would keep too much memory alive."""
    return count * _WORTH_SHRINKING < room


def _filled(policy: Policy, room: int, is_new: bool, count: int, whole: Any) -> Any:
    require_room(range(room), count)
    if is_new and count == room:
        return whole
    part = results.leading(whole, count)
    return copy(policy, part) if is_new and _is_mostly_empty(room, count) else part


def require_room(sink: Sized, needed: int) -> None:
    if len(sink) < needed:
        raise ValueError(
            f"`out` holds {len(sink)} elements, but the result has {needed}. Pass a longer array, or leave `out` out."
        )


def _selection(policy: Policy, judged: Range, out: Operand | None) -> Selection:
    assert isinstance(judged.element, Tuple)
    return Selection(policy, judged, judged.element.items[1], out)


def select(policy: Policy, judged: Range, out: Operand | None) -> Any:
    """Return the elements of pairs of (is kept, element) that are kept."""
    selection = _selection(policy, judged, out)
    return selection.result(primitives.select(policy, judged, selection.sink, ranges.discarded(0)))


def select_run_heads(policy: Policy, source: Range, key: Captured | None, eq: Equality, out: Operand | None) -> Any:
    """Return the first element of each run whose keys are equal."""
    selection = Selection(policy, source, source.element, out)
    sink = selection.sink
    source = workspace.within_reach(policy, source, sink)
    keys = source if key is None else ranges.mapped(source, key)
    judged = ranges.zipped([pairwise(keys[:-1], keys[1:], unequal(eq)), source[1:]])
    count = min(source.size, 1) + primitives.select(policy, judged, sink[1:], ranges.discarded(0))
    first = slice(min(count, sink.size, 1))
    primitives.copy(policy, source[first], sink[first])
    return selection.result(count)


def with_verdicts(x: Operand, pred: Captured) -> Range:
    return primitives.judged_by(pred, ranges.as_input(x))


@algorithm(replayable=True)
def copy_if(policy: Policy, x: Operand, pred: Predicate, *, out: Out | None = None) -> Elements:
    """Return the elements that pass `pred`, in order. One pass: n reads, and a write for each that is kept.

    >>> copy_if(dpl.par, [1, 2, 3, 4], lambda v: v % 2 == 0)
    array([2, 4])
    """
    return select(policy, with_verdicts(x, capture_function(pred, "pred")), out)


@algorithm(replayable=True)
def remove_copy_if(policy: Policy, x: Operand, pred: Predicate, *, out: Out | None = None) -> Elements:
    """Return the elements that fail `pred`, in order. One pass: n reads, and a write for each that is kept.

    >>> remove_copy_if(dpl.par, [1, 2, 3, 4], lambda v: v % 2 == 0)
    array([1, 3])
    """
    return select(policy, with_verdicts(x, negated(capture_function(pred, "pred"))), out)


@algorithm(replayable=True)
def remove_copy(policy: Policy, x: Operand, value: Any, *, out: Out | None = None) -> Elements:
    """Return the elements that do not equal `value`, in order. One pass: n reads, and a write for each that is kept.

    >>> remove_copy(dpl.par, [1, 0, 3], 0)
    array([1, 3])
    """
    return select(policy, with_verdicts(x, negated(equal_to(value))), out)


@algorithm()
def unique_copy(policy: Policy, x: Operand, eq: Equality = operator.eq, *, out: Out | None = None) -> Elements:
    """Return the first element of each run of equal neighbours, in order. One pass: n reads, and a write a run.

    >>> unique_copy(dpl.par, [4, 4, 1, 1, 4])
    array([4, 1, 4])
    """
    return select_run_heads(policy, with_home(ranges.as_input(x), capture_function(eq, "eq")), None, eq, out)


@algorithm(replayable=True)
def indices_if(policy: Policy, x: Operand, pred: Predicate, *, out: Out | None = None) -> Numbers:
    """Return the positions of the elements that pass `pred`, ascending, as int64. One pass.

    >>> indices_if(dpl.par, [1, 2, 3, 4], lambda v: v % 2 == 0)
    array([1, 3])
    """
    passes = transformed(x, pred, "pred")
    return select(policy, ranges.zipped([ranges.mapped(passes, bool), ranges.counting(range(passes.size))]), out)


@algorithm("x")
def remove(policy: Policy, x: Operand, value: Any) -> Elements:
    """Move the elements that do not equal `value` to the front, in order, and return that part of `x`.

    The rest is left as it was. One pass, after at most one scratch copy.

    >>> remove(dpl.par, np.array([1, 0, 3]), 0)
    array([1, 3])
    """
    return select(policy, with_verdicts(in_place(x), negated(equal_to(value))), x)


@algorithm("x")
def remove_if(policy: Policy, x: Operand, pred: Predicate) -> Elements:
    """Move the elements that fail `pred` to the front, in order, and return that part of `x`. Costs as `remove`.

    >>> remove_if(dpl.par, np.array([1, 2, 3]), lambda v: v == 2)
    array([1, 3])
    """
    return remove_copy_if(policy, in_place(x), pred, out=x)


@algorithm("x")
def unique(policy: Policy, x: Operand, eq: Equality = operator.eq) -> Elements:
    """Move the first of each run of equal neighbours to the front, and return that part of `x`. Costs as `remove`.

    >>> unique(dpl.par, np.array([4, 4, 1, 1, 4]))
    array([4, 1, 4])
    """
    return unique_copy(policy, in_place(x), eq, out=x)


@algorithm()
def partition_copy(policy: Policy, x: Operand, pred: Predicate, *, out: Out | None = None) -> TwoParts:
    """Return the elements that pass `pred` and those that fail, each in order. One pass: n reads and n writes.

    >>> partition_copy(dpl.par, [1, 2, 3, 4], lambda v: v % 2 == 0)
    (array([2, 4]), array([1, 3]))
    """
    judged = with_verdicts(x, capture_function(pred, "pred"))
    passed, failed = (_selection(policy, judged, each) for each in two_outputs(out, "the true part and the false part"))
    count = primitives.select(policy, judged, passed.sink, failed.sink)
    return both(passed.result(count), failed.result(judged.size - count))


@algorithm("x")
def stable_partition(policy: Policy, x: Operand, pred: Predicate) -> int:
    """Move the elements that pass `pred` before those that fail, each in order, and return how many pass.

    Two passes, through one scratch copy.

    >>> x = np.array([1, 2, 3, 4])
    >>> stable_partition(dpl.par, x, lambda v: v % 2 == 0), x
    (2, array([2, 4, 1, 3]))
    """
    data = in_place(x)
    workspace.check_output(policy, data.element, data)
    return primitives.partition(policy, data, capture_function(pred, "pred"))


@algorithm("x")
def partition(policy: Policy, x: Operand, pred: Predicate) -> int:
    """As `stable_partition`, at the same cost, but with no promise of order within each part.

    >>> partition(dpl.par, np.array([1, 2, 3, 4]), lambda v: v > 3)
    1
    """
    return stable_partition(policy, x, pred)
