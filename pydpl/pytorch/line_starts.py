"""Tells a kernel, which has only flat positions, where the lines along an axis start."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..policies.compiler import machine
from ..policies.compiler.types import Static
from ..policies.operands.closures import tabulated
from ..policies.operands.ranges import Range

MOST_WITHOUT_DIVISION = 2**30


class Geometry(NamedTuple):
    """A position `i` is first in its line if `(i + shift) % plane < inner`."""

    shift: int
    plane: int
    inner: int
    reciprocal: int
    """Of `plane`, rounded up, in units of 2**-64."""
    last_fraction: int
    """Just under `inner / plane`, in units of 2**-32."""


def geometry_of(shape: Sequence[int], axis: int, is_reversed: bool) -> Geometry:
    plane, inner = math.prod(shape[axis:]), math.prod(shape[axis + 1 :])
    reciprocal = (2**64 // plane + 1 + 2**63) % 2**64 - 2**63
    return Geometry(inner * is_reversed, plane, inner, reciprocal, (inner << 32) // plane - 1)


def _by_fraction(shift: int, plane: int, inner: int, reciprocal: int, last_fraction: int, i: Any) -> Any:
    """A wrapping product is the fraction of its plane that comes before a position. This takes four instructions."""
    product = np.uint64(np.uint32(i) + machine.cast(shift, np.uint32)) * machine.cast(reciprocal, np.uint64)
    return np.uint32(i), np.uint32(machine.shift_right(product, 32)) <= machine.cast(last_fraction, np.uint32)


def _by_division(shift: int, plane: int, inner: int, reciprocal: int, last_fraction: int, i: Any) -> Any:
    return i, machine.remainder(i + shift, plane) < inner


def _marked(locate: Any, geometry: Any, has_init: bool, flat: Any) -> Any:
    i, is_first = locate(*geometry, flat)
    return i, (is_first, is_first & (not has_init))


def marks_of(size: int, geometry: Geometry, is_small: bool, has_init: bool) -> Range:
    """Return each position, with whether it is first in its line, and whether it is also not combined with `init`."""
    return tabulated(
        size, _marked, Static(_by_fraction if is_small else _by_division), tuple(geometry), Static(has_init)
    )


def _line_of(plane: int, inner: int, i: int) -> int:
    return machine.divide(i, plane) * inner + machine.remainder(i, inner)


def lines_of(size: int, geometry: Geometry) -> Range:
    return tabulated(size, _line_of, geometry.plane, geometry.inner)
