"""Where a function's paths meet.

A variable that differs between them takes their common type and new storage. A loop's header does not yet know what its
back edges will bring, so it assumes that nothing changes. If that proves wrong, the walk is not `settled`, and starts
again with what it has `Learnt`.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from . import arrays, bounds
from .builder import Builder, compose, zero_of
from .code import Location
from .conversion import convert
from .diagnostics import RefusalError
from .heap import ALIASES, Plan, homes_in, map_locals, require_small, sources_of, static, whole
from .ir import Operand, Value
from .promotion import NEW_HOME, UNBOUND, NoCommonTypeError, join
from .types import NONE, PY_INT, Local, Maybe, Scalar, Type, checked

RESULT = "the result"
Variables = dict[str, Value]
Place = tuple[int, ...]
"""A block's label, after the round of each unrolled loop that it is in."""


@dataclasses.dataclass
class Learnt:
    changing: dict[tuple[Place, str], tuple[Type, frozenset[int]]] = dataclasses.field(default_factory=dict)
    """For each loop header and variable that changes in the loop: its type, and which of its parts change."""
    not_counting: set[tuple[Place, str]] = dataclasses.field(default_factory=set)
    """The loop headers and variables that were taken for counters, and proved not to be."""
    plans: dict[str, Plan] = dataclasses.field(default_factory=dict)
    unrolled: set[int] = dataclasses.field(default_factory=set)


class Edge(NamedTuple):
    block: int
    variables: Variables
    where: Location | None


class Header(NamedTuple):
    entry: Edge
    place: Place
    homes: Collection[str]
    """Those that were there before the loop."""


