"""A call's arguments as snapshots, and the arrays within them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ..policies.calls.freezing import FUNCTIONS, RANGES, Frozen, original
from ..policies.memory.buffer import Buffer
from ..policies.operands import ranges
from ..policies.operands.capture import Captured, capture_function
from ..policies.operands.ranges import Range
from ..policies.operands.slots import Slot, slots_of
from .spread import Spread

Arguments = dict[str, Any]
_DECIDE_CONTROL_FLOW = frozenset(
    ("k", "middle", "count", "bins", "range", "limits", "reverse", "axis", "exclusive", "shape", "sizes", "dtype")
)


def arrays_of(operand: Range | Captured) -> Iterator[tuple[Slot, Buffer]]:
    for slot in slots_of(operand.type):
        if isinstance(leaf := operand.leaves[slot.position], Buffer):
            yield slot._replace(captured=True) if isinstance(operand, Captured) else slot, leaf


def with_leaves(operand: Any, change: Callable[[Slot, Buffer], Buffer]) -> Any:
    """Return a range or a function with each of its arrays replaced."""
    leaves = list(operand.leaves)
    for slot, leaf in arrays_of(operand):
        leaves[slot.position] = change(slot, leaf)
    if isinstance(operand, Captured):
        return Captured(operand.type, leaves)
    return Range(operand.type, leaves, operand.size, operand.shape, operand.home)


def streamed_spreads(operand: Range) -> list[Spread]:
    return [leaf for slot, leaf in arrays_of(operand) if slot.streamed and isinstance(leaf, Spread)]


def is_written(name: str, written: Collection[str]) -> bool:
    return name == "out" or name in written


def frozen(name: str, argument: Any, written: Collection[str]) -> Any:
    """Snapshot a range or a function. Any other argument is left as it is."""
    if argument is None or isinstance(argument, Frozen):
        return argument
    if name in FUNCTIONS:
        return capture_function(argument, name)
    is_range = name in RANGES or (name == "bins" and hasattr(type(argument), "_pydpl_range"))
    if not is_range or isinstance(argument, int | float | complex | np.generic):
        return argument
    if name == "out" and isinstance(argument, tuple):
        return _like(argument, [frozen(name, item, written) for item in argument])
    if name == "out":
        return Frozen(argument, ranges.as_output(argument))
    snapshot = ranges.as_range(argument, f"`{name}`") if name in written else ranges.as_input(argument, name)
    # A list must still be known as one: it cannot be written, and if it is empty it has no type.
    return argument if isinstance(argument, list) and (name in written or not argument) else Frozen(argument, snapshot)


def _like(template: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    return type(template)(*items) if hasattr(template, "_fields") else tuple(items)


def snapshots_in(argument: Any) -> Iterator[Range | Captured]:
    if isinstance(argument, Frozen | Captured):
        yield argument.snapshot if isinstance(argument, Frozen) else argument
    elif isinstance(argument, tuple):
        for item in argument:
            yield from snapshots_in(item)


def changed(argument: Any, change: Callable[[Slot, Buffer], Buffer]) -> Any:
    """Return a frozen argument with each of its arrays replaced."""
    if isinstance(argument, Frozen):
        return Frozen(original(argument), with_leaves(argument.snapshot, change))
    if isinstance(argument, Captured):
        return with_leaves(argument, change)
    if isinstance(argument, tuple) and any(True for _ in snapshots_in(argument)):
        return _like(argument, [changed(item, change) for item in argument])
    return argument


def ranges_among(arguments: Mapping[str, Any]) -> list[tuple[str, Range]]:
    found = ((name, each) for name, argument in arguments.items() for each in snapshots_in(argument))
    return [(name, each) for name, each in found if isinstance(each, Range)]


def described(name: str, arguments: Mapping[str, Any]) -> str:
    """Say all that the ranks must agree on. Values such as `init`, and what functions capture, may differ."""
    words = [f"{name}: {_described_range(operand)}" for name, operand in ranges_among(arguments)]
    for key in _DECIDE_CONTROL_FLOW & arguments.keys():
        if arguments[key] is not None and not isinstance(arguments[key], Frozen):
            words.append(f"{key}={_described_setting(key, arguments[key])}")
    return f"{name.lstrip('_')}({', '.join(sorted(words))})"


def _described_setting(key: str, value: Any) -> str:
    try:
        return str(np.dtype(value) if key == "dtype" else np.asarray(value).tolist())
    except (TypeError, ValueError):
        return type(value).__name__


def _described_range(operand: Range) -> str:
    arrays = [
        f"{leaf.dtype} cut as {[part[:2] for part in leaf.parts]}" if isinstance(leaf, Spread) else str(leaf.dtype)
        for slot, leaf in arrays_of(operand)
        if isinstance(leaf, Spread) or not slot.captured
    ]
    return f"{operand.size} elements of {' and '.join(arrays) or 'a view'}"
