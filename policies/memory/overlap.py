"""Finds the operands that share memory."""

import numpy as np

from .buffer import Buffer

# Deciding exactly is NP-hard; past this effort, assume the worst.
_MOST_WORK = 100_000


def same_view(one: Buffer, other: Buffer) -> bool:
    return (one.address, one.shape, one.strides, one.dtype) == (other.address, other.shape, other.strides, other.dtype)


def in_step(one: Buffer, other: Buffer) -> bool:
    """Whether each element of one covers the bytes of the other's element at that position, and no more."""
    same_geometry = one.address == other.address and one.strides == other.strides and one.shape == other.shape
    return same_geometry and one.dtype.itemsize == other.dtype.itemsize


def overlap(one: Buffer, other: Buffer) -> bool:
    (low, high), (other_low, other_high) = one.bounds(), other.bounds()
    if high <= other_low or other_high <= low or not one.size or not other.size:
        return False
    if one.address == other.address:
        return True
    try:
        return bool(np.shares_memory(one.as_numpy(), other.as_numpy(), _MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
