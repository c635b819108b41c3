"""What the compiler can tell of a captured type before any back end is chosen. Answers are cached on disk."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..compiler.cache import cached
from ..compiler.program import Program
from ..compiler.types import (
    INT64,
    NEVER,
    NONE,
    PY_INT,
    Instance,
    Maybe,
    Progression,
    Static,
    Stream,
    Type,
    is_storable,
    scalar_type,
)
from ..support.caches import remembered
from ..support.errors import CompileError
from .nodes import Repeated, Zipped
from .slots import specialise


class Effects(NamedTuple):
    reads: frozenset[int]
    writes: frozenset[int]
    loops: bool
    """Whether the work for one element has no bound."""
    can_fail: bool


@remembered
def effects_of(function: Callable[..., Any], root: Type, *arguments: Type) -> Effects:
    """Return which of `root`'s slots `function(root, *arguments)` reads and writes."""

    def build() -> Effects:
        routine = Program().entry(function, specialise(root, {}), *arguments)
        return Effects(frozenset(routine.reads), frozenset(routine.writes), routine.loops, routine.can_fail)

    return cached(("effects", Static(function), root, arguments), build)


def _refusal_of(kind: Type) -> str | None:
    """A node that users see may say, as `not_an_element`, why it cannot be stored."""
    own = getattr(kind.cls, "not_an_element", None) if isinstance(kind, Instance) else None
    return own or next(filter(None, map(_refusal_of, getattr(kind, "items", ()))), None)


class Typing(NamedTuple):
    result: Type | None
    """None if it cannot be compiled until `parts` are constants."""
    parts: frozenset[int]
    """Positions among the parts of the root. Where there is a result, they would only make it faster."""
    watched: frozenset[int] = frozenset()
    """The slots that it writes, if it has expressions that those writes could change."""


@remembered
def typing_of(function: Callable[..., Any], root: Type, *arguments: Type) -> Typing:
    def build() -> Typing:
        try:
            routine = Program().entry(function, specialise(root, {}), *arguments)
        except CompileError as error:
            if parts := getattr(error, "needed_parts", None):
                return Typing(None, frozenset(parts))
            raise
        result = routine.result_type
        if result not in (NONE, NEVER) and not is_storable(result.items[0] if isinstance(result, Maybe) else result):
            raise TypeError(
                _refusal_of(result)
                or f"A function returns {result}, which no array can hold. Return numbers, arrays or a tuple of them."
            )
        wishes = frozenset(at for at, each in enumerate(routine.parameters) if each in routine.wishes)
        return Typing(result, wishes, frozenset(routine.writes if routine.is_lazy else ()))

    return cached(("result", Static(function), root, arguments), build)


def result_of(function: Callable[..., Any], root: Type, *arguments: Type) -> Type:
    """Return the type of `function(root, *arguments)`: an element, None, either of those, or NEVER."""
    found = typing_of(function, root, *arguments).result
    return found or Program().entry(function, specialise(root, {}), *arguments).result_type


def load(source: Any, i: int) -> Any:
    return source.load(i)


def call(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


@remembered
def element_of(source: Type) -> Type:
    if isinstance(source, Stream):
        return scalar_type(source.dtype)
    if isinstance(source, Progression):
        return INT64
    if isinstance(source, Instance) and source.cls is Repeated:
        return source.items[0]
    if isinstance(source, Instance) and source.cls is Zipped:
        ranges = source.field("ranges")
        zipped: Type = ranges.with_items(tuple(map(element_of, ranges.items)))
        return zipped
    return result_of(load, source, PY_INT)
