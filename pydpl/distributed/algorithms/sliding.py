"""`window_reduce`. Each member folds the windows that start in its segment, and is sent the rest of the last ones."""

import operator
from typing import Any

from ...algorithms import windows
from ...algorithms.operands import Operand, folded_output, pairwise
from ...policies import primitives
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.closures import closure
from ...policies.operands.ranges import Range
from ...policies.primitives import Folding, workspace
from ..cutting import segments_of
from ..operands import Arguments
from ..overlap import isolated
from ..placement import scratch_like
from ..team import Piece, team_of
from .locally import as_dtype, on_pieces


def _combined(fold: Any, left: Any, right: Any) -> Any:
    return fold.combine(left, right)


def _swapped(fold: Any, left: Any, right: Any) -> Any:
    return fold.combine(right, left)


def _fold_wide_windows(policy: Executor, source: Range, width: int, op: Any, folding: Folding, sink: Range) -> None:
    """Cut the range into blocks of `width`. A window is then the end of one block and the start of the next."""
    element, source = folding.types.accumulator, isolated(source, [sink])
    forwards = Folding(policy, source.element, op, None, as_dtype(element))
    backwards = Folding(policy, source.element, closure(_swapped, folding.operator), None, as_dtype(element))
    if folding.types.identity == 0:
        backwards = forwards  # A sum commutes, and this keeps its precision.
    for start in range(0, sink.size, width):
        block, count = source[start : start + width], min(width, sink.size - start)
        following = source[start + width : start + width + count - 1]
        ends, starts = scratch_like(policy, element, block), scratch_like(policy, element, following)
        primitives.scan(policy, block[::-1], backwards, ends[::-1])
        primitives.scan(policy, following, forwards, starts)
        rest = pairwise(ends[1:count], starts, closure(_combined, folding.operator))
        for part, target in ((ends[:1], sink[start : start + 1]), (rest, sink[start + 1 : start + count])):
            primitives.copy(policy, primitives.converted(part, folding.types.result), target)


def window_reduce(
    policy: Executor, x: Operand, width: int, op: Any = operator.add, dtype: Any = None, out: Any = None
) -> Any:
    source, width = ranges.as_input(x).flat(), windows.positive_width(width)
    folding, output = folded_output(policy, source, op, None, dtype, out, (max(source.size - width + 1, 0),), source)
    workspace.check_output(policy, folding.types.result, sink := output.range)
    if width > source.size // team_of(policy).size + 1:
        _fold_wide_windows(policy, source, width, op, folding, sink)
        return output.result()
    firsts = [
        Piece(member, low, min(high, sink.size))
        for member, start, stop in segments_of(policy, source)
        # The windows that lie within a segment are read where they are.
        for low, high in ((start, max(start, stop - width + 1)), (max(start, stop - width + 1), stop))
        if low < min(high, sink.size)
    ]
    cuts = {"x": [each._replace(stop=each.stop + width - 1) for each in firsts], "out": firsts}

    def work(k: int, local: Executor, own: Arguments) -> None:
        windows.window_reduce(local, width=width, dtype=as_dtype(folding.types.result), **own)

    on_pieces(policy, firsts, {"x": source, "op": op, "out": sink}, (), lambda name, _: (cuts[name], ()), work)
    return output.result()
