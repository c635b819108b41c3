"""`histogram`: each member counts its own pieces, and every process adds up the counts."""

from typing import Any

import numpy as np

from ...algorithms import histograms
from ...algorithms.operands import Operand, same_length
from ...policies import primitives
from ...policies.calls import results
from ...policies.compiler.types import FLOAT64, Scalar
from ...policies.execution.executor import Executor
from ...policies.memory.pool import allocate
from ...policies.operands import ranges
from ...policies.operands.ranges import Snapshot
from ..cutting import cut, guides_of
from ..placement import brought, local_policy, whole
from ..team import Piece, team_of

_CARRIED_IN = {"f": FLOAT64, "c": Scalar("complex128")}


def count_in_bins(
    policy: Executor, x: Operand, bins: Any, limits: Any, weights: Operand | None, out: Operand | None, closed: bool
) -> Any:
    team, source = team_of(policy), ranges.as_input(x)
    if isinstance(bins, Snapshot):
        bins = whole(policy, bins.contents)
    if isinstance(bins, int | np.integer) and limits is None and source.size:
        limits = histograms.extent(policy, histograms.as_reals(source))
    operands, narrow = [source], None
    if weights is not None:
        amounts = ranges.as_input(weights, "weights")
        same_length(x=source, weights=amounts)
        if isinstance(weight := amounts.element, Scalar) and weight.kind in _CARRIED_IN:
            narrow = weight.dtype
        operands.append(amounts)
    # With no elements there is still one piece, whose zeros are the result.
    pieces = cut(team, source.size, [guide for each in operands for guide in guides_of(each)]) or [Piece(0, 0, 0)]
    local = [brought(policy, each, pieces) for each in operands]

    def count(k: int) -> Any:
        part, amounts = local[0][k], None if weights is None else local[1][k]
        executor = local_policy(policy, pieces[k])
        if amounts is not None and narrow is not None and executor._queue.place.has_float64:
            amounts = primitives.converted(amounts, _CARRIED_IN[narrow.kind])
        part.home = allocate(executor._queue.place, (0,), np.dtype(bool))  # The counts start out where they are made.
        found = np.asarray(histograms.count_in_bins(executor, part, bins, limits, amounts, None, closed))
        return found if narrow is None else found.astype(_CARRIED_IN[narrow.kind].dtype)

    counts = team.each(pieces, count)
    total = np.sum(team.shared("the counts", counts, max((each.nbytes for each in counts.values()), default=0)), axis=0)
    total = total if narrow is None else total.astype(narrow)
    if out is None:
        return total
    output = results.given_output(policy, out, len(total))
    if weights is None and getattr(primitives.declared_type(output.range.type), "kind", "?") == "u":
        total = total.astype(np.uint64)  # Counts have no sign of their own.
    primitives.copy(team.policy(), ranges.as_input(total), output.range)
    return output.result()


def histogram(
    policy: Executor,
    x: Operand,
    bins: Any = 10,
    range: Any = None,
    weights: Operand | None = None,
    out: Operand | None = None,
) -> Any:
    return count_in_bins(policy, x, bins, range, weights, out, True)
