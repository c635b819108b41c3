"""Compiles a function for the values of the captured integers and lengths that the sizes of its arrays depend on.

All others stay arguments. Taking the value of a length while a call is planned makes the plan hold for that value only.
"""

import contextlib
import itertools
import operator
from collections.abc import Callable, Collection
from typing import Any

from ..compiler.builder import constant
from ..compiler.ir import Value
from ..compiler.types import (
    MOST_ELEMENTS,
    SHARED,
    Array,
    Composite,
    ExceptionClass,
    Fixed,
    Memory,
    Progression,
    Scalar,
    Type,
)
from ..memory.buffer import Buffer
from ..memory.overlap import overlap, same_view
from ..support.caches import remembered
from ..support.script import Variable
from ..support.sizes import size_of
from . import analysis
from .capture import Captured
from .slots import slots_of


@remembered
def _may_give_sizes(kind: Type) -> bool:
    if isinstance(kind, Composite):
        return any(map(_may_give_sizes, kind.items))
    return isinstance(kind, Array) or (isinstance(kind, Scalar) and kind.kind in "iu")


def _value_of(number: Any) -> int:
    return operator.index(size_of(number) if type(number) is Variable else number)


def _with_constants(snapshot: Captured, parts: Collection[int], is_needed: bool) -> Captured:
    """`parts` are positions among those of the snapshot's type. If not needed, only short, dense rows are taken."""
    remaining, positions, kept = iter(snapshot.leaves), itertools.count(), []

    def visit(kind: Type) -> Type:
        if isinstance(kind, Composite):
            return kind.with_items(tuple(map(visit, kind.items)))
        wanted = [next(positions) in parts for _ in kind.parts]
        count = 1 if isinstance(kind, Memory | Progression | ExceptionClass) else len(kind.parts)
        leaves = list(itertools.islice(remaining, count))
        if isinstance(kind, Scalar) and kind.kind in "iu" and any(wanted) and is_needed:
            return Fixed(Value(kind, (constant(kind.name, _value_of(leaves[0])),)))
        kept.extend(leaves)
        if not isinstance(kind, Array):
            return kind
        known = list(kind.known or [None] * (2 * kind.layout.rank))
        for axis, extent in enumerate(leaves[0].shape):
            if wanted[1 + axis] and (is_needed or extent <= MOST_ELEMENTS):
                known[axis] = _value_of(extent)
        has_strides = known and type(leaves[0]) is Buffer  # A distributed array has none.
        if wanted[-1] and not is_needed and has_strides and leaves[0].strides[-1] == kind.dtype.itemsize:
            known[-1] = kind.dtype.itemsize
        return kind.knowing(tuple(known))

    return Captured(visit(snapshot.type), kept)


def _with_aliases_marked(snapshot: Captured, written: Collection[int]) -> Captured:
    """Binding copies any other array that a write could reach."""
    slots = [slot for slot in slots_of(snapshot.type) if isinstance(slot.type, Memory)]
    arrays = {slot.position: snapshot.leaves[slot.position] for slot in slots if type(slot.type) is Array}
    shared = set()
    for (one, first), (other, second) in itertools.permutations(arrays.items(), 2):
        if one in written and (overlap(first, second) if other in written else same_view(first, second)):
            shared |= {one, other}
    positions = iter(slot.position for slot in slots)

    def visit(kind: Type) -> Type:
        if isinstance(kind, Composite):
            return kind.with_items(tuple(map(visit, kind.items)))
        return kind.placed(kind.layout, (SHARED,)) if isinstance(kind, Memory) and next(positions) in shared else kind

    return Captured(visit(snapshot.type), snapshot.leaves)


def pinned(snapshot: Captured, function: Callable[..., Any], *arguments: Type) -> Captured:
    """Return a snapshot with all that `function(snapshot, *arguments)` must know. Its errors can wait."""
    before = None
    with contextlib.suppress(TypeError):
        while _may_give_sizes(snapshot.type) and snapshot.type is not before:
            before, (result, parts, watched) = snapshot.type, analysis.typing_of(function, snapshot.type, *arguments)
            if parts:
                snapshot = _with_constants(snapshot, parts, result is None)
            if watched and snapshot.type is before:
                snapshot = _with_aliases_marked(snapshot, watched)
    return snapshot
