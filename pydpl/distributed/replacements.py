"""A team's own versions of derived primitives."""

from ..algorithms.operands import pairwise
from ..policies import primitives
from ..policies.compiler.types import BOOL
from ..policies.execution.executor import Executor
from ..policies.operands.capture import Captured
from ..policies.operands.ranges import Range
from ..policies.primitives import Folding
from .cutting import pieces_of
from .jobs import run_job
from .overlap import isolated
from .placement import brought, local_policy, scratch_like
from .tapes import repeat
from .team import team_of

__all__ = ["first_true", "isolated", "repeat", "run_job", "scan_by_keys"]

_FIRST_WINDOW = 1 << 20
_WINDOW_GROWTH = 8


def first_true(policy: Executor, tests: Range) -> int:
    """All pieces are searched at once, in growing windows. Those after a match give up at the end of a window."""
    team, pieces = team_of(policy), pieces_of(policy, tests)
    local, first = brought(policy, tests, pieces), tests.size
    window = range(_FIRST_WINDOW)

    def search(number: int) -> int | None:
        part = local[number][window.start : window.stop]
        found = primitives.find_first(local_policy(policy, pieces[number]), part) if part.size else None
        return None if found is None else pieces[number].start + window.start + found

    while any(piece.size > window.start for piece in pieces):
        for number, found in enumerate(team.shared("a search", team.each(pieces, search), 8)):
            if found is not None:
                first, pieces = found, pieces[:number]
                break
        window = range(window.stop, window.stop * _WINDOW_GROWTH)
    return first


def run_boundaries(policy: Executor, keys: Range, differ: Captured) -> Range:
    """Return whether each element starts a run, and then one more true, for the end."""
    flags = scratch_like(policy, BOOL, keys, extra=1)
    primitives.for_each(policy, pairwise(keys[:-1], keys[1:], differ), flags[1:-1])
    primitives.fill(policy, flags[:: max(1, keys.size)], True)
    return flags


def scan_by_keys(
    policy: Executor, keys: Range, differ: Captured, values: Range, folding: Folding, sink: Range, exclusive: bool
) -> None:
    """The generic version indexes the keys, which would collect them."""
    primitives.scan_by_heads(policy, run_boundaries(policy, keys, differ)[:-1], values, folding, sink, exclusive)
