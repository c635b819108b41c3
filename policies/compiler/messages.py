"""The text of exceptions. It is fixed when compiling, so a number that only the kernel knows appears as `...`."""

import re
from collections.abc import Sequence
from typing import Any

from .builder import Builder
from .diagnostics import RefusalError
from .ir import Value
from .types import Raisable, Static, Tuple

_UNKNOWN = "..."
_PERCENT_FIELD = re.compile(r"%[-+ #0-9.]*[a-zA-Z%]")


class _Unknown:
    def __format__(self, specification: str) -> str:
        return _UNKNOWN

    def __repr__(self) -> str:
        return _UNKNOWN


def is_text(value: Value) -> bool:
    return isinstance(value.type, Static) and isinstance(value.type.value, str)


def _shown(value: Value) -> Any:
    if isinstance(value.type, Static):
        return value.type.value
    return _Unknown() if value.known is None or isinstance(value.type, Tuple) else value.known


def _text(render: Any, *arguments: Any, **keywords: Any) -> Value:
    try:
        return Value(Static(render(*arguments, **keywords)))
    except (LookupError, AttributeError, TypeError, ValueError) as mismatch:
        raise RefusalError(f"this text cannot be formatted: {mismatch}") from None


def formatted(builder: Builder, value: Value, specification: Value | None = None, /) -> Value:
    return _text(format, _shown(value), str(_shown(specification)) if specification else "")


def joined(pieces: Sequence[Value]) -> Value:
    return Value(Static("".join(str(_shown(piece)) for piece in pieces)))


def filled(builder: Builder, template: Value, /, *arguments: Value, **keywords: Value) -> Value:
    """`str.format`."""
    named = {name: _shown(value) for name, value in keywords.items()}
    return _text(template.type.value.format, *map(_shown, arguments), **named)


def interpolated(template: Value, arguments: Value) -> Value:
    """The `%` operator."""
    remaining = map(_shown, arguments.items if isinstance(arguments.type, Tuple) else [arguments])

    def fill(field: re.Match[str]) -> str:
        shown = () if field[0] == "%%" else next(remaining, _Unknown())
        return _UNKNOWN if isinstance(shown, _Unknown) else field[0] % shown

    return _text(_PERCENT_FIELD.sub, fill, template.type.value)


def raisable(exception: str | int, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    def plain(value: Value) -> Any:
        shown = _shown(value)
        return shown if isinstance(shown, int | float | None) else str(shown)

    named = tuple((name, plain(value)) for name, value in keywords.items())
    return Value(Raisable(exception, tuple(map(plain, arguments)), named))
