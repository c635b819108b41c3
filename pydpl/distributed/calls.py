"""One call that involves a team: its arguments are agreed on, and the way to run it is chosen."""

import contextlib
import inspect
import itertools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..algorithms.maps import copy
from ..policies.calls import creation as arrays
from ..policies.calls.dispatch import Algorithm
from ..policies.calls.parts import reads_no_element
from ..policies.compiler.journals import Cells
from ..policies.compiler.types import Stream
from ..policies.execution.executor import Executor
from ..policies.execution.journals import Console
from ..policies.memory.buffer import Buffer
from ..policies.operands import ranges
from ..policies.operands.ranges import Range
from ..policies.operands.rows import has_arrays
from ..policies.operands.slots import Slot
from ..policies.support.errors import AccessError, DistributedOperandError, ReadOnlyError
from . import creation
from .algorithms import FOR_ARRAYS_TOO, IN_ONE_PASS, TEAM_VERSIONS, axes
from .collecting import run_collected
from .cutting import cut, guides_in
from .moving import collected
from .operands import (
    Arguments,
    arrays_of,
    as_ranges,
    changed,
    described,
    ranges_among,
    snapshots_in,
    streamed_spreads,
)
from .placement import can_be_written
from .spread import Spread
from .team import Team

_CREATORS: dict[Any, Callable[..., Any]] = {
    inspect.unwrap(arrays._asarray): creation.asarray,
    inspect.unwrap(arrays._empty): creation.empty,
    inspect.unwrap(arrays._zeros): creation.zeros,
    inspect.unwrap(creation.from_segments): creation.from_segments,
}
_NOT_LINED_UP = ("indices", "offsets", "right")
_CAPTURED = ", under a distributed policy,"


def run(team: Team, strict: bool, algorithm: Algorithm, frozen: Callable[[], Arguments]) -> Any:
    """Run an algorithm under a team. Taking the arguments may fail, so that too is done within the call."""
    function, written = algorithm.body, algorithm.written
    arguments: Arguments = {}
    rearranged = () if function in IN_ONE_PASS else written - {"out"}

    def adopt(slot: Slot, leaf: Buffer) -> Buffer:
        return team.adopted(leaf) if isinstance(leaf, Spread) else leaf

    def at_hand(slot: Slot, leaf: Buffer) -> Buffer:
        """A function may want any element of what it has captured, in any member."""
        if not slot.captured or type(slot.type) is Cells:
            return leaf
        view = collected(leaf, strict) if isinstance(leaf, Spread) else leaf.labelled(leaf.label)
        view.label, view.writable = leaf.label + _CAPTURED, False
        return view

    def take_arguments() -> str:
        arguments.update(frozen())
        if reads_no_element(function, arguments):
            return function.__name__
        arguments.update({name: changed(as_ranges(name, each, written), adopt) for name, each in arguments.items()})
        return described(function.__name__, arguments, rearranged) if team.transport.spans_processes else ""

    def work() -> Any:
        if reads_no_element(function, arguments):
            return function(team.local(next(iter(team.policies)), strict), **arguments)
        taken = {name: changed(each, at_hand) for name, each in arguments.items()}
        try:
            if function in _CREATORS:
                return _CREATORS[function](team.policy(), **taken)
            with Console():
                return _run_algorithm(team, strict, function, taken, written)
        except ReadOnlyError as error:
            if not error.label.endswith(_CAPTURED):
                raise
            raise ValueError(
                f"The function writes to {error.label.removesuffix(_CAPTURED)}, by an assignment or an atomic. "
                "Under a distributed policy captured arrays are read-only, because each rank or device may have its "
                "own copy. Use histogram, reduce or scatter, or run the function on each of `x.segments` under a "
                "plain policy and combine the results."
            ) from None

    return team.transport.call(take_arguments, work)


def _run_algorithm(
    team: Team, strict: bool, function: Callable[..., Any], arguments: Arguments, written: Collection[str]
) -> Any:
    operands = ranges_among(arguments)
    home = _home(team, operands)
    if home is not None:
        for _, operand in operands:
            operand.home = home
    if home is not None or not team.transport.spans_processes:
        # Raised, alike in every process and before any write, where an operand is needed whole after all.
        with contextlib.suppress(DistributedOperandError):
            if (version := _version_for(function, arguments, written, home is not None)) is not None:
                if strict:
                    _require_aligned(team, [operand for name, operand in operands if name not in _NOT_LINED_UP])
                return version(team.policy(strict))
    if home is None or not home.parts:  # Otherwise the processes agree as they collect.
        team.agree("its start")
    return run_collected(team.local(next(iter(team.policies)), strict), function, arguments, written, home)


