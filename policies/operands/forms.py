"""A planned call's result, and how a later plan uses that result before it exists.

What a pending future stands for is made of buffers and cells. Its *form* is that structure with a gap for each
address and length that the host knows. The form is the same for every call of a plan; each call fills the gaps.
"""

from collections.abc import Callable
from typing import Any

from ..compiler.types import PY_BOOL, PY_INT
from ..memory.buffer import Buffer
from ..support.integers import SizedRange
from ..support.script import DEVICE, NotKnownError, Operation, Script, Variable
from ..support.sizes import Size, apply, is_late, is_symbolic, size_of, split_late
from .capture import Captured
from .ranges import Range, as_range, contents_of

_MOST_GAPS = 256
"""Slices of slices of a result of unknown length would otherwise make kernels ever larger."""
_BUFFER_FIELDS = (
    *("address", "shape", "strides", "dtype", "owner", "writable"),
    *("label", "place", "kind", "library", "pending"),
)
_FIELDS: dict[type, tuple[str, ...]] = {
    Buffer: _BUFFER_FIELDS,
    Range: ("type", "leaves", "size", "shape", "home"),
    Captured: ("type", "leaves"),
    SizedRange: ("start", "length", "step"),
}


class Outcome:
    """A result, while its call is planned: `function(*arguments)`, which is worked out after the wait.

    Until then kernels can use `stand_in` for it, if there is one: a buffer, a range, a snapshot or a tuple of those.
    """

    __slots__ = ("arguments", "function", "stand_in")

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], stand_in: Any = None) -> None:
        self.function, self.arguments, self.stand_in = function, arguments, stand_in

    def _pydpl_source(self, script: Script) -> str:
        return (
            script.source(*self.arguments) if self.function is itself else script.call(self.function, *self.arguments)
        )

    def _pydpl_value(self) -> Any:
        if self.stand_in is None:
            raise NotKnownError
        return self.stand_in


def itself(value: Any) -> Any:
    return value


def _is_planned(value: Any) -> bool:
    return (
        any(map(_is_planned, value)) if type(value) in (tuple, list) else is_symbolic(value) or type(value) is Outcome
    )


def after_wait(function: Callable[..., Any], *arguments: Any, stand_in: Any = None) -> Any:
    """Return `function(*arguments)`, or while a call is planned, an `Outcome` for that."""
    return Outcome(function, arguments, stand_in) if _is_planned(arguments) else function(*arguments)


class Form:
    """If its call `can_fail`, two gaps come first: the address of its last status word, and that one's mailbox."""

    def __init__(self, structure: Any, can_fail: bool, place: Any) -> None:
        self.structure, self.can_fail, self.place = structure, can_fail, place
        self.has_arrays = _has_arrays(structure)


def _has_arrays(structure: Any) -> bool:
    return structure[1] in (Buffer, Range) or (structure[1] is tuple and any(map(_has_arrays, structure[2:])))


def structure_of(value: Any, gaps: list[Any]) -> Any:
    """Append what fills the gaps in a stand-in to `gaps`, and return the rest as nested tuples."""
    cls = type(value)
    if len(gaps) > _MOST_GAPS:
        raise NotKnownError
    if is_symbolic(value) and not is_late(value):
        gaps.append(value)
        return ("gap", "object" if cls is Variable else "address" if any(v.is_address for v in value.terms) else "size")
    if cls is Size:
        early, late = split_late(value)
        return "sum", structure_of(early, gaps), *((factor, structure_of(each, gaps)) for each, factor in late.items())
    if cls is Variable:
        return "operation", value.operation, *(structure_of(each, gaps) for each in value.operands)
    if cls in _FIELDS:
        return "object", cls, *(structure_of(getattr(value, name), gaps) for name in _FIELDS[cls])
    if cls in (tuple, list):
        return "object", cls, *(structure_of(item, gaps) for item in value)
    if cls is range:
        return "constant", cls, value, (value.start, value.step)
    if cls.__hash__ is None:
        raise NotKnownError
    return "constant", cls, value, repr(value) if cls is float else None


def rebuilt(structure: Any, fill: Callable[[str], Any]) -> Any:
    """Return the stand-in, with each gap filled by `fill` of its kind."""
    kind, first, *rest = structure
    if kind == "gap":
        return fill(first)
    if kind == "constant":
        return rest[0]
    if kind == "sum":
        return sum((factor * size_of(rebuilt(each, fill)) for factor, each in rest), rebuilt(first, fill))
    items = [rebuilt(each, fill) for each in rest]
    if isinstance(first, Operation):
        return apply(first, *items, stage=DEVICE)
    return first(*items) if first in _FIELDS else first(items)


def stand_in_for(result: Any) -> Any:
    """Return what kernels can use for a planned call's result, or raise NotKnownError."""
    if type(result) is tuple:
        return tuple(map(stand_in_for, result))
    if type(result) in (Size, int, bool):
        return Captured(PY_BOOL if type(result) is bool else PY_INT, [result])
    if type(result) is not Outcome:
        raise NotKnownError
    return result._pydpl_value()


def stand_in_for_operand(operand: Any) -> Any:
    """Return what kernels can use for a result that is a frozen operand. The calls that use it follow its producer."""
    inside = contents_of(operand)
    if type(inside) is Captured:
        return inside
    if isinstance(inside, tuple):
        return tuple(map(stand_in_for_operand, inside))
    if type(inside) is not Buffer:
        return as_range(inside, "a result")
    bare = inside.labelled("a future's result")
    bare.pending = None
    return bare


def as_bool(condition: Any) -> Any:
    """Return the result that is True or False for a condition on sizes."""
    return after_wait(bool, condition, stand_in=Captured(PY_BOOL, [condition]))


def _position_or_none(position: int, end: int) -> int | None:
    return position if position < end else None


def position_or_none(position: int, end: int) -> Any:
    """Return the result of a search that gives `end` for no find."""
    return after_wait(_position_or_none, position, end)
