"""`swap_ranges`, `reverse`, `rotate` and `shuffle`. Elements are written from a copy, so that none can be lost."""

from ...algorithms import shuffling
from ...algorithms.moves import _swap
from ...algorithms.operands import Operand, in_place, position_in, same_length
from ...policies.compiler.types import INT64
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.ranges import Range
from ...policies.primitives import converted, copy, workspace
from ...policies.primitives.restoring import put_back
from ..cutting import cut, pieces_of, segments_of
from ..operands import arrays_of
from ..placement import joined, local_policy, scratch_like
from ..spread import Part, Spread
from ..team import team_of

_NO_MEMBER = -1


def _swaps_in_place(policy: Executor, one: Range, other: Range) -> bool:
    """Whether one member reaches both elements of each pair. A kernel that stops early then loses nothing."""
    team, arrays = team_of(policy), [*arrays_of(one), *arrays_of(other)]
    pieces = cut(team, one.size, [leaf for _, leaf in arrays if isinstance(leaf, Spread)])
    return all(slot.streamed and len(leaf.shape) == 1 for slot, leaf in arrays) and all(
        team.reaches(member, part)
        for _, leaf in arrays
        for member, start, stop in pieces
        for part in (leaf.within(start, stop) if isinstance(leaf, Spread) else [Part(_NO_MEMBER, leaf.size, leaf)])
    )


def _saved(policy: Executor, source: Range, sink: Range) -> Range:
    """Return a copy of what is to be stored in `sink`, made where the elements are."""
    workspace.check_output(policy, source.element, sink)
    team = team_of(policy)
    plain = [ranges.of_buffer(leaf) for _, leaf in arrays_of(sink) if not isinstance(leaf, Spread)]
    for piece in pieces_of(policy, ranges.zipped([source, sink])) if plain else ():
        for array in plain if piece.member in team.policies else ():
            workspace.is_local(local_policy(policy, piece), array)  # A strict member refuses before another writes.
    return workspace.isolated(policy, source, source)


def swap_ranges(policy: Executor, x: Operand, y: Operand) -> None:
    one, other = in_place(x), in_place(y, "y")
    same_length(x=one, y=other)
    if _swaps_in_place(policy, one, other):
        _swap(policy, one, other)
    else:
        put_back(policy, (_saved(policy, one, other), other), (_saved(policy, other, one), one))


def reverse(policy: Executor, x: Operand) -> None:
    data = in_place(x)
    half = data.size // 2
    front, back = data[:half], data[::-1][:half]
    if front.type is data.type and _swaps_in_place(policy, front, back):
        _swap(policy, front, back)
    else:
        put_back(policy, (_saved(policy, data, data)[::-1], data))


def rotate(policy: Executor, x: Operand, middle: int) -> None:
    data = in_place(x)
    middle = position_in(data.size, middle, "middle")
    saved, rest = _saved(policy, data, data), data.size - middle
    put_back(policy, (saved[middle:], data[:rest]), (saved[:middle], data[rest:]))


def shuffle(policy: Executor, x: Operand, seed: int) -> None:
    """Each member works out where the elements for its own positions come from, and gathers them."""
    data, key, team = in_place(x), shuffling.checked_seed(seed), team_of(policy)
    workspace.check_output(policy, data.element, data)
    if not (pieces := segments_of(policy, data)):
        return

    def sources_of(k: int) -> Range:
        local, (_, start, stop) = local_policy(policy, pieces[k]), pieces[k]
        return workspace.scratch_copy(
            local, converted(shuffling.permutation(local, data.size, key, start, stop - start), INT64)
        )

    found, shuffled = team.each(pieces, sources_of), scratch_like(policy, data.element, data)
    sources = joined(policy, INT64, [(piece.member, piece.size, found.get(k)) for k, piece in enumerate(pieces)])
    copy(policy, ranges.permuted(data, sources), shuffled)
    put_back(policy, (shuffled, data))