def _home(team: Team, operands: list[tuple[str, Range]]) -> Spread | None:
    """Return what a new result is cut like, or None if the operands are all plain arrays, and so is the result."""
    arrays = (leaf for _, operand in operands for _, leaf in arrays_of(operand))
    for candidate in itertools.chain(*(guides_in(each.type, each.leaves) for _, each in operands), arrays):
        if isinstance(candidate, Spread):
            return candidate
    is_plain = any(operand.home is not None for _, operand in operands)
    return None if is_plain else Spread(team, [], np.dtype(bool))


def _version_for(
    function: Callable[..., Any], arguments: Arguments, written: Collection[str], is_distributed: bool
) -> Callable[[Executor], Any] | None:
    """Return how to run an algorithm where the segments live, or None if its operands have to be collected."""
    operands = ranges_among(arguments)
    for name, operand in operands:
        for slot, leaf in arrays_of(operand) if name in written else ():
            is_whole_rows = function in IN_ONE_PASS or arguments.get("axis") is not None
            is_cut = can_be_written(operand.type, slot, leaf) and (is_whole_rows or len(leaf.shape) == 1)
            if not slot.captured and not is_cut:
                return None
    if not is_distributed and any(len(operand.shape) != 1 for _, operand in operands):
        return None
    if arguments.get("axis") is not None and operands and not axes.covers_all(arguments):
        return axes.version_for(function, arguments, written)
    if function not in TEAM_VERSIONS or (
        function not in FOR_ARRAYS_TOO and any(_holds_arrays(each) for _, each in operands)
    ):
        return None
    given = {name: each for name, each in arguments.items() if name != "axis"}
    return lambda policy: TEAM_VERSIONS[function](policy, **given)


def _holds_arrays(operand: Range) -> bool:
    return type(operand.type) is not Stream and ranges.supports(operand.type, "load") and has_arrays(operand.element)


def _require_aligned(team: Team, operands: list[Range]) -> None:
    spreads = [
        spread for operand in operands if operand.size == operands[0].size for spread in streamed_spreads(operand)
    ]
    for piece in cut(team, operands[0].size, spreads) if spreads else ():
        for spread in spreads:
            part = spread.part_at(piece.start)
            if not team.reaches(piece.member, part):
                home = _where(team, part.member, part.buffer)
                raise AccessError(
                    f"Elements {piece.start} to {piece.stop} of {spread.label} are on {home}, "
                    f"which a strict policy cannot reach from {_where(team, piece.member, None)}. "
                    "Line the segments up with dpl.asarray(array, team, sizes=...), or leave out `.strict`."
                )


def _where(team: Team, member: int, buffer: Buffer | None) -> str:
    if team.transport.spans_processes:
        return f"rank {member}"
    return str((buffer or team.policies[member]._queue).place)


def run_under_plain_policy(policy: Executor, algorithm: Algorithm, arguments: Arguments) -> Any:
    """Run a call again, with its distributed operands collected. It has written nothing so far."""
    function, written = algorithm.body, algorithm.written
    arguments = {name: as_ranges(name, each, written) for name, each in arguments.items()}
    leaves = [leaf for each in arguments.values() for snapshot in snapshots_in(each) for _, leaf in arrays_of(snapshot)]
    team = next(leaf.team for leaf in leaves if isinstance(leaf, Spread))
    adopted = {
        name: changed(each, lambda _, leaf: team.adopted(leaf) if isinstance(leaf, Spread) else leaf)
        for name, each in arguments.items()
    }
    first = next((leaf for _, operand in ranges_among(adopted) for _, leaf in arrays_of(operand)), None)
    team.transport.stream.drain()

    def work() -> Any:
        if function is inspect.unwrap(arrays._asarray):
            whole = run_collected(policy, copy, {"x": adopted.pop("x")}, (), None)
            return function(policy, x=whole, **adopted)
        return run_collected(policy, function, adopted, written, first if isinstance(first, Spread) else None)

    return team.transport.call(lambda: described(function.__name__, adopted, written - {"out"}), work)
