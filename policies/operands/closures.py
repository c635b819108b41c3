"""pydpl's own Python functions as parts of kernels.

Unlike a user's function, one of these is not searched for captures on each call, and the ranges that it is
given have unchecked `load(i)` and `store(i, value)`.
"""

from collections.abc import Callable
from typing import Any

from ..compiler import objects
from ..compiler.builder import Builder, Intrinsic
from ..compiler.ir import Value
from ..compiler.types import PY_BOOL, PY_INT, Literal, Node, Static, Tuple, Type
from ..support.sizes import Size
from . import ranges
from .capture import Captured, capture
from .ranges import Range


@Intrinsic
def _call_with(builder: Builder, function: Value, leading: Value, rest: Value) -> Value:
    return builder.call(function, *map(objects.usable, leading.items), *rest.items)


class Closure(Node):
    function: Any
    arguments: Any

    def __call__(self, *rest: Any) -> Any:
        return _call_with(self.function, self.arguments, rest)


class Guided(Node):
    """An output that stores `function(guide[i], value)`."""

    base: Any
    guide: Any
    function: Any
    streamed = ("base", "guide")

    def store(self, i: int, value: Any) -> None:
        self.base.store(i, self.function(self.guide.load(i), value))


def _flatten(values: tuple[Any, ...]) -> tuple[tuple[Type, ...], list[Any]]:
    types: list[Type] = []
    leaves: list[Any] = []
    for value in values:
        if isinstance(value, Type):
            types.append(value)
        elif isinstance(value, int | Size):
            types.append(PY_BOOL if isinstance(value, bool) else PY_INT)
            leaves.append(value)
        elif type(value) is tuple:
            items, more = _flatten(value)
            types.append(Tuple(items))
            leaves += more
        else:
            value = value if isinstance(value, Range | Captured) else capture(value)
            types.append(value.type)
            leaves += value.leaves
    return tuple(types), leaves


def node(cls: type[Node], *fields: Any) -> Captured:
    """Make an instance from ranges, snapshots, integers (which are arguments) and types (which are constants)."""
    types, leaves = _flatten(fields)
    return Captured(cls.of(*types), leaves)


def closure(function: Callable[..., Any], *arguments: Any) -> Captured:
    """Return `functools.partial(function, *arguments)` for a kernel. The arguments are as for `node`."""
    types, leaves = _flatten(arguments)
    return Captured(Closure.of(Static(function), Tuple(types)), leaves)


def tabulated(size: int, function: Callable[..., Any], *arguments: Any) -> Range:
    """Return the range whose element i is `function(*arguments, i)`."""
    return ranges.mapped(ranges.counting(size), closure(function, *arguments))


def guided(base: Range, guide: Range, function: Captured) -> Range:
    return Range(*node(Guided, base, guide, function), base.size, base.shape, base.home)


def _field(position: int, element: Any) -> Any:
    return element[position]


def field(position: int) -> Captured:
    """Return the function that takes one field of a tuple."""
    return closure(_field, Literal(position))