class Junctions:
    def __init__(self, builder: Builder, learnt: Learnt, lent: Collection[str]) -> None:
        self.builder, self.learnt = builder, learnt
        self.lent = [Local(home, NONE, ()) for home in lent]
        """The caller's arrays, and those of enclosing functions, which last whether or not a variable views them."""
        self.edges: dict[int, list[Edge]] = {}
        self.headers: dict[int, Header] = {}
        """Of the loops that are being compiled."""
        self.settled = True

    def enter(self, place: Place, live: Iterable[str], is_header: bool) -> Variables:
        builder, edges = self.builder, self.edges.pop(place[-1])
        if len(edges) == 1 and not is_header:
            builder.block, builder.where = edges[0].block, edges[0].where
            return dict(edges[0].variables)
        builder.where = edges[-1].where
        homes = {
            name for name in edges[0].variables if name[0] == "@" and all(name in each.variables for each in edges)
        }
        types = {name: self._common(place, name, edges, homes) for name in sorted(live)}
        if self.lent or any(map(homes_in, types.values())):
            edges = [self._with_arrays_moved(edge, types, homes) for edge in edges]
            builder.heap.variables = edges[0].variables
            types |= {
                name: self._common(place, name, edges, None)
                for name in (*builder.heap.reachable([*self.lent, *types.values()]), ALIASES)
            }
        merged = {name: self._merged(place, name, common, edges) for name, common in types.items()}
        entry = Edge(builder.new_block(), merged, builder.where)
        for edge in edges:
            self._connect(edge, entry)
        if is_header:
            self.headers[place[-1]] = Header(entry, place, homes)
        builder.block = entry.block
        return dict(merged)

    def leave(self, label: int, variables: Variables) -> bool:
        """Return whether this has closed a loop."""
        edge = Edge(self.builder.block, variables, self.builder.where)
        if label not in self.headers:
            self.edges.setdefault(label, []).append(edge)
            return False
        entry, place, homes = self.headers[label]
        named = {name: value.type for name, value in entry.variables.items() if name[0] != "@"}
        with_arrays = {
            name for name, kind in named.items() if homes_in(kind) or homes_in(variables.get(name, Value(NONE)).type)
        }
        for name in with_arrays:
            brought = variables.get(name, Value(UNBOUND)).type
            before = self.learnt.changing.get((place, name), (named[name], frozenset[int]()))
            if (
                common := self._housed(place, name, self._join(name, before[0], named[name], brought), homes)
            ) is not named[name]:
                self.learnt.changing[place, name] = common, frozenset(range(len(common.parts)))
                self.settled = False
                return False
        if with_arrays or self.lent:
            edge = self._with_arrays_moved(edge, named, homes)
        for name, assumed in entry.variables.items():
            self._compare(place, name, assumed, edge.variables.get(name, Value(UNBOUND)), name in with_arrays)
        if self.settled:
            self._connect(edge, entry)
            self.builder.routine.back_edges.add(edge.block)
            self.builder.routine.loops = True
        return self.settled

    def _compare(self, place: Place, name: str, assumed: Value, brought: Value, is_typed: bool) -> None:
        """Learn from a value that a back edge brings."""
        before = self.learnt.changing.get((place, name), (assumed.type, frozenset[int]()))
        # Another back edge of this loop may already have widened it.
        common = before[0] if is_typed else self._join(name, before[0], assumed.type, brought.type)
        differing = frozenset(range(len(common.parts)))
        if assumed.type is brought.type is before[0]:
            differing = before[1] | {at for at in differing if assumed.parts[at] != brought.parts[at]}
        if (common, differing) != before:
            self.learnt.changing[place, name] = common, differing
            self.settled = False
        if self._stops_counting(assumed, brought):
            self.learnt.not_counting.add((place, name))
            self.settled = False

    def _common(self, place: Place, name: str, edges: list[Edge], homes: Collection[str] | None) -> Type:
        in_loop = self.learnt.changing.get((place, name), ())[:1]
        common = self._join(name, *in_loop, *(edge.variables.get(name, Value(UNBOUND)).type for edge in edges))
        return common if homes is None else self._housed(place, name, common, homes)

    def _housed(self, place: Place, name: str, common: Type, homes: Collection[str]) -> Type:
        """Give a new home to each array in a variable that does not have the same one on all paths."""
        numbers = itertools.count()

        def housed(array: Local) -> Type:
            home = f"@{place}{name}.{next(numbers)}"
            if array.home in homes:
                return array
            element = join(array.element, self.builder.heap.plan(home).element)
            if None in array.shape:
                return Local(NEW_HOME, element, array.known, array.lists)
            return whole(home, element, array.shape, array.lists)  # type: ignore[arg-type]

        return map_locals(common, housed) if homes_in(common) else common

    def _merged(self, place: Place, name: str, common: Type, edges: list[Edge]) -> Value:
        values = [edge.variables.get(name, Value(UNBOUND)) for edge in edges]
        in_loop, differing = self.learnt.changing.get((place, name), (common, frozenset()))
        if any(value.type is not common for value in values) or in_loop is not common:
            return self.builder.fresh(common)
        columns = enumerate(zip(*(value.parts for value in values), strict=True))
        parts = (
            self.builder.variable(column[0].machine) if at in differing or len(set(column)) > 1 else column[0]
            for at, column in columns
        )
        merged = Value(common, tuple(parts))
        if self.builder.is_exact and common is PY_INT and merged != values[0]:
            self._bound(place, name, merged, values)
        return merged

    def _bound(self, place: Place, name: str, merged: Value, values: list[Value]) -> None:
        known = bounds.hull(*(self.builder.bounds_of(value.parts[0]) for value in values))
        if (place, name) not in self.learnt.changing:
            self.builder.bounded(merged.parts[0], known)
        elif bounds.can_count(known) and (place, name) not in self.learnt.not_counting:
            self.builder.bounded(merged.parts[0], bounds.COUNTER)

    def _stops_counting(self, assumed: Value, brought: Value) -> bool:
        if assumed.type is not PY_INT or not self.builder.bounds_of(assumed.parts[0]).counts:
            return False
        return brought.type is not PY_INT or not bounds.can_count(self.builder.bounds_of(brought.parts[0]))

    def _join(self, name: str, *types: Type) -> Type:
        try:
            common = functools.reduce(join, types)
        except NoCommonTypeError as mismatch:
            what = name if name == RESULT else "this expression" if name[0] in "$." else f"`{name}`"
            raise RefusalError(f"{what} differs between paths, and {mismatch}") from None
        return common if self.builder.is_exact else checked(common)

    def _connect(self, edge: Edge, entry: Edge) -> None:
        builder = self.builder
        builder.block, builder.where = edge.block, edge.where
        targets: list[Operand] = []
        sources: list[Operand] = []
        for name, value in entry.variables.items():
            targets += value.parts
            sources += convert(builder, edge.variables.get(name, Value(UNBOUND)), value.type).parts
        builder.assign(targets, sources)
        builder.append("jump", detail=(entry.block,))

    def _with_arrays_moved(self, edge: Edge, types: dict[str, Type], homes: Collection[str]) -> Edge:
        """Copy the arrays that are to have new homes there, all at once, as `a, b = b, a` needs."""
        builder, heap = self.builder, self.builder.heap
        builder.block, builder.where, heap.site = edge.block, edge.where, (edge.block,)
        variables = heap.variables = dict(edge.variables)
        moves: list[tuple[Local, Value | None]] = []
        for name, kind in types.items():
            if homes_in(kind):
                variables[name] = _with_moves_listed(variables.get(name, Value(UNBOUND)), kind, homes, moves)
        moved = [(target, self._elements(target, source)) for target, source in moves]
        origins = {target.home: sources_of(source.type) if source else () for target, source in moves}
        stayed = heap.reachable(
            [
                *self.lent,
                *(Local(home, NONE, ()) for kind in types.values() for home in homes_in(kind) if home in homes),
            ]
        )
        variables[ALIASES] = heap.aliases_as({home: [home] for home in stayed} | origins)
        for target, elements in moved:
            if elements is not None:
                heap.hold(target.home, target.element, len(elements), elements)
        return edge._replace(variables=variables)

    def _elements(self, target: Local, source: Value | None) -> list[Value] | None:
        """Return None if they are in place already."""
        builder = self.builder
        if source is not None and source.type is target:
            return None
        if source is not None and isinstance(source.type, Scalar):
            if source.known != 0:
                raise RefusalError(f"a variable is {source.type} on one path and {target} on another. Use `np.full`")
            source = None
        if target.home == NEW_HOME:
            static(arrays.shape_of(arrays.as_array(builder, source)) if source else [builder.variable("int64")])
            raise RefusalError("an array has different shapes on different paths")
        shape = static(arrays.shape_of(Value(target)))
        require_small(shape)
        if source is None:
            return [zero_of(target.element)] * math.prod(shape)
        source = source if isinstance(source.type, Local) else arrays.as_array(builder, source)
        for given, wanted in zip(arrays.shape_of(source), arrays.shape_of(Value(target)), strict=True):
            fits = arrays.same_extent(builder, given, wanted)
            arrays.require_fit(builder, fits, "an array must have one shape on all paths", [given], [wanted])
        source = source if arrays.is_short(builder, arrays.shape_of(Value(target))) else arrays.settled(builder, source)
        return [arrays.item(builder, source, each) for each in arrays.positions(shape)]


