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
from ..compiler.types import Array, Composite, ExceptionClass, Fixed, Memory, Progression, Scalar, Type
from ..support.caches import remembered
from ..support.script import Variable
from ..support.sizes import size_of
from . import analysis
from .capture import Captured


@remembered
def _may_give_sizes(kind: Type) -> bool:
    if isinstance(kind, Composite):
        return any(map(_may_give_sizes, kind.items))
    return isinstance(kind, Array) or (isinstance(kind, Scalar) and kind.kind in "iu")


def _value_of(number: Any) -> int:
    return operator.index(size_of(number) if type(number) is Variable else number)


def _with_constants(snapshot: Captured, parts: Collection[int]) -> Captured:
    """`parts` are positions among those of the snapshot's type."""
    remaining, positions, kept = iter(snapshot.leaves), itertools.count(), []

    def visit(kind: Type) -> Type:
        if isinstance(kind, Composite):
            return kind.with_items(tuple(map(visit, kind.items)))
        wanted = [next(positions) in parts for _ in kind.parts]
        count = 1 if isinstance(kind, Memory | Progression | ExceptionClass) else len(kind.parts)
        leaves = list(itertools.islice(remaining, count))
        if isinstance(kind, Scalar) and kind.kind in "iu" and any(wanted):
            return Fixed(Value(kind, (constant(kind.name, _value_of(leaves[0])),)))
        kept.extend(leaves)
        if not isinstance(kind, Array):
            return kind
        known = list(kind.known or [None] * (2 * kind.layout.rank))
        for axis, extent in enumerate(leaves[0].shape):
            known[axis] = _value_of(extent) if wanted[1 + axis] else known[axis]
        return kind.knowing(tuple(known))

    return Captured(visit(snapshot.type), kept)


def pinned(snapshot: Captured, function: Callable[..., Any], *arguments: Type) -> Captured:
    """Return a snapshot with the constants that `function(snapshot, *arguments)` needs. Its errors can wait."""
    with contextlib.suppress(TypeError):
        while _may_give_sizes(snapshot.type) and (parts := analysis.parts_needed(function, snapshot.type, *arguments)):
            before, snapshot = snapshot, _with_constants(snapshot, parts)
            if snapshot.type is before.type:
                break
    return snapshot
