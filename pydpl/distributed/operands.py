"""A call's arguments as snapshots, and the arrays within them."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ..policies.memory.buffer import Buffer
from ..policies.operands import ranges
from ..policies.operands.capture import Captured
from ..policies.operands.ranges import Range, Snapshot
from ..policies.operands.slots import Slot, slots_of
from .spread import Spread

Arguments = dict[str, Any]
_DECIDE_CONTROL_FLOW = frozenset(
    {"k", "middle", "count", "bins", "range", "limits", "reverse", "axis", "exclusive", "shape", "sizes", "dtype"}
    | {"keepdims", "size", "width", "how", "seed"}
)
name_of = functools.lru_cache(maxsize=64)(str)


def bodies_of(module: Any, names: str) -> set[Callable[..., Any]]:
    """Return the functions behind some public algorithms."""
    return {getattr(module, name).__wrapped__ for name in names.split()}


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


def as_ranges(name: str, argument: Any, written: Collection[str]) -> Any:
    """Return a frozen argument with a `Range` for its contents, or for those of each part of a tuple `out`."""
    if isinstance(argument, tuple) and name == "init" and type(argument) is not Captured:
        return ranges.tuple_like(argument, [as_ranges(name, each, written) for each in argument])
    if type(argument) is not Snapshot:
        return argument
    if name == "out" and isinstance(argument.contents, tuple):
        return _with_contents(
            argument,
            ranges.tuple_like(argument.contents, [as_ranges(name, each, written) for each in argument.contents]),
        )
    if name == "out":
        return _with_contents(argument, ranges.as_output(argument))
    return _with_contents(
        argument, ranges.as_range(argument, f"`{name}`") if name in written else ranges.as_input(argument, name)
    )


def _with_contents(snapshot: Snapshot, contents: Any) -> Snapshot:
    return Snapshot(snapshot.original, snapshot.cls, contents)


def snapshots_in(argument: Any) -> Iterator[Range | Captured]:
    if isinstance(inside := ranges.contents_of(argument), Range | Captured):
        yield inside
    elif isinstance(inside, tuple):
        for item in inside:
            yield from snapshots_in(item)


def changed(argument: Any, change: Callable[[Slot, Buffer], Buffer]) -> Any:
    """Return an argument, from `as_ranges`, with each of its arrays replaced."""
    return with_each(argument, lambda operand: with_leaves(operand, change))


def with_each(argument: Any, change: Callable[[Any], Any]) -> Any:
    """Return an argument, from `as_ranges`, with each of its ranges and functions replaced."""
    if isinstance(argument, Range | Captured):
        return change(argument)
    if type(argument) is Snapshot:
        return _with_contents(argument, with_each(argument.contents, change))
    return (
        ranges.tuple_like(argument, [with_each(item, change) for item in argument])
        if isinstance(argument, tuple)
        else argument
    )


def ranges_among(arguments: Mapping[str, Any]) -> list[tuple[str, Range]]:
    found = ((name, each) for name, argument in arguments.items() for each in snapshots_in(argument))
    return [(name, each) for name, each in found if isinstance(each, Range)]


def described(name: str, arguments: Mapping[str, Any], rearranged: Collection[str] = ()) -> str:
    """Say all that the ranks must agree on. Values such as `init`, and what functions capture, may differ.

    So may the arrays, unless they are `rearranged`: ranks that were out of step would then mix two arrays' elements.
    """
    words = [f"{name}: {_described_range(operand, name in rearranged)}" for name, operand in ranges_among(arguments)]
    for key in _DECIDE_CONTROL_FLOW & arguments.keys():
        if arguments[key] is not None and not isinstance(arguments[key], Snapshot):
            words.append(f"{key}={_described_setting(key, arguments[key])}")
    return f"{name.lstrip('_')}({', '.join(sorted(words))})"


def _described_setting(key: str, value: Any) -> str:
    try:
        return str(np.dtype(value) if key == "dtype" else np.asarray(value).tolist())
    except (TypeError, ValueError):
        return type(value).__name__


def _described_range(operand: Range, is_dated: bool) -> str:
    arrays = [
        _described_spread(leaf, is_dated) if isinstance(leaf, Spread) else name_of(leaf.dtype)
        for slot, leaf in arrays_of(operand)
        if isinstance(leaf, Spread) or not slot.captured
    ]
    return f"{' x '.join(map(str, operand.shape))} elements of {' and '.join(arrays) or 'a view'}"


def _described_spread(spread: Spread, is_dated: bool) -> str:
    text = f"{name_of(spread.dtype)} cut as {[part[:2] for part in spread.parts]}"
    return f"{text}, made by call {spread.birth}" if is_dated else text
