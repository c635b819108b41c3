"""Recordings under a team. A recorded map or reduce is cut up once, and later rounds only repeat its moves and kernels.

What is kept of such a call is a *tape*. A run whose calls all have one is a single call to the other ranks, in which a
map that cannot fail and needs no halo takes no message at all.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..algorithms import folds, maps
from ..policies.compiler.types import Type
from ..policies.operands import folds as operators
from ..policies.operands.arguments import is_awaiting
from ..policies.operands.capture import Captured
from ..policies.operands.ranges import as_element
from ..policies.operands.reading import Reading
from .cutting import leaf_count, members_of
from .jobs import Work, with_work_noted
from .operands import Arguments, arrays_of, as_ranges, bodies_of, snapshots_in
from .spread import Spread
from .team import Team

_MAPS = bodies_of(maps, "for_each transform copy fill generate")
REDUCES = bodies_of(folds, "reduce transform_reduce")


class _Tape:
    """`functions` are the arguments that capture futures, with the first of their leaves among the job's."""

    def __init__(self, arguments: Arguments, work: Work, functions: dict[str, int], result: Any) -> None:
        self.arguments, self._work, self._functions, self._result = arguments, work, functions, result
        self._element = as_element(result, "a total").type if work.info.primitive == "reduce" else None

    def play(self, call: Any, reading: Reading) -> Any:
        for name, first in self._functions.items():
            self._work.replace(first, call.algorithm.roles[name](reading, "", self.arguments[name], name).leaves)
        carry = self._work.again()
        return self._result if self._element is None else operators.decode(self._element, iter(carry))


def places_of(wanted: Type, kind: Type, first: int = 0) -> Iterator[int]:
    if kind is wanted:
        yield first
    for item, start, _ in members_of(kind) if leaf_count(kind) >= leaf_count(wanted) else ():
        yield from places_of(wanted, item, first + start)


def gives_one_value(arguments: Arguments) -> bool:
    """Whether a reduce with these arguments returns its total, and no array."""
    return all(arguments.get(name) is None for name in ("axis", "out")) and not arguments.get("keepdims")


def _can_be_taped(call: Any, arguments: Arguments) -> bool:
    if any(is_awaiting(each) and type(each) is not Captured for each in arguments.values()):
        return False
    if call.algorithm.body in REDUCES:
        return gives_one_value(arguments) and not is_awaiting(arguments.get("init"))
    return call.algorithm.body in _MAPS and not call.makes_arrays and not is_awaiting(arguments.get("value"))


def _run_and_tape(call: Any, arguments: Arguments, reading: Reading) -> Any:
    call.tape, frozen = None, call.algorithm.frozen(reading, arguments)
    if not _can_be_taped(call, arguments):
        return call.algorithm.call(call.policy, **frozen)
    result, works = with_work_noted(functools.partial(call.algorithm.call, call.policy, **frozen))
    # A distributed array that is captured has to be collected each time.
    operands = (
        each for name, given in frozen.items() for each in snapshots_in(as_ranges(name, given, call.algorithm.written))
    )
    is_collected = any(
        slot.captured and isinstance(leaf, Spread) for each in operands for slot, leaf in arrays_of(each)
    )
    if len(works) == 1 and works[0].is_repeatable and not is_collected:
        awaiting = [name for name, each in arguments.items() if is_awaiting(each)]
        places = {name: list(places_of(frozen[name].type, works[0].info.type)) for name in awaiting}
        if all(len(each) == 1 for each in places.values()):
            call.tape = _Tape(arguments, works[0], {name: each[0] for name, each in places.items()}, result)
    return result


def repeat(
    team: Team, calls: Sequence[tuple[Any, Arguments]], times: int, values: dict[Any, Any], read: Callable[[], Reading]
) -> None:
    """Make recorded calls `times` over, leaving each one's result in `values`, where the readings find it."""

    def play(chosen: Sequence[Any], rounds: int) -> None:
        for _ in range(rounds):
            for call in chosen:
                values[call] = call.tape.play(call, read())

    def play_if_all_are_taped(rounds: int) -> list[bool]:
        own = [call.tape is not None and call.tape.arguments is arguments for call, arguments in calls]
        everyones = team.shared("the tapes", {team.transport.own_members[0]: own})
        if all(are_taped := list(map(all, zip(*everyones, strict=True)))):
            play([call for call, _ in calls], rounds)
        return are_taped

    def as_one_call(work: Callable[[], Any]) -> Any:
        team.stream.drain()
        return team.transport.call(lambda: name, work)

    name = f"a recording of {', '.join(call.algorithm.body.__name__ for call, _ in calls)}, {times} times"
    for done in range(times):
        if done < 2 and all(are_taped := as_one_call(functools.partial(play_if_all_are_taped, times - done))):
            return
        for (call, arguments), is_taped in zip(calls, are_taped, strict=True):
            if is_taped:
                as_one_call(functools.partial(play, [call], 1))
            else:
                values[call] = _run_and_tape(call, arguments, read())
