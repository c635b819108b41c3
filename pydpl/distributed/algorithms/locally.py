"""Runs a plain algorithm on each member's own pieces."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ...policies.calls import results
from ...policies.compiler.types import Scalar, Tuple, Type
from ...policies.execution.executor import Executor
from ...policies.interop.foreign import as_buffer
from ...policies.operands.ranges import Range
from ...policies.primitives.restoring import finish
from ..array import DistributedArray
from ..operands import Arguments, ranges_among, with_each
from ..overlap import isolated
from ..placement import Placement, brought, local_policy, opened
from ..team import Piece, team_of

Cutting = Callable[[str, Range], tuple[Sequence[Piece], tuple[int, ...]]]
"""Takes a parameter's name and a range in its argument. Returns the pieces of that range, and the shape of its rows."""


def on_pieces(
    policy: Executor,
    workers: Sequence[Piece],
    arguments: Arguments,
    written: Collection[str],
    cutting: Cutting,
    work: Callable[[int, Executor, Arguments], Any],
) -> dict[int, Any]:
    """Call `work` with the number of each piece of this process, its policy, and its part of the arguments.

    `written` names the arguments that are changed in place. Any `out` is overwritten. New results stay put.
    """
    team = team_of(policy)
    outputs = [operand for name, operand in ranges_among(arguments) if name in written or name == "out"]
    placements: list[Placement] = []
    local: dict[int, Arguments] = {k: {} for k, piece in enumerate(workers) if piece.member in team.policies}

    def cut_up(name: str, operand: Any) -> dict[int, Any]:
        if not isinstance(operand, Range):
            return dict.fromkeys(local, isolated(operand, outputs))
        pieces, row_shape = cutting(name, operand)
        if name in written or name == "out":
            placements.append(opened(policy, operand, pieces, is_read=name != "out"))
            parts = placements[-1].ranges()
        else:
            parts = brought(policy, isolated(operand, outputs), pieces)
        for k, part in parts.items():
            part.home = results.memory_of(team.local(workers[k].member)._queue.place)
            part.shape = (workers[k].size, *row_shape) if row_shape else part.shape
        return parts

    for name, argument in arguments.items():
        cuts: list[dict[int, Any]] = []
        with_each(argument, lambda operand: cuts.append(cut_up(name, operand)))  # noqa: B023
        for k, own in local.items():
            remaining = iter(cuts)
            own[name] = with_each(argument, lambda _: next(remaining)[k])  # noqa: B023
    team.agree("its start")
    found = team.each(workers, lambda k: work(k, local_policy(policy, workers[k]), local[k]))

    def send_back() -> None:
        team.agree("putting back")
        for each in placements:
            each.traffic.send_back()

    if any(each.traffic.has_to_send_back for each in placements):
        finish(policy, send_back)
    return found


def assembled(policy: Executor, segments: Mapping[int, Any], sizes: Sequence[int]) -> Any:
    """Return a distributed array, or a tuple of them, of the members' new results."""
    first = next(iter(segments.values()))
    if isinstance(first, tuple):
        fields = ({member: each[at] for member, each in segments.items()} for at in range(len(first)))
        return tuple(assembled(policy, field, sizes) for field in fields)
    like = as_buffer(first, "the new result")
    return DistributedArray(team_of(policy), dict(segments), sizes, like.dtype, like.shape[1:])


def as_dtype(element: Type) -> Any:
    """Return the `dtype=` that names a type."""
    assert isinstance(element, Scalar | Tuple)
    return element.dtype if isinstance(element, Scalar) else tuple(map(as_dtype, element.items))
