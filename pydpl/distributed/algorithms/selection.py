"""Select and partition. Each member selects from its own pieces, and a new result stays where it was selected."""

import operator
from typing import Any

from ...algorithms.operands import (
    Operand,
    equal_to,
    in_place,
    negated,
    new_like,
    numbered,
    two_outputs,
    unequal,
)
from ...algorithms.selecting import require_room, with_verdicts
from ...policies import primitives
from ...policies.calls import results
from ...policies.compiler.types import NEVER, Tuple, Type
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.capture import capture_function
from ...policies.operands.closures import closure
from ...policies.operands.ranges import Range
from ...policies.primitives import workspace
from ...policies.primitives.restoring import put_back
from ..creation import new_array
from ..cutting import pieces_of
from ..operands import streamed_spreads
from ..placement import brought, joined, local_policy
from ..replacements import run_boundaries
from ..team import team_of


def _element_of(judged: Range) -> Type:
    pair = judged.element
    return ranges.stored_type(pair.items[1] if isinstance(pair, Tuple) else NEVER)


def split(policy: Executor, judged: Range, *, keeps_dropped: bool = False) -> tuple[Range, Range]:
    """Return, in scratch memory, the elements of pairs of (is kept, element) that are kept, and the others."""
    team, pieces, element = team_of(policy), pieces_of(policy, judged), _element_of(judged)
    local = brought(policy, judged, pieces)
    kept: dict[int, Range] = {}
    dropped: dict[int, Range] = {}

    def select(k: int) -> int:
        executor, size = local_policy(policy, pieces[k]), pieces[k].size
        spare = workspace.scratch(executor, element, size)
        count = primitives.select(executor, local[k], spare, spare[::-1] if keeps_dropped else ranges.discarded(0))
        kept[k], dropped[k] = spare[:count], spare[count:][::-1]
        return count

    counts = list(enumerate(team.shared("a selection", team.each(pieces, select), 8)))
    return (
        joined(policy, element, [(pieces[k].member, count, kept.get(k)) for k, count in counts]),
        joined(policy, element, [(pieces[k].member, pieces[k].size - count, dropped.get(k)) for k, count in counts]),
    )


def check_out(policy: Executor, element: Type, out: Operand | None) -> None:
    if out is not None:
        workspace.check_output(policy, element, ranges.as_output(out))


def delivered(policy: Executor, chosen: Range, like: Range, out: Operand | None, cut_as: Range | None = None) -> Any:
    """Copy what was selected to the front of `out`, or to a new result whose segments are its own or `cut_as`'s."""
    element = ranges.stored_type(chosen.element)
    if out is not None:
        output = results.given_output(policy, out, None)
        require_room(policy, output.range, chosen.size)
    elif like.home is None or like.home.library == "distributed":
        sizes = streamed_spreads(chosen if cut_as is None else cut_as)[0].sizes_by_member()
        array = new_array(team_of(policy), element, sizes)
        output = results.given_output(policy, array, chosen.size)
    else:
        output = new_like(policy, like, element, (chosen.size,))
    primitives.copy(policy, chosen, output.range[: chosen.size])
    return output.result(None if out is None else chosen.size)


def _select(policy: Executor, judged: Range, out: Operand | None) -> Any:
    check_out(policy, _element_of(judged), out)
    return delivered(policy, split(policy, judged)[0], judged, out)


def copy_if(policy: Executor, x: Operand, pred: Any, out: Operand | None = None) -> Any:
    return _select(policy, with_verdicts(x, capture_function(pred, "pred")), out)


def remove_copy_if(policy: Executor, x: Operand, pred: Any, out: Operand | None = None) -> Any:
    return copy_if(policy, x, negated(capture_function(pred, "pred")), out)


def remove_copy(policy: Executor, x: Operand, value: Any, out: Operand | None = None) -> Any:
    return remove_copy_if(policy, x, equal_to(value), out)


def remove(policy: Executor, x: Operand, value: Any) -> Any:
    return remove_copy(policy, in_place(x), value, x)


def remove_if(policy: Executor, x: Operand, pred: Any) -> Any:
    return remove_copy_if(policy, in_place(x), pred, x)


def flagged(flags: Range, source: Range) -> Range:
    judged = ranges.zipped([flags, source])
    judged.home = source.home
    return judged


def unique_copy(policy: Executor, x: Operand, eq: Any = operator.eq, out: Operand | None = None) -> Any:
    source = ranges.as_input(x)
    return _select(policy, flagged(run_boundaries(policy, source, unequal(eq))[:-1], source), out)


def unique(policy: Executor, x: Operand, eq: Any = operator.eq) -> Any:
    return unique_copy(policy, in_place(x), eq, x)


def _position_if(pred: Any, pair: Any) -> Any:
    return bool(pred(pair[1])), pair[0]


def indices_if(policy: Executor, x: Operand, pred: Any, out: Operand | None = None) -> Any:
    position_if = closure(_position_if, capture_function(pred, "pred"))
    return _select(policy, ranges.mapped(numbered(ranges.as_input(x)), position_if), out)


def partition_copy(policy: Executor, x: Operand, pred: Any, out: tuple[Any, Any] | None = None) -> Any:
    judged = with_verdicts(x, capture_function(pred, "pred"))
    outs = two_outputs(out, "the true part and the false part")
    for each in outs:
        check_out(policy, _element_of(judged), each)
    parts = split(policy, judged, keeps_dropped=True)
    return tuple(delivered(policy, part, judged, each) for part, each in zip(parts, outs, strict=True))


def stable_partition(policy: Executor, x: Operand, pred: Any) -> int:
    data = in_place(x)
    workspace.check_output(policy, data.element, data)
    passed, failed = split(policy, with_verdicts(data, capture_function(pred, "pred")), keeps_dropped=True)
    put_back(policy, (passed, data[: passed.size]), (failed, data[passed.size :]))
    return passed.size


partition = stable_partition
