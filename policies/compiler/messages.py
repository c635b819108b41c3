"""Text in a function. Made of constants, it is a constant. Otherwise it is a `Message`, which the host fills in."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..support.lazy import LazyModule
from .builder import Builder, compose
from .diagnostics import RefusalError
from .ir import Value
from .types import PY_INT, Message, Raisable, Static

if TYPE_CHECKING:
    from . import templates
else:
    templates = LazyModule(f"{__package__}.templates")


def is_text(value: Value) -> bool:
    return isinstance(value.type, Static) and isinstance(value.type.value, str)


def is_message(value: Value) -> bool:
    return is_text(value) or isinstance(value.type, Message)


def shown(value: Value) -> Any:
    """Return what is known of a value while compiling."""
    try:
        return templates.filled_in(templates.template_of(value)[0], None)
    except (LookupError, AttributeError, TypeError, ValueError) as mismatch:
        raise RefusalError(f"this text cannot be formatted: {mismatch}") from None


def _text(operation: str, pieces: Sequence[Value], keywords: tuple[str, ...] = ()) -> Value:
    """Return a constant where `pieces` are such that Python would make the same text of them."""
    message = compose(Message((), operation, keywords), pieces)
    text = shown(message)
    is_exact = all(is_text(each) or (each.type is PY_INT and each.known is not None) for each in pieces)
    return Value(Static(text)) if is_exact else message


def formatted(builder: Builder, value: Value, specification: Value | None = None, /) -> Value:
    return _text("format", [value, specification] if specification else [value])


def as_text(builder: Builder, value: Value, /) -> Value:
    return _text("str", [value])


def represented(builder: Builder, value: Value, /) -> Value:
    return _text("repr", [value])


def joined(pieces: Sequence[Value]) -> Value:
    return _text("join", pieces)


def filled(builder: Builder, template: Value, /, *arguments: Value, **keywords: Value) -> Value:
    """`str.format`."""
    return _text("str.format", [template, *arguments, *keywords.values()], tuple(keywords))


def interpolated(template: Value, arguments: Value) -> Value:
    """The `%` operator."""
    return _text("%", [template, arguments])


def raisable(exception: str | int, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    return compose(Raisable((), exception, tuple(keywords)), [*arguments, *keywords.values()])
