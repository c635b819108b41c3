"""The elements of the arrays and lists that a function makes.

Each such array has a *home*, and a value's type says which one it views. So what shares elements with what is known
while compiling, and a home is just a variable of the function, with a name that starts with "@". It holds one of:

- the elements, as plain scalars, which end up in registers;
- cells of private memory, if it is long and is indexed by a number that is not a constant;
- a formula that gives any element on request, if it is a long expression.

When a use needs another of these, `ReplanError` has the function that made the home compiled again.

Where paths bring a variable different homes, the elements are copied to a new one. Python would have shared them, so
the two are *twins*: a write to one makes the other *stale*, and a stale array is refused if it is ever used again.
A formula is stale once what it reads is written.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..support.caches import remembered
from .builder import Builder, index, zero_of
from .conversion import convert, narrowed
from .diagnostics import RefusalError
from .geometry import constants, dense
from .ir import CELLS, Constant, Instruction, Operand, Value, Variable
from .origins import SizeNeededError, origins
from .promotion import NoCommonTypeError, join
from .types import MOST_ELEMENTS, NEVER, Aliases, Array, Composite, Local, Type, checked

MOST_UNROLLED = 36
"""Work on this many elements is spelt out for each, and so needs no memory. That covers a 6 x 6 matrix."""
ALIASES = "@"
OPERAND = -1
"""As a twin: the memory of an element that was handed to the function as a value."""


class Held(Type):
    element: Type
    count: int
    is_in_memory: bool

    @property
    def parts(self) -> tuple[str, ...]:
        return (
            tuple(CELLS + part for part in self.element.parts) if self.is_in_memory else self.element.parts * self.count
        )


class Formula(Composite):
    """A function from indices to an element, and a shape. `strides` make a position of the indices."""

    strides: tuple[int, ...]


class Plan(NamedTuple):
    """What earlier attempts have shown that a home needs."""

    element: Type = NEVER
    shape: tuple[int, ...] | None = None
    lists: int = 1
    is_eager: bool = False
    is_in_memory: bool = False


class ReplanError(Exception):
    def __init__(self, home: str, **change: Any) -> None:
        self.home, self.change = home, change


class UnrollError(Exception):
    """An index would be a constant if these loops, known by their headers, were unrolled."""

    def __init__(self, *headers: int) -> None:
        self.headers = headers


@remembered
def homes_in(kind: Type) -> tuple[str, ...]:
    if isinstance(kind, Composite):
        return tuple(dict.fromkeys(home for item in kind.items for home in homes_in(item)))
    return (kind.home,) if isinstance(kind, Local) else ()


@remembered
def _slots_in(kind: Type) -> frozenset[int]:
    if isinstance(kind, Composite):
        return frozenset[int]().union(*map(_slots_in, kind.items))
    return frozenset(kind.slots if isinstance(kind, Array) else ())


def sources_of(kind: Type) -> set[str | int]:
    """Return the homes and the slots of memory that a value views."""
    return {*homes_in(kind), *_slots_in(kind)}


def map_locals(kind: Type, change: Callable[[Local], Type]) -> Type:
    if isinstance(kind, Composite) and homes_in(kind):
        return kind.with_items(tuple(map_locals(item, change) for item in kind.items))
    return change(kind) if isinstance(kind, Local) else kind


def whole(home: str, element: Type, shape: Sequence[int], lists: int = 0) -> Local:
    return Local(home, element, (0, *shape, *dense(shape)), lists)


def static(
    extents: Sequence[Operand], what: str = "the size of an array or list that a function makes"
) -> tuple[int, ...]:
    if (known := constants(extents)) is None:
        raise SizeNeededError(
            f"{what} must be fixed when the function is compiled. It may come from literals, captured integers and the "
            "lengths of rows, but not from an element's value. Make it as large as it can get, and use a slice of it",
            extents,
        )
    return known


def require_small(shape: Sequence[int]) -> None:
    if math.prod(shape) > MOST_ELEMENTS:
        raise RefusalError(
            f"an array or list that a function makes may have {MOST_ELEMENTS} elements, and this has "
            f"{math.prod(shape)}. Capture a working array with a row for each element, and assign to that row"
        )


class Heap:
    def __init__(self, builder: Builder, plans: Mapping[str, Plan]) -> None:
        self.builder, self.plans = builder, plans
        self.variables: dict[str, Value] = {}
        """Those of the block that is being compiled."""
        self.site: tuple[Any, ...] = ()
        """Where in the function that is. Homes are named after it, so that each attempt gives them the same names."""
        self.changed: set[str] = set()
        self.loops: dict[Operand, tuple[int, Operand]] = {}
        """For the position of each loop that may yet be unrolled: its header, and its number of rounds."""
        self.allocations: list[Instruction] = []
        self._made: dict[Any, int] = {}
        self._cells: dict[tuple[str, Held], tuple[Variable, ...]] = {}

    def new_home(self) -> str:
        number = self._made[self.site] = self._made.get(self.site, -1) + 1
        return f"@{self.site}.{number}"

    def plan(self, home: str) -> Plan:
        return self.plans.get(home, Plan())

    def allocate(
        self, element: Type, shape: Sequence[int], values: Sequence[Value] | None, lists: int = 0, home: str = ""
    ) -> Value:
        """Return a new array of `values`, in C order. With None it is in memory, and is about to be filled."""
        require_small(shape)
        home = home or self.new_home()
        kind = whole(home, join(element, self.plan(home).element), shape, lists)
        self.hold(home, kind.element, math.prod(shape), values)
        return Value(kind)

    def hold(self, home: str, element: Type, count: int, values: Sequence[Value] | None) -> None:
        builder = self.builder
        kind = Held(element, count, values is None or self.plan(home).is_in_memory)
        rows = [convert(builder, value, element).parts for value in values or ()]
        if not kind.is_in_memory:
            self.variables[home] = Value(kind, tuple(itertools.chain.from_iterable(rows)))
            return
        if (home, kind) not in self._cells:
            cells = self._cells[home, kind] = tuple(map(builder.variable, kind.parts))
            self.allocations += [Instruction("cells", (each,), (), max(count, 1)) for each in cells]
        self.variables[home] = Value(kind, self._cells[home, kind])
        for position, parts in enumerate(rows):
            self._put(home, index(position), parts)

    def contents(self, home: str) -> Value:
        held = self.variables[home]
        if home in self.aliases.stale:
            self.make_eager(home, "an operand of this expression has changed since the expression was written")
            raise RefusalError(
                "this array may be another one, or part of one, that has been changed since. "
                "Put `.copy()` where the two were made one, or change it under one name only"
            )
        return held

    def make_eager(self, home: str, reason: str) -> None:
        if isinstance(self.variables[home].type, Formula):
            if math.prod(static(self.variables[home].items[1].parts, f"{reason}, so its size")) > MOST_ELEMENTS:
                raise RefusalError(
                    f"{reason}, and it is too long for a temporary. Assign it to a row of an array first"
                )
            raise ReplanError(home, is_eager=True)

    def read(self, home: str, position: Operand) -> Value:
        """For a home that holds its elements. A position out of range has already been reported."""
        builder, held = self.builder, self.contents(home)
        element, count = held.type.element, held.type.count
        if not count or (isinstance(position, Constant) and not 0 <= position.number < count):
            return zero_of(element)
        if held.type.is_in_memory:
            pairs = zip(element.parts, held.parts, strict=True)
            return Value(element, tuple(builder.emit("get", machine, cells, position) for machine, cells in pairs))
        rows = _rows(held)
        if isinstance(position, Constant):
            return Value(element, rows[position.number])
        self._before_choosing(home, position)
        chosen = rows[0]
        for number, row in enumerate(rows[1:], start=1):
            is_here = builder.compute("eq", position, index(number))
            chosen = tuple(builder.select(is_here, *pair) for pair in zip(row, chosen, strict=True))
        return Value(element, chosen)

    def write(self, home: str, position: Operand, value: Value) -> None:
        """`value` is of the home's type."""
        self.make_eager(home, "this assigns to the result of an expression")
        builder, held = self.builder, self.contents(home)
        self.note_changed(home)
        if isinstance(position, Constant) and not 0 <= position.number < held.type.count:
            return
        if held.type.is_in_memory:
            self._put(home, position, value.parts)
            return
        rows = _rows(held)
        if isinstance(position, Constant):
            rows[position.number] = value.parts
        else:
            self._before_choosing(home, position)
            for number, row in enumerate(rows):
                is_here = builder.compute("eq", position, index(number))
                rows[number] = tuple(builder.select(is_here, *pair) for pair in zip(value.parts, row, strict=True))
        self.variables[home] = Value(held.type, tuple(itertools.chain.from_iterable(rows)))

    def widened(self, kind: Local, value: Value) -> Value:
        """Return a value as an item of a list, whose items take a type that holds all that is put there."""
        value = narrowed(self.builder, value)
        common = common_item(kind.element, value.type)
        if common is not kind.element:
            raise ReplanError(kind.home, element=common)
        return convert(self.builder, value, common)

    def _put(self, home: str, position: Operand, parts: Sequence[Operand]) -> None:
        for cells, part in zip(self.variables[home].parts, parts, strict=True):
            self.builder.append("put", (), (cells, position, part))

    def _before_choosing(self, home: str, position: Operand) -> None:
        if self.variables[home].type.count <= MOST_UNROLLED:
            self.prefer_constant([position])
        elif not self.builder.program.is_differentiating:
            raise ReplanError(home, is_in_memory=True)

    def prefer_constant(self, operands: Iterable[Operand]) -> None:
        """Have loops unrolled, here or in a caller, if that makes constants of these."""
        routine = self.builder.routine
        if any(getattr(each.type, "is_in_memory", False) for each in self.variables.values()):
            return  # Its loops are long, and are slow in any case.
        found = origins(routine, operands, self.loops)
        rounds = [self.loops[each][1] for each in found if each in self.loops]
        if None in found or None in (found := found | origins(routine, rounds, self.loops)):
            return
        loops = [self.loops[each] for each in found if each in self.loops]
        if short := [
            header for header, count in loops if isinstance(count, Constant) and count.number <= MOST_UNROLLED
        ]:
            raise UnrollError(*short)
        routine.steering.update(each for each in found if isinstance(each, Variable) and each not in self.loops)

    @property
    def aliases(self) -> Aliases:
        found: Aliases = self.variables.get(ALIASES, Value(Aliases())).type
        return found

    def relate(self, twins: Iterable[tuple[str, str | int]] = (), stale: Iterable[str] = ()) -> None:
        self.variables[ALIASES] = Value(Aliases(self.aliases.twins.union(twins), self.aliases.stale.union(stale)))

    def twins_of(self, sources: Collection[str | int]) -> set[str | int]:
        found = {other for one, other in self.aliases.twins if one in sources}
        return found | {one for one, other in self.aliases.twins if other in sources}

    def note_copied(self, home: str, sources: Collection[str | int]) -> None:
        """Record that a home has a copy of what Python would have shared."""
        self.relate((home, each) for each in {*sources, *self.twins_of(sources)})

    def note_changed(self, home: str) -> None:
        if any(isinstance(each, int) for each in self.twins_of([home])):
            raise RefusalError(
                "this changes an array that, on some path or as part of a list or a record, is a copy of a row. "
                "Python would change the row too. Use `.copy()` of the row, or assign to the row itself"
            )
        self.changed.add(home)
        self.note_written([home])

    def note_written(self, sources: Collection[str | int]) -> None:
        if sources:
            formulas = (pair for pair in self.variables.items() if isinstance(pair[1].type, Formula))
            stale = {home for home, held in formulas if not sources_of(held.type).isdisjoint(sources)}
            if stale := stale | {each for each in self.twins_of(sources) if isinstance(each, str)}:
                self.relate(stale=stale)

    def reachable(self, kinds: Iterable[Type]) -> list[str]:
        """Return the homes that values need, each after those that its formula reads."""
        found: dict[str, None] = {}
        for home in (home for kind in kinds for home in homes_in(kind)):
            if home not in found:
                found |= dict.fromkeys([*self.reachable([self.variables[home].type]), home])
        return list(found)

    def aliases_as(self, origins: Mapping[str, Collection[str | int]]) -> Value:
        """Return what is known of some homes, each of which takes the place of its `origins`."""
        related = {home: {*sources, *self.twins_of(sources)} for home, sources in origins.items()}
        twins: set[tuple[str, str | int]] = {
            (home, each) for home in origins for each in related[home] if isinstance(each, int)
        }
        for one, other in itertools.product(origins, repeat=2):
            named = {each for each in origins[other] if isinstance(each, str)}
            if named & (related[one] if one != other else self.twins_of(named)):
                twins.add((one, other))
        stale = (home for home, sources in origins.items() if not self.aliases.stale.isdisjoint(sources))
        return Value(Aliases(frozenset(twins), frozenset(stale)))


def _rows(held: Value) -> list[tuple[Operand, ...]]:
    width = len(held.type.element.parts)
    return [held.parts[width * number : width * (number + 1)] for number in range(held.type.count)]


def common_item(*kinds: Type) -> Type:
    """Return the type of a list's items."""
    common: Type = NEVER
    try:
        for kind in kinds:
            common = checked(join(common, kind))
    except NoCommonTypeError as mismatch:
        raise RefusalError(f"the items of a list must share a type, and {mismatch}. Use a tuple") from None
    if homes_in(common):
        raise RefusalError(f"a list cannot hold {common}. Use a tuple, or a list for each field")
    return common
