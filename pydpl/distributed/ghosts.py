"""Reading a distributed table at any indices. A *ghost* is a member's copy of an element that another one owns.

Each member finds the distinct indices outside its own part, asks their owners, and is sent those elements. Kernels then
read its own part where it is, and look any other index up among the ghosts.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..policies import primitives
from ..policies.compiler import machine
from ..policies.compiler.types import INT32, INT64, Node, Static, Type
from ..policies.execution.executor import Executor
from ..policies.operands import folds, ranges
from ..policies.operands.capture import Captured
from ..policies.operands.closures import closure, node, tabulated
from ..policies.operands.order import lower_bound, make_order
from ..policies.operands.ranges import Range
from ..policies.primitives import workspace
from .team import Piece, Team
from .transport import Move, moves_of


class WithGhosts(Node):
    """Stands for the whole table, at the indices that were asked for."""

    own: Any
    start: int
    stop: int
    keys: Any
    count: int
    ghosts: Any
    ascending: Any
    element: Any

    def load(self, at: int) -> Any:
        if self.start <= at < self.stop:
            return self.own.load(at - self.start)
        return _ghost(self.keys, self.count, self.ghosts, self.ascending, self.element, at)


@machine.rare
def _ghost(keys: Any, count: int, ghosts: Any, ascending: Any, element: Any, at: int) -> Any:
    return folds.convert(ghosts.load(lower_bound(keys, 0, count, ascending, np.int64(at))), element)


def _if_distant(key_type: Any, start: int, stop: int, size: int, index: Any) -> Any:
    """An index out of range is left for the kernel that uses it to report."""
    at = np.int64(index) + size * (index < 0)
    is_valid = (index >= -size) & (index < size)
    return bool(is_valid & ((at < start) | (at >= stop))), machine.cast(at, key_type)


def _if_first(keys: Any, i: int) -> Any:
    return bool(i == 0 or keys.load(i - 1) != keys.load(i)), keys.load(i)


def _first_from(keys: Any, count: int, ascending: Any, at: Any) -> Any:
    return np.int64(lower_bound(keys, 0, count, ascending, at))


def _answer(table: Any, start: int, key: Any) -> Any:
    return table.load(int(key) - start)


def _selected(policy: Executor, key_type: Type, judged: Sequence[Range]) -> Range:
    spare, count = workspace.scratch(policy, key_type, sum(each.size for each in judged)), 0
    for each in judged:
        count += primitives.select(policy, each, spare[count:], ranges.discarded(0))
    return spare[:count]


def _distinct_distant(policy: Executor, key_type: Type, indices: Sequence[Range], own: Piece, size: int) -> Range:
    if_distant = closure(_if_distant, Static(key_type), own.start, own.stop, size)
    keys = _selected(policy, key_type, [ranges.mapped(each, if_distant) for each in indices])
    primitives.sort(policy, keys, make_order())
    return _selected(policy, key_type, [tabulated(keys.size, _if_first, keys)])


def tables_with_ghosts(
    team: Team, element: Type, owners: Sequence[Piece], held: Mapping[int, Range], wanted: Mapping[int, list[Range]]
) -> dict[int, Captured]:
    """Return a table for each member of this process, with all that it has `wanted`.

    `owners` cut the table in order, and each member has one, if only an empty one. `held` has those of this process.
    """
    size, ascending = owners[-1].stop, make_order()
    key_type, stored = INT32 if size < 2**31 else INT64, ranges.stored_type(element)
    largest = {owners[k].member: k for k in sorted(held, key=lambda k: owners[k].size)}
    edges = ranges.as_input(np.array([*(owner.start for owner in owners), size]))
    keys: dict[int, Range] = {}

    def ask(member: int) -> list[int]:
        policy, own = team.local(member), owners[largest[member]]
        found = keys[member] = _distinct_distant(policy, key_type, wanted.get(member, ()), own, size)
        cuts = ranges.mapped(edges, closure(_first_from, found, found.size, ascending))
        return workspace.downloaded(workspace.scratch_copy(Executor(policy._queue), cuts)).tolist()

    everyones = team.shared("the numbers of requests", team.each_member(ask))
    requests = [
        (member, k, slice(cuts[k], cuts[k + 1]))
        for member, cuts in enumerate(everyones)
        for k in (range(len(owners)) if member in keys else held)
        if cuts[k] < cuts[k + 1]
    ]
    inboxes = {
        (member, k): workspace.scratch(team.local(owners[k].member), key_type, part.stop - part.start)
        for member, k, part in requests
        if k in held
    }
    ghosts = {member: workspace.scratch(team.local(member), stored, each.size) for member, each in keys.items()}
    outward, homeward = list[Move](), list[Move]()
    for member, k, part in requests:
        outward += moves_of(
            member, keys[member][part] if member in keys else None, owners[k].member, inboxes.get((member, k))
        )
    team.transport.move(outward)

    def answer(number: int) -> Range:
        member, k, _ = requests[number]
        answers = ranges.mapped(inboxes[member, k], closure(_answer, held[k], owners[k].start))
        return workspace.scratch_copy(team.local(owners[k].member), answers)

    answers = team.each([owners[k] for _, k, _ in requests], answer)
    for number, (member, k, part) in enumerate(requests):
        homeward += moves_of(
            owners[k].member, answers.get(number), member, ghosts[member][part] if member in keys else None
        )
    team.transport.move(homeward)
    return {
        member: node(
            WithGhosts,
            held[k],
            *owners[k][1:],
            keys[member],
            keys[member].size,
            ghosts[member],
            ascending,
            Static(element),
        )
        for member, k in largest.items()
    }
