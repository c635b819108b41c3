"""Where to cut sorted runs, one for each piece, so that the stretches between the cuts add up to even buckets.

Each round samples the elements that could still be a splitter, and ranks the samples in all runs: a histogram. That
narrows every splitter's interval, until one end is near its target. A round has a few samples for each bucket, so a
process never handles more than that. Samples are ordered by (key, piece, position), which tells all elements apart, so
any number of equal keys divides evenly and stays in order.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ...policies import primitives
from ...policies.calls.policy import unseq
from ...policies.compiler.types import Type
from ...policies.execution.executor import Executor
from ...policies.memory.buffer import NDArray
from ...policies.operands import ranges
from ...policies.operands.capture import Captured
from ...policies.operands.order import by_first_field
from ...policies.operands.ranges import Range
from ..team import Piece, team_of
from .sampling import bounds_in, columns_of, table_of

_TOLERANCE = 32
"""A cut is near its target if it is within this fraction of a bucket."""
_SAMPLES_FOR_A_BUCKET, FEWEST_SAMPLES = 16, 4096
_MOST_ROUNDS = 8
"""Only an inconsistent comparison comes to this."""


def _sampled(low: NDArray, high: NDArray, stride: int, offset: int) -> NDArray:
    """Return every so many of the positions in some intervals, which ascend and are apart."""
    ends = np.cumsum(high - low)
    steps = np.arange(offset, ends[-1], stride)
    interval = np.searchsorted(ends, steps, "right")
    return high[interval] - (ends[interval] - steps)


def _ranked(
    policy: Executor,
    element: Type,
    pieces: Sequence[Piece],
    runs: Mapping[int, Range],
    order: Captured,
    chosen: dict[int, NDArray],
) -> dict[int, NDArray]:
    """Share the elements at the chosen positions, and return how many of each run come before each, in their order."""
    team = team_of(policy)

    def draw(k: int) -> list[NDArray]:
        samples = ranges.permuted(runs[k], ranges.as_input(chosen[k]))
        return [chosen[k], *columns_of(Executor(team.local(pieces[k].member)._queue), samples)]

    drawn = team.each(pieces, draw)
    nbytes = max((sum(column.nbytes for column in each) for each in drawn.values()), default=0)
    everyones = team.shared("the samples", drawn, nbytes)
    positions, *columns = (np.concatenate(column) for column in zip(*everyones, strict=True))
    origins = np.repeat(range(len(pieces)), [len(each[0]) for each in everyones])
    samples = table_of(element, columns)
    primitives.sort(
        unseq, ranges.zipped([samples, ranges.as_output(moved := np.arange(len(origins)))]), by_first_field(order)
    )
    origins, positions = origins[moved], positions[moved]

    def rank(k: int) -> NDArray:
        low, high = bounds_in(team.local(pieces[k].member), runs[k], samples, order)
        return np.where(origins == k, positions, np.where(origins < k, low, high))

    return team.each(pieces, rank)


def cuts_of(
    policy: Executor, element: Type, pieces: Sequence[Piece], runs: Mapping[int, Range], order: Captured
) -> dict[int, list[int]]:
    """Return the cuts of each run of this process, with its two ends. Bucket j is to be about as long as piece j."""
    team, count, size = team_of(policy), len(pieces), pieces[-1].stop
    targets, tolerance = np.array([piece.start for piece in pieces[1:]]), size // (count * _TOLERANCE)
    samples = max(_SAMPLES_FOR_A_BUCKET * count, min(FEWEST_SAMPLES, _TOLERANCE * count**2))
    # The known cuts, in order: how many elements are before each in all runs, and in each of this process's.
    totals, own = np.array([0, size]), {k: np.array([0, run.size]) for k, run in runs.items()}
    for _ in range(_MOST_ROUNDS):
        below = np.searchsorted(totals, targets, "right") - 1
        is_open = np.minimum(targets - totals[below], totals[below + 1] - targets) > tolerance
        if not len(open_ := np.unique(below[is_open])):
            break
        stride = max(1, int((totals[open_ + 1] - totals[open_]).sum()) // samples)
        chosen = {k: _sampled(cuts[open_], cuts[open_ + 1], stride, k * stride // count) for k, cuts in own.items()}
        ranks = _ranked(policy, element, pieces, runs, order, chosen)
        # Sorting each run's cuts by themselves keeps them ascending even if the comparison is inconsistent.
        own = {k: np.sort(np.concatenate([cuts, ranks[k]])) for k, cuts in own.items()}
        totals = team.transport.summed("the histogram", list(own.values()))
    below = np.searchsorted(totals, targets, "right") - 1
    nearest = below + (totals[below + 1] - targets < targets - totals[below])
    return {k: [0, *cuts[nearest].tolist(), runs[k].size] for k, cuts in own.items()}
