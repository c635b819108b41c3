"""Relates a captured type to its leaves: which leaf is what, and how they are packed for a kernel."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..compiler import ir
from ..compiler.types import Composite, ExceptionClass, Instance, Layout, Memory, Progression, Scalar, Tuple, Type
from ..memory.buffer import Buffer
from .nodes import Indexed


class Slot(NamedTuple):
    """A leaf that is an array or a range of integers."""

    position: int
    type: Any
    streamed: bool
    """Whether it is accessed only at the index being worked on."""
    captured: bool
    """Whether a function refers to it, as opposed to its being part of an operand."""


def _leaves(root: Type, streamed: bool, captured: bool) -> Iterator[tuple[Type, bool, bool]]:
    if isinstance(root, Instance):
        for name, item in zip(root.cls.field_names, root.items, strict=True):
            yield from _leaves(item, streamed and name in root.cls.streamed, captured or root.cls is Indexed)
    elif isinstance(root, Composite):
        is_operand = isinstance(root, Tuple)
        for item in root.items:
            yield from _leaves(item, streamed and is_operand, captured or not is_operand)
    elif isinstance(root, Scalar):
        yield from [(root, False, captured)] * len(root.parts)
    elif isinstance(root, Memory | Progression | ExceptionClass):
        yield root, streamed, captured


@functools.cache
def slots_of(root: Type) -> tuple[Slot, ...]:
    leaves = enumerate(_leaves(root, True, False))
    return tuple(Slot(position, *leaf) for position, leaf in leaves if not isinstance(leaf[0], Scalar))


def specialise(root: Type, layouts: Mapping[int, Layout]) -> Any:
    """Return the type with each array told its slot and, if `layouts` has one for it, its layout."""
    positions = iter(slot.position for slot in slots_of(root))

    def visit(each: Type) -> Type:
        if isinstance(each, Composite):
            return each.with_items(tuple(map(visit, each.items)))
        if not isinstance(each, Memory | Progression | ExceptionClass):
            return each
        position = next(positions)
        if isinstance(each, Memory):
            return each.placed(layouts.get(position, each.layout), (position,))
        return ExceptionClass(position) if isinstance(each, ExceptionClass) else each

    return visit(root)


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def substituted(leaves: list[Any], varying: Mapping[int, int], values: Sequence[Any]) -> list[Any]:
    """Return the leaves with other numbers, and buffers at other addresses: `values[varying[position]]`."""
    leaves = list(leaves)
    for position, index in varying.items():
        if isinstance(leaf := leaves[position], Buffer):
            moved = leaves[position] = leaf.view(0, leaf.shape, leaf.strides)
            moved.address = values[index]
        else:
            leaves[position] = values[index]
    return leaves


class _Hole(NamedTuple):
    value: int


LAST_VALUE = _Hole(-1)


class Packer:
    """Packs the leaves of a specialised type, and then some more arguments, as a C struct."""

    def __init__(self, root: Type, more: Sequence[Type] = ()) -> None:
        self.struct = ir.packing([*root.parts, *itertools.chain.from_iterable(each.parts for each in more)])
        # From the end, so that expanding one leaf does not move those still to come.
        slots = [(slot.position, slot.type) for slot in reversed(slots_of(root))]
        self._pointers = [position for position, kind in slots if isinstance(kind, Memory) and not kind.layout.rank]
        self._expanding = [(position, kind) for position, kind in slots if position not in self._pointers]

    def pack(self, leaves: list[Any], *more: Any) -> bytes:
        return self.struct.pack(*self._words(leaves), *more)

    def picker(self, leaves: list[Any], varying: Mapping[int, int], *more: Any) -> Callable[[list[Any]], Sequence[Any]]:
        """Return a quick way from values to what `struct` packs for `substituted(leaves, varying, values)`.

        One of the further arguments may be LAST_VALUE.
        """
        holes = [_Hole(index) for index in range(max(varying.values(), default=-1) + 1)]
        words = [*self._words(substituted(leaves, varying, holes)), *more]
        picks = [
            -1 if word is LAST_VALUE else len(words) + word.value if type(word) is _Hole else at
            for at, word in enumerate(words)
        ]
        if len(picks) < 2:  # For which itemgetter gives no tuple.
            return lambda values: [(words + values)[pick] for pick in picks]
        pick = operator.itemgetter(*picks)
        return lambda values: pick(words + values)

    def _words(self, leaves: list[Any]) -> list[Any]:
        words = list(leaves)
        for position in self._pointers:
            words[position] = words[position].address
        for position, kind in self._expanding:
            leaf = words[position]
            if not isinstance(kind, Memory):
                is_range = isinstance(kind, Progression)
                words[position : position + 1] = (
                    (_signed(leaf.start), _signed(leaf.step), len(leaf)) if is_range else ()
                )
            else:
                words[position : position + 1] = leaf.address, *leaf.shape, *leaf.strides
        return words


def part_offsets(root: Type) -> list[int]:
    """Return, for each leaf, the number of its first part."""
    widths = (1 if isinstance(leaf, Scalar) else len(leaf.parts) for leaf, _, _ in _leaves(root, True, False))
    return list(itertools.accumulate(widths, initial=0))


def leaves_of_field(root: Instance, name: str) -> range:
    """Return the positions of the leaves of one field, or none if there is no such field."""
    start = 0
    for field, item in zip(root.cls.field_names, root.items, strict=True):
        stop = start + sum(1 for _ in _leaves(item, True, False))
        if field == name:
            return range(start, stop)
        start = stop
    return range(0)