def _locals_in(kind: Type) -> list[Local]:
    return (
        [kind]
        if isinstance(kind, Local)
        else [each for item in getattr(kind, "items", ()) for each in _locals_in(item)]
    )


def _with_moves_listed(
    value: Value, kind: Type, homes: Collection[str], moves: list[tuple[Local, Value | None]]
) -> Value:
    """Return a value with its arrays in the homes that `kind` gives them."""
    if all(home in homes for home in homes_in(kind)):
        return value
    if isinstance(kind, Local):
        moves.append((kind, value))
        return Value(kind)
    if isinstance(kind, Maybe):
        if value.type is (UNBOUND if kind.unbound else NONE):
            moves += [(each, None) for each in _locals_in(kind) if each.home not in homes]
        elif isinstance(value.type, Maybe) and value.type.unbound == kind.unbound:
            inner = _with_moves_listed(value.items[0], kind.items[0], homes, moves)
            return Value(value.type.with_items((inner.type,)), (value.parts[0], *inner.parts))
        else:
            return _with_moves_listed(value, kind.items[0], homes, moves)
        return value
    pairs = zip(value.items, kind.items, strict=True)  # type: ignore[attr-defined]
    return compose(value.type, [_with_moves_listed(*pair, homes, moves) for pair in pairs])
