"""`histogram`, as a fold by index, so that no atomics are needed and sums of floats repeat."""

import operator
from typing import Any

from ..compiler import machine
from ..compiler.types import Node
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure, node
from ..operands.ranges import Range
from . import workspace
from .basic import Folding
from .indexed import fold_by_index
from .replaceable import replaceable


class _AllButLast(Node):
    sink: Any
    bins: int

    def store(self, i: int, found: Any) -> None:
        if i < self.bins:
            self.sink.store(i, found[1])


def _or_last(bins: int, chosen: Any) -> int:
    return machine.select(chosen < 0, bins, int(chosen))


@replaceable
def histogram(policy: Executor, chosen: Range, weights: Range | None, sink: Range) -> None:
    """Count how often each position of `sink`, which is scratch memory, is `chosen`; or sum its weights. -1 is none."""
    bins, folding = sink.size, Folding(policy, sink.element, operator.add, 0)
    amounts = ranges.repeated(Captured(sink.element, [1]), chosen.size) if weights is None else weights
    indices, amounts = (workspace.within_reach(policy, each.flat()) for each in (chosen, amounts))
    totals = Range(*node(_AllButLast, sink, bins), bins + 1, (bins + 1,), None)
    fold_by_index(policy, ranges.mapped(indices, closure(_or_last, bins)), amounts, bins + 1, folding, totals)
