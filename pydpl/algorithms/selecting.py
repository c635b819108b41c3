"""Selections and partitions test each element exactly once. An `out` needs room only for what is kept."""

import operator
from typing import Any

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.array import Array
from ..policies.calls.policy import Policy
from ..policies.compiler.types import Tuple, Type
from ..policies.execution.executor import Executor
from ..policies.memory.pool import allocate
from ..policies.operands import ranges
from ..policies.operands.capture import Captured, capture_function
from ..policies.operands.ranges import Range
from ..policies.primitives import workspace
from ..policies.support.sizes import between, smaller
from .maps import copy
from .operands import (
    Element,
    Equality,
    Operand,
    Predicate,
    equal_to,
    in_place,
    negated,
    neighbours,
    new_like,
    pairwise,
    transformed,
    two_outputs,
    unequal,
    with_home,
)
from .signatures import Elements, Numbers, Out, TwoParts, algorithm, both


class Selection:
    """An output whose length is known only once it is written: `out`, or a new array like the input."""

    def __init__(self, policy: Executor, source: Range, element: Type, out: Operand | None) -> None:
        self._policy, element = policy, ranges.stored_type(element)
        self._output = (
            new_like(policy, source, element, (source.size,))
            if out is None
            else results.given_output(policy, out, None, element)
        )
        self.sink = self._output.range
        if not workspace.is_local(policy, self.sink):
            workspace.check_output(policy, element, self.sink)
            self.sink = workspace.scratch(policy, element, min(self.sink.size, source.size))
        self._may_be_short = out is not None

    def result(self, count: int) -> Any:
        output = self._output
        if self._may_be_short:
            require_room(self._policy, output.range, count)
        if self.sink is not output.range:
            primitives.copy(self._policy, self.sink[:count], output.range[:count])
        return output.result(count, compacted)


def compacted(policy: Executor, part: Any) -> Any:
    """Copy the filled part of a new result, without another wait for the device."""
    if isinstance(part, Array) and isinstance(policy, Policy):
        copy(policy.nowait, part, out=(new := Array(allocate(part._place, part.shape, part.dtype, part.memory))))
        return new
    own_way = getattr(part, "clone", None) or getattr(part, "copy", None)
    return own_way() if own_way else copy(policy, part)


def require_room(policy: Executor, sink: Range, needed: int) -> None:
    primitives.require(policy, needed <= sink.size, results.wrong_length, sink.size, needed, "a longer array")


def _selection(policy: Executor, judged: Range, out: Operand | None) -> Selection:
    assert isinstance(judged.element, Tuple)
    return Selection(policy, judged, judged.element.items[1], out)


def select(policy: Executor, judged: Range, out: Operand | None) -> Any:
    """Return the elements of pairs of (is kept, element) that are kept."""
    selection = _selection(policy, judged, out)
    return selection.result(primitives.select(policy, judged, selection.sink, ranges.discarded(0)))


def select_run_heads(policy: Executor, source: Range, key: Captured | None, eq: Equality, out: Operand | None) -> Any:
    """Return the first element of each run whose keys are equal."""
    selection = Selection(policy, source, source.element, out)
    sink = selection.sink
    source = workspace.within_reach(policy, source, sink)
    keys = source if key is None else ranges.mapped(source, key)
    judged = ranges.zipped([pairwise(*neighbours(keys), unequal(eq)), source[1:]])
    count = between(
        smaller(source.size, 1) + primitives.select(policy, judged, sink[1:], ranges.discarded(0)), 0, source.size
    )
    first = smaller(smaller(source.size, sink.size), 1)
    primitives.copy(policy, source.part(0, first), sink.part(0, first))
    return selection.result(count)


def with_verdicts(x: Operand, pred: Captured) -> Range:
    return primitives.judged_by(pred, ranges.as_input(x))


@algorithm()
def copy_if(policy: Policy, x: Operand, pred: Predicate, *, out: Out | None = None) -> Elements:
    """Return the elements that pass `pred`, in order. One pass: n reads, and a write for each that is kept.

    >>> copy_if(dpl.par, [1, 2, 3, 4], lambda v: v % 2 == 0)
    array([2, 4])
    """
    return select(policy, with_verdicts(x, capture_function(pred, "pred")), out)


@algorithm()
def remove_copy_if(policy: Policy, x: Operand, pred: Predicate, *, out: Out | None = None) -> Elements:
    """Return the elements that fail `pred`, in order. One pass: n reads, and a write for each that is kept.

    >>> remove_copy_if(dpl.par, [1, 2, 3, 4], lambda v: v % 2 == 0)
    array([1, 3])
    """
    return select(policy, with_verdicts(x, negated(capture_function(pred, "pred"))), out)


@algorithm()
def remove_copy(policy: Policy, x: Operand, value: Element, *, out: Out | None = None) -> Elements:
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


@algorithm()
def indices_if(policy: Policy, x: Operand, pred: Predicate, *, out: Out | None = None) -> Numbers:
    """Return the positions of the elements that pass `pred`, ascending, as int64. One pass.

    >>> indices_if(dpl.par, [1, 2, 3, 4], lambda v: v % 2 == 0)
    array([1, 3])
    """
    passes = transformed(x, pred, "pred")
    return select(policy, ranges.zipped([ranges.mapped(passes, bool), ranges.counting(passes.size)]), out)


@algorithm("x")
def remove(policy: Policy, x: Operand, value: Element) -> Elements:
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
    return both(passed.result(count), failed.result(between(judged.size - count, 0, judged.size)))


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
