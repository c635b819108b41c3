"""The least and the greatest value that an integer can have, so that checks which cannot fail are left out."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from .ir import size_of


class Bounds(NamedTuple):
    low: Any
    high: Any
    counts: bool = False
    """Whether the value started small and has only moved in small steps, as a loop's counter does."""

    def within(self, other: "Bounds") -> bool:
        return bool(other.low <= self.low and self.high <= other.high)

    @property
    def magnitude(self) -> Any:
        return max(-self.low, self.high)


UNBOUNDED = Bounds(-math.inf, math.inf)
COUNTER = Bounds(-(2**62), 2**62, True)
"""To leave these bounds a counter would need 2**54 steps, one after another, which take months."""
_COUNTER_START, _COUNTER_STEP = 2**53, 256


@functools.cache
def of_machine(machine: str) -> Bounds:
    if machine == "bool":
        return Bounds(0, 1)
    span = 1 << 8 * size_of(machine)
    return Bounds(-span // 2, span // 2 - 1) if machine.startswith("int") else Bounds(0, span - 1)


def can_count(start: Bounds) -> bool:
    return start.counts or start.magnitude <= _COUNTER_START


def hull(*several: Bounds) -> Bounds:
    if any(each.counts for each in several) and all(map(can_count, several)):
        return COUNTER
    return Bounds(min(each.low for each in several), max(each.high for each in several))


def of_range(start: Bounds, step: Bounds, length: Bounds) -> Bounds:
    """Return the bounds of the items that a loop over a `range` reaches."""
    if length.low == length.high:
        return after("add", start, after("multiply", step, Bounds(0, max(length.high - 1, 0))))
    return COUNTER if can_count(start) and step.magnitude <= _COUNTER_STEP else UNBOUNDED


def _corners(function: Callable[[Any, Any], Any], a: Bounds, b: Bounds) -> Bounds:
    results = list(itertools.starmap(function, itertools.product(a[:2], b[:2])))
    return Bounds(min(results), max(results))


def after(name: str, a: Bounds, b: Bounds) -> Bounds:
    """Return the bounds of the Python operator behind `np.<name>`. A shift's count or an exponent is not negative."""
    if name == "remainder":
        return Bounds(min(0, b.low + 1), max(0, b.high - 1))
    if name == "bitwise_and" and (masks := [each.high for each in (a, b) if each.low >= 0]):
        return Bounds(0, min(masks))
    if UNBOUNDED in (a, b):
        return UNBOUNDED
    match name:
        case "add" | "subtract" if any(x.counts and y.magnitude <= _COUNTER_STEP for x, y in ((a, b), (b, a))):
            return COUNTER
        case "add" | "subtract" | "multiply":
            return _corners(getattr(operator, name[:3]), a, b)
        case "floor_divide" if b.low > 0:
            return _corners(operator.floordiv, a, b)
        case "floor_divide":
            return hull(a, Bounds(0, 0)) if b.low == 0 else Bounds(-a.magnitude, a.magnitude)
        case "right_shift":
            return _corners(operator.rshift, a, Bounds(max(b.low, 0), min(max(b.high, 0), 64)))
        case "left_shift" if b.high < 64:
            return _corners(operator.lshift, a, Bounds(max(b.low, 0), max(b.high, 0)))
        case "power" if b.high < 64:
            most = max(a.magnitude, 1) ** max(b.high, 0)
            return Bounds(0 if a.low >= 0 else -most, most)
        case "bitwise_and" | "bitwise_or" | "bitwise_xor":
            span = 1 << max(max(each.high, ~each.low).bit_length() for each in (a, b))
            return Bounds(0 if min(a.low, b.low) >= 0 else -span, span - 1)
    return UNBOUNDED
