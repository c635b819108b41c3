"""Snapshots a call's arguments, so that it means the same when it runs later and on another thread."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from ..compiler.builder import Intrinsic
from ..compiler.types import Composite, Function, Static, Type
from ..interop.containers import SCALARS
from ..interop.foreign import as_buffer, is_array
from ..memory import ordering
from ..memory.buffer import Buffer
from ..memory.ordering import Access
from ..operands.capture import capture_function
from ..operands.ranges import Range, as_input, as_output, as_range
from ..operands.slots import slots_of
from .future import Future, Uncollected

RANGES = frozenset(("x", "y", "out", "keys", "values", "indices", "offsets", "weights", "bins"))
FUNCTIONS = frozenset(("f", "op", "pred", "eq", "key", "comp"))


class Frozen:
    """An operand with its snapshot. Importing an array reads thread-local state, such as its current stream."""

    def __init__(self, original: Any, snapshot: Range) -> None:
        self.original, self.snapshot = original, snapshot

    def _pydpl_range(self, label: str) -> Range:
        return self.snapshot


def original(operand: Any) -> Any:
    """Return what the user passed, for a call to return."""
    if isinstance(operand, tuple) and any(isinstance(item, Frozen | tuple) for item in operand):
        return _like(operand, [original(item) for item in operand])
    return operand.original if isinstance(operand, Frozen) else operand


def _like(template: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    if all(old is new for old, new in zip(template, items, strict=True)):
        return template
    return type(template)(*items) if hasattr(template, "_fields") else tuple(items)


def has_future(argument: Any) -> bool:
    return isinstance(argument, Future) or (isinstance(argument, tuple) and any(map(has_future, argument)))


def resolved(argument: Any, result: Callable[[Future[Any]], Any] = Future.result) -> Any:
    if isinstance(argument, Future):
        return result(argument)
    return _like(argument, [resolved(item, result) for item in argument]) if has_future(argument) else argument


def _cells(value: Any) -> list[Access]:
    """Return the arrays in an argument such as `init`, which are read as numbers and not by a kernel."""
    if isinstance(value, tuple):
        return [cell for item in value for cell in _cells(item)]
    is_cell = isinstance(value, np.ndarray) or (getattr(value, "ndim", None) == 0 and is_array(value))
    return [(as_buffer(value, "a 0-d argument"), False)] if is_cell else []


def ready(arguments: Mapping[str, Any], result: Callable[[Future[Any]], Any] = Future.result) -> dict[str, Any]:
    """Return the arguments with futures replaced by their results, once those that are numbers have been written."""
    found = {name: resolved(argument, result) for name, argument in arguments.items()}
    if cells := [cell for name, argument in found.items() if name not in RANGES for cell in _cells(argument)]:
        ordering.wait_for_conflicts(cells)
    return found


def may_write(kind: Type) -> bool:
    if isinstance(kind, Static):
        return isinstance(kind.value, Intrinsic)
    stores = isinstance(kind, Function) and kind.code.stores
    return stores or (isinstance(kind, Composite) and any(map(may_write, kind.items)))


def _accesses(kind: Type, leaves: list[Any], written: bool, callable_: bool = False) -> list[Access]:
    captures_written = may_write(kind)
    return [
        (held, leaf.writable and (captures_written if slot.captured or callable_ else written))
        for slot in slots_of(kind)
        if isinstance(leaf := leaves[slot.position], Buffer)
        for held in leaf.held()
    ]


class FrozenCall:
    """`written` names the parameters that the algorithm may write, besides `out`."""

    def __init__(self, function: Callable[..., Any], arguments: Mapping[str, Any], written: Collection[str]) -> None:
        self._function, self._out = function, arguments.get("out")
        self._consulted: list[Future[Any]] = []
        self._known: list[Access] = []
        self._awaited: list[tuple[Future[Any], bool]] = []
        self._arguments = {
            name: self._freeze(name, each, name == "out" or name in written) for name, each in arguments.items()
        }

    def _freeze(self, name: str, argument: Any, written: bool) -> Any:
        if argument is None:
            return None
        if name in FUNCTIONS:
            function = capture_function(argument, name)
            self._known += _accesses(function.type, function.leaves, False, callable_=True)
            return function
        if name not in RANGES or isinstance(argument, SCALARS):
            cells = _cells(argument)
            if cells and (ordering.has_conflicts(cells) or not isinstance(argument, np.ndarray)):
                self._known += cells
                return argument
            return argument.copy() if isinstance(argument, np.ndarray | np.void | list) else argument
        if isinstance(argument, Future):
            self._awaited.append((argument, written))
            return argument
        if has_future(argument) or (name == "out" and isinstance(argument, tuple)):
            return _like(argument, [self._freeze(name, item, written) for item in argument])
        snapshot = (
            as_output(argument)
            if name == "out"
            else as_range(argument, f"`{name}`")
            if written
            else as_input(argument, name)
        )
        self._known += _accesses(snapshot.type, snapshot.leaves, written)
        return Frozen(argument, snapshot)

    def run(self) -> Any:
        result = self._function(**ready(self._arguments, self._consult))
        # A tuple `out` was frozen item by item, and comes back as a new tuple of the same arrays.
        if isinstance(self._out, tuple) and type(result) is type(self._out) and len(result) == len(self._out):
            return _like(self._out, list(result))
        return result

    def _consult(self, future: Future[Any]) -> Any:
        """Return a future's result. Its error is passed on, which is not collecting it."""
        self._consulted.append(future)
        return future._outcome.result()

    def inherited(self, error: BaseException) -> Uncollected | None:
        return next((each._uncollected for each in self._consulted if each._outcome.exception() is error), None)

    def accesses(self) -> list[Access]:
        found = list(self._known)
        for future, written in self._awaited:
            if future.done() and future._outcome.exception() is None:
                try:
                    snapshot = as_range(future._outcome.result(), "a future's result")
                except (TypeError, ValueError):
                    continue  # The call will raise this itself, before it touches anything.
                found += _accesses(snapshot.type, snapshot.leaves, written)
        return found
