"""Relates a captured type to its leaves: which leaf is what, and how they are packed for a kernel."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..compiler.types import (
    SHARED,
    Composite,
    ExceptionClass,
    Instance,
    Layout,
    Member,
    Memory,
    Progression,
    Scalar,
    Tuple,
    Type,
)
from ..support.caches import remembered
from ..support.integers import length_of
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
            yield from _leaves(item, streamed and name in root.cls.streamed, captured or issubclass(root.cls, Indexed))
    elif isinstance(root, Composite):
        is_operand = isinstance(root, Tuple)
        for item in root.items:
            yield from _leaves(item, streamed and is_operand, captured or not is_operand)
    elif isinstance(root, Scalar | Member):
        yield from [(root, False, captured)] * len(root.parts)
    elif isinstance(root, Memory | Progression | ExceptionClass):
        yield root, streamed, captured


@remembered
def slots_of(root: Type) -> tuple[Slot, ...]:
    leaves = enumerate(_leaves(root, True, False))
    return tuple(Slot(position, *leaf) for position, leaf in leaves if not isinstance(leaf[0], Scalar | Member))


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
            return each.placed(layouts.get(position, each.layout), (position, *[SHARED] * (SHARED in each.slots)))
        return ExceptionClass(position) if isinstance(each, ExceptionClass) else each

    return visit(root)


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63 if type(number) is int else number


@remembered
def _word_slots(root: Type) -> tuple[Slot, ...]:
    return slots_of(root)[::-1]  # From the end, so that expanding one leaf does not move those still to come.


def words_of(root: Type, leaves: list[Any]) -> list[Any]:
    """Return a number for each part of a specialised type."""
    words = list(leaves)
    for position, kind, _, _ in _word_slots(root):
        leaf = words[position]
        if isinstance(kind, Memory):
            words[position : position + 1] = leaf.address, *((*leaf.shape, *leaf.strides) if kind.layout.rank else ())
        elif isinstance(kind, Progression):
            words[position : position + 1] = _signed(leaf.start), _signed(leaf.step), length_of(leaf)
        else:
            del words[position]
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
