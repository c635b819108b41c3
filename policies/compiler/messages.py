"""The text of exceptions. It is fixed when compiling, so a number that only the kernel knows appears as `...`."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .builder import Builder
from .diagnostics import RefusalError
from .ir import Value
from .types import PY_INT, Message, Raisable, Static, Tuple

_UNKNOWN = "..."
_PERCENT_FIELD = re.compile(r"%[-+ #0-9.]*[a-zA-Z%]")


class _Unknown:
    def __format__(self, specification: str) -> str:
        return _UNKNOWN

    def __repr__(self) -> str:
        return _UNKNOWN


def is_text(value: Value) -> bool:
    return isinstance(value.type, Static) and isinstance(value.type.value, str)


def is_message(value: Value) -> bool:
    return is_text(value) or isinstance(value.type, Message)


def _shown(value: Value) -> Any:
    if isinstance(value.type, Static | Message):
        return value.type.fields[0]
    return _Unknown() if value.known is None or isinstance(value.type, Tuple) else value.known


def _text(pieces: Iterable[Value], render: Callable[[], str]) -> Value:
    """Return a constant where `pieces` are such that Python would make the same text of them."""
    try:
        text = render()
    except (LookupError, AttributeError, TypeError, ValueError) as mismatch:
        raise RefusalError(f"this text cannot be formatted: {mismatch}") from None
    is_exact = all(is_text(each) or (each.type is PY_INT and each.known is not None) for each in pieces)
    return Value(Static(text) if is_exact else Message(text))


def formatted(builder: Builder, value: Value, specification: Value | None = None, /) -> Value:
    pieces = [value, specification] if specification else [value]
    return _text(pieces, lambda: format(_shown(value), str(_shown(specification)) if specification else ""))


def represented(builder: Builder, value: Value, /) -> Value:
    return _text([value], lambda: repr(_shown(value)))


def joined(pieces: Sequence[Value]) -> Value:
    return _text(pieces, lambda: "".join(str(_shown(piece)) for piece in pieces))


def filled(builder: Builder, template: Value, /, *arguments: Value, **keywords: Value) -> Value:
    """`str.format`."""
    named = {name: _shown(value) for name, value in keywords.items()}
    pieces = [template, *arguments, *keywords.values()]
    return _text(pieces, lambda: _shown(template).format(*map(_shown, arguments), **named))


def interpolated(template: Value, arguments: Value) -> Value:
    """The `%` operator."""
    pieces = arguments.items if isinstance(arguments.type, Tuple) else [arguments]
    remaining = map(_shown, pieces)

    def fill(field: re.Match[str]) -> str:
        shown = () if field[0] == "%%" else next(remaining, _Unknown())
        return _UNKNOWN if isinstance(shown, _Unknown) else field[0] % shown

    return _text([template, *pieces], lambda: _PERCENT_FIELD.sub(fill, _shown(template)))


def raisable(exception: str | int, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    def plain(value: Value) -> Any:
        shown = _shown(value)
        return shown if isinstance(shown, int | float | None) else str(shown)

    named = tuple((name, plain(value)) for name, value in keywords.items())
    return Value(Raisable(exception, tuple(map(plain, arguments)), named))
