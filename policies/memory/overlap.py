"""Finds the operands that share memory."""

from typing import Any

import numpy as np

from ..support.script import ARGUMENT
from ..support.sizes import Size, computed, is_late, surely
from .buffer import Buffer
from .mappings import aliases, shift_of

# Deciding exactly is NP-hard; past this effort, assume the worst.
_MOST_WORK = 100_000


def _origins(buffer: Buffer) -> set[Any]:
    return {each for each in buffer.address.terms if each.is_address} if type(buffer.address) is Size else set()  # type: ignore[comparison-overlap,attr-defined,unused-ignore]


def _are_apart(one: Buffer, other: Buffer) -> bool:
    """Whether one lies in memory that the call being planned allocates, and the other does not lie there."""
    if type(one.address) is int and type(other.address) is int:
        return False
    first, second = _origins(one), _origins(other)
    return first.isdisjoint(second) and any(each.stage != ARGUMENT for each in first | second)


def in_step(one: Buffer, other: Buffer) -> bool:
    """Whether each element of one covers the bytes of the other's element at that position, and no more."""
    if one.dtype.itemsize != other.dtype.itemsize or len(one.shape) != len(other.shape) or _are_apart(one, other):
        return False
    pairs = zip((one.address, *one.strides, *one.shape), (other.address, *other.strides, *other.shape), strict=True)
    return all(surely(first == second) for first, second in pairs)


def same_view(one: Buffer, other: Buffer) -> bool:
    return one.dtype == other.dtype and in_step(one, other)


def unaliased(buffer: Buffer) -> Buffer:
    """Return where a buffer counts as lying. It must not be read there."""
    return (
        buffer.view(shift, buffer.shape, buffer.strides) if aliases and (shift := shift_of(buffer.address)) else buffer
    )


def overlap(one: Buffer, other: Buffer) -> bool:
    one, other = unaliased(one), unaliased(other)
    if _are_apart(one, other):
        return False
    (low, high), (other_low, other_high) = one.bounds(), other.bounds()
    if not ((other_low < high) & (low < other_high)) or low == high or other_low == other_high:
        return False
    geometries = [(each.address, each.shape, each.strides, each.dtype) for each in (one, other)]
    is_vague = any(is_late(number) for each in (one, other) for number in (each.address, *each.shape))
    return is_vague or (one.is_dense and other.is_dense) or bool(computed(_share_a_byte, *geometries))


def _share_a_byte(*geometries: Any) -> bool:
    try:
        return bool(np.shares_memory(*(Buffer(*each, owner=None).as_numpy() for each in geometries), _MOST_WORK))  # type: ignore[call-arg,misc,arg-type,unused-ignore]
    except np.exceptions.TooHardError:
        return True
