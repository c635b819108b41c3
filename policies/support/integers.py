"""`range`, with bounds that may be sizes."""

from typing import Any

from .script import Script
from .sizes import as_integer, divide_up, is_symbolic, larger, smaller


class SizedRange:
    """What `integers` gives where a `range` would need the values. To type checkers it is one."""

    __slots__ = ("length", "start", "step")

    def __init__(self, start: int, length: int, step: int) -> None:
        self.start, self.length, self.step = start, length, step

    def _pydpl_source(self, script: Script) -> str:
        return script.call(integers, self.length, self.start, self.step)


def integers(length: int, start: int = 0, step: int = 1) -> Any:
    if is_symbolic(length) or is_symbolic(start) or is_symbolic(step):
        return SizedRange(start, length, step)
    return range(start, start + length * step, step)


def length_of(sequence: Any) -> Any:
    return len(sequence) if type(sequence) is range else sequence.length


def sliced(sequence: Any, part: slice) -> Any:
    """Return `sequence[part]`. The start of an empty result may be anywhere."""
    if type(sequence) is range and not any(map(is_symbolic, (part.start, part.stop, part.step))):
        return sequence[part]
    length, step = length_of(sequence), 1 if part.step is None else as_integer(part.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if step > 0:
        first = 0 if part.start is None else _from_start(part.start, length, 0)
        distance = (length if part.stop is None else smaller(_from_start(part.stop, length, 0), length)) - first
    else:
        first = length - 1 if part.start is None else smaller(_from_start(part.start, length, -1), length - 1)
        distance = first - (-1 if part.stop is None else _from_start(part.stop, length, -1))
    if type(distance - length) is not int or distance - length:
        distance = larger(distance, 0)
    count = divide_up(distance, step if step > 0 else -step)
    return integers(count, sequence.start + first * sequence.step, sequence.step * step)


def _from_start(position: Any, length: int, least: int) -> Any:
    position = as_integer(position)
    return larger(position + length, least) if position < 0 else position


def require_int64(sequence: Any, label: str) -> None:
    if type(sequence) is range and sequence and not all(-(2**63) <= end < 2**63 for end in (sequence[0], sequence[-1])):
        raise OverflowError(f"{label} is {sequence}, whose values do not fit in int64.")
