"""Templates: how to make a Python value, on the host, from the numbers that a kernel has written down.

A template is JSON. Each node is a list of a kind and its details. A number's parts are given if they are constants,
and are otherwise read from the next of the kernel's 8-byte cells. Text is made by Python's own formatting.
"""

import json
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..support.dtypes import dtype_of
from .ir import Constant, Operand, Value, code_of_machine
from .types import Huge, Maybe, Message, Scalar, Static, Tuple, Unchecked

_UNKNOWN = "..."
_PERCENT_FIELD = re.compile(r"%[-+ #0-9.]*[a-zA-Z%]")


class _Unknown:
    def __format__(self, specification: str) -> str:
        return _UNKNOWN

    def __repr__(self) -> str:
        return _UNKNOWN


class _Named(tuple[Any, ...]):
    """A named tuple. Kernels do not know the name of its class."""

    names: list[str]

    def __getattr__(self, name: str) -> Any:
        return self[self.names.index(name)] if name in vars(self).get("names", ()) else super().__getattribute__(name)

    def __repr__(self) -> str:
        return f"({', '.join(f'{name}={item!r}' for name, item in zip(self.names, self, strict=True))})"


def template_of(value: Value) -> tuple[str, list[Operand]]:
    """Return a template, and the operands that go in its cells."""
    cells: list[Operand] = []
    return json.dumps(_node(value, cells), separators=(",", ":")), cells


def has_unknown(template: str) -> bool:
    """Whether it stands for something that no cells can hold, such as an array."""
    return '["unknown"]' in template


def _node(value: Value, cells: list[Operand]) -> Any:
    def parts(operands: tuple[Operand, ...]) -> list[Any]:
        cells.extend(each for each in operands if not isinstance(each, Constant))
        return [each.number if isinstance(each, Constant) else code_of_machine(each.machine) for each in operands]

    match kind := value.type:
        case Static() | Huge():
            return kind.value if isinstance(kind.value, int | None) else str(kind.value)
        case Unchecked():
            return ["integer", *parts(value.parts)]
        case Scalar():
            return ["number", kind.name, kind.weak, *parts(value.parts)]
        case Maybe():
            return ["maybe", *parts(value.parts[:1]), _node(value.items[0], cells)]
        case Message():
            return [kind.operation, kind.keywords, *(_node(item, cells) for item in value.items)]
        case Tuple():
            shape = "tuple" if kind.record is None else "record" if kind.names else "array"
            return [shape, kind.names, *(_node(item, cells) for item in value.items)]
    return ["unknown"]


def filled_in(template: str, cells: Iterator[bytes] | None) -> Any:
    """Take what the template needs from `cells`. With none, whatever is not a constant appears as `...`."""
    return _value(json.loads(template), cells)


def _value(node: Any, cells: Iterator[bytes] | None) -> Any:
    def read(parts: list[Any]) -> list[Any] | None:
        if cells is None:
            return None if any(isinstance(each, str) for each in parts) else parts
        return [struct.unpack_from(each, next(cells))[0] if isinstance(each, str) else each for each in parts]

    match node:
        case ["unknown"]:
            return _Unknown()
        case ["integer", *parts]:
            bits, is_in_doubt, is_negative = read(parts) or (0, True, False)
            return _Unknown() if is_in_doubt else bits - (is_negative << 64)
        case ["number", name, is_weak, *parts]:
            return _Unknown() if (numbers := read(parts)) is None else _number(dtype_of(name), is_weak, numbers)
        case ["maybe", flag, item]:
            is_present, value = read([flag]), _value(item, cells)
            return _Unknown() if is_present is None else value if is_present[0] else None
        case [kind, names, *items]:
            return _MAKERS[kind](names or (), *(_value(item, cells) for item in items))
    return node


def _number(dtype: np.dtype[Any], is_weak: bool, parts: list[Any]) -> Any:
    if dtype.kind in "mM":
        return np.array(parts[0], np.int64).view(dtype)[()]
    number = dtype.type(complex(*parts) if dtype.kind == "c" else parts[0])
    return number.item() if is_weak else number


def _tuple(names: list[str], *items: Any) -> tuple[Any, ...]:
    if not names:
        return items
    named = _Named(items)
    named.names = names
    return named


def _record(names: list[str], *items: Any) -> Any:
    if any(isinstance(item, _Unknown) for item in items):
        return _Unknown()
    if not names:
        return np.array(items)
    fields = [(name, np.asarray(item).dtype, np.shape(item)) for name, item in zip(names, items, strict=True)]
    return np.array(items, fields)[()]


def _interpolated(_: Any, text: str, arguments: Any) -> str:
    items = arguments if isinstance(arguments, tuple) else (arguments,)
    if not any(isinstance(each, _Unknown) for each in items):
        return text % arguments
    remaining = iter(items)

    def fill(field: re.Match[str]) -> str:
        shown = () if field[0] == "%%" else next(remaining, _Unknown())
        return _UNKNOWN if isinstance(shown, _Unknown) else field[0] % (shown,) if shown != () else "%"

    return _PERCENT_FIELD.sub(fill, text)


def _filled(keywords: list[str], text: str, *arguments: Any) -> str:
    split = len(arguments) - len(keywords)
    return text.format(*arguments[:split], **dict(zip(keywords, arguments[split:], strict=True)))


def _list(_: Any, *items: Any) -> list[Any]:
    return list(items)


def _printed(_: Any, separator: str | None, end: str | None, *items: Any) -> str:
    return (" " if separator is None else separator).join(map(str, items)) + ("\n" if end is None else end)


_MAKERS: dict[str, Callable[..., Any]] = {
    "tuple": _tuple,
    "list": _list,
    "record": _record,
    "array": _record,
    "format": lambda _, *arguments: format(*arguments),
    "str": lambda _, *value: str(*value),
    "repr": lambda _, *value: repr(*value),
    "join": lambda _, *pieces: "".join(pieces),
    "str.format": _filled,
    "%": _interpolated,
    "print": _printed,
}
