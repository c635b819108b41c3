"""A team's own version of a derived primitive."""

from ..policies import derived
from ..policies.policy import Policy
from ..policies.ranges import Range
from .placement import brought, local_policy, pieces_of
from .team import team_of

_FIRST_WINDOW = 1 << 20
_WINDOW_GROWTH = 8


def find_first(policy: Policy, tests: Range) -> int | None:
    """All pieces are searched at once, in growing windows. Those after a match give up at the end of a window."""
    team, pieces = team_of(policy), pieces_of(policy, tests)
    local, first = brought(policy, tests, pieces), None
    window = range(_FIRST_WINDOW)

    def search(number: int) -> int | None:
        part = local[number][window.start : window.stop]
        found = derived.find_first(local_policy(policy, pieces[number]), part) if part.size else None
        return None if found is None else pieces[number].start + window.start + found

    while any(piece.size > window.start for piece in pieces):
        for number, found in enumerate(team.shared("a search", team.each(pieces, search), 8)):
            if found is not None:
                first, pieces = found, pieces[:number]
                break
        window = range(window.stop, window.stop * _WINDOW_GROWTH)
    return first
