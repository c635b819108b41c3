"""Plans for those maps and reduces of MPI ranks in which no element changes owner.

The first call of a kind is cut into pieces in the general way. This rank's one job is then kept, with gaps for the
segments and for the numbers that functions capture. Readers find it again, as they do any other plan.

Invariant: a plan takes the same rounds, under the same names, as the general way. So each rank decides alone whether it
has one, and ranks that disagree or fail are found out as in any other call. A plan holds no array.
"""

import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..algorithms import maps
from ..policies.compiler.types import Type
from ..policies.execution.plan import HOST_WORK
from ..policies.memory.buffer import Buffer, NDArray, address_of
from ..policies.operands import folds
from ..policies.operands.ranges import as_element
from ..policies.operands.reading import UnusualError
from ..policies.operands.transcript import Transcript
from ..policies.support.script import ARGUMENT, function_of, variables_in
from .array import DistributedArray, allocated
from .jobs import Work
from .operands import Arguments, bodies_of
from .tapes import REDUCES, gives_one_value, places_of
from .team import Team

PLANNED = bodies_of(maps, "for_each transform fill generate") | REDUCES
"""Not `copy`, whose rounds depend on whether its work is being noted."""
_MOST_PLANS = 64
"""For one signature."""
_FUNCTIONS = ("f", "op")
_bits_of = struct.Struct("d").pack


class Values(NamedTuple):
    """What may differ between the calls of one plan."""

    segments: tuple[NDArray, ...]
    captured: tuple[list[Any], ...]
    """The leaves of each function that has any."""
    out: Any


class SegmentTranscript(Transcript):
    """Follows calls whose only arrays are distributed ones, with a NumPy array for this rank's segment."""

    def __init__(self, team: Team) -> None:
        super().__init__(team.place)
        self._team, self._segments, self._cuts = team, dict[str, NDArray](), list[str]()

    def _refuse(self, *given: Any, **named: Any) -> NoReturn:
        raise UnusualError

    array = buffer = future = stored = _refuse

    def own_range(self, at: str, operand: Any) -> None:
        (member,) = self._team.policies
        if type(operand) is not DistributedArray or operand._team is not self._team or operand._keys:
            raise UnusualError
        self.require(at, "type({0}) is {1} and {0}._team is {2} and not {0}._keys", DistributedArray, self._team)
        if type(segment := operand._segments[member]) is not np.ndarray:
            raise UnusualError
        self._cuts.append(self.value(f"{at}._cut", operand._cut).text)
        where = self.follow(at, f"{{}}._segments[{member}]")
        # A job does not say which operand a buffer came from, so a plan holds only while the same ones are one array.
        for name, other in self._segments.items():
            self.require(where, f"{{0}} is {'not ' * (other is not segment)}{name}")
        if not any(other is segment for other in self._segments.values()):
            Transcript.array(self, where, segment, "a segment")
            self._segments[where] = segment

    def _key(self, varying: set[str]) -> list[str]:
        """Return an expression for each value that a plan holds for."""
        key = list(self._cuts)
        for name, variable in self.values.items():
            example = variable.example
            is_operand = isinstance(example, np.ndarray | tuple | range) or hasattr(type(example), "_pydpl_range")
            if not (is_operand or variable.is_address or name in varying):
                key.append(f"{self.script.source(_bits_of)}({name})" if type(example) is float else name)
        return key

    def start_for(self, body: Any, arguments: Arguments) -> Callable[..., Any]:
        """Return what hands the values of a call that this transcript can read to `policy._take`."""
        if not self._segments or (body in REDUCES and not gives_one_value(arguments)):
            return lambda *values: HOST_WORK
        source, out = self.script.source, arguments.get("out")
        functions = [each for each in map(arguments.get, _FUNCTIONS) if each is not None and each.leaves]
        captured = source(tuple(each.leaves for each in functions))
        key, segments = (
            f"({''.join(f'{each}, ' for each in names)})"
            for names in (self._key(variables_in([captured])), self._segments)
        )
        values = f"{source(Values)}({segments}, {captured}, {source(getattr(out, 'original', None))})"
        plans = self.script.constant(Plans([each.type for each in functions]))
        lines = [*self.script.lines[ARGUMENT], f"return policy._take({plans}, {key}, {values})"]
        return function_of(["policy", *self.values], lines, dict(self.script.constants))


class Plans(dict[Any, "Plan"]):
    """Those of one signature, by their keys. `functions` are the types of its functions that capture something."""

    def __init__(self, functions: list[Type]) -> None:
        self.functions = functions


class Plan:
    def __init__(self, work: Work, firsts: list[int], segments: list[NDArray], values: Values, result: Any) -> None:
        self._work, self._firsts = work, firsts
        self._leaves = next(iter(work.placement.leaves.values()), [])
        owners = list(map(id, segments))
        self._gaps = [
            (
                position,
                owners.index(id(leaf.owner)),
                leaf.address - address_of(leaf.owner),
                leaf.shape,
                leaf.strides,
                leaf.dtype,
                leaf.writable,
                leaf.label,
            )
            for position, leaf in enumerate(self._leaves)
            if isinstance(leaf, Buffer)
        ]
        self._element = as_element(result, "a total").type if work.info.primitive == "reduce" else None
        is_new = len(segments) > len(values.segments)
        self._new = (result._sizes, result.dtype, result._row_shape) if is_new else None
        work.keep_without_arrays()

    def run(self, values: Values) -> Any:
        work = self._work
        return work.team.transport.call(lambda: work.call_name, functools.partial(self._within_call, *values))

    def _within_call(self, segments: tuple[NDArray, ...], captured: tuple[list[Any], ...], result: Any) -> Any:
        work, leaves = self._work, self._leaves
        if self._new is not None:
            result = allocated(work.team, *self._new)
            segments = (*segments, *result._segments.values())
        for first, numbers in zip(self._firsts, captured, strict=True):
            work.replace(first, numbers)
        try:
            for position, index, offset, shape, strides, dtype, writable, label in self._gaps:
                owner = segments[index]
                leaves[position] = Buffer(address_of(owner) + offset, shape, strides, dtype, owner, writable, label)
            if self._element is not None:
                return folds.decode(self._element, iter(work.reduce()))
            work.for_each()
            return result
        finally:
            for gap in self._gaps:
                leaves[gap[0]] = None


class Planning:
    """Stands for a policy while a call that has just been made is read, and keeps a plan of its `work` if it can."""

    def __init__(self, policy: Any, work: Work, result: Any) -> None:
        self._plans, self._queue, self._work, self._result = policy._plans, policy._queue, work, result

    def _take(self, plans: Plans, key: Any, values: Values) -> None:
        work, result, segments = self._work, self._result, list(values.segments)
        if work.info.primitive == "for_each" and result is not values.out:
            if type(result) is not DistributedArray or values.out is not None:
                return
            segments += result._segments.values()
        places = [list(places_of(each, work.info.type)) for each in plans.functions]
        firsts = [each[0] for each in places if len(each) == 1]
        buffers = (each for leaves in work.placement.leaves.values() for each in leaves if isinstance(each, Buffer))
        if len(set(firsts)) == len(places) and {id(each.owner) for each in buffers} <= set(map(id, segments)):
            if len(plans) >= _MOST_PLANS:
                plans.clear()
            plans[key] = Plan(work, firsts, segments, values, result)
