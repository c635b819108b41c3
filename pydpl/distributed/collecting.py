"""The way that serves any algorithm: collect the operands, run it under a plain policy, and put the results back."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..policies.calls.array import Array
from ..policies.compiler.types import Stream
from ..policies.execution.executor import Executor
from ..policies.interop.foreign import as_buffer
from ..policies.memory import ordering
from ..policies.memory.buffer import Buffer
from ..policies.memory.copies import deliver, snapshot
from ..policies.operands.ranges import Range
from ..policies.operands.slots import Slot
from ..policies.primitives.restoring import finish
from .array import noted_packings
from .moving import collected, cut_like
from .operands import Arguments, changed, ranges_among, snapshots_in, streamed_spreads
from .spread import Spread


def _put_back(whole: Buffer, spread: Spread) -> None:
    for part, source in zip(spread.parts, cut_like(whole, spread), strict=True):
        if part.buffer is not None and source.size:
            deliver(source, part.buffer)


def _distributed(result: Any, home: Spread) -> Any:
    if isinstance(result, tuple):
        return tuple(_distributed(item, home) for item in result)
    if not isinstance(result, np.ndarray | Array) or not result.ndim:
        return result
    array = home.new_like(result.shape, result.dtype)
    _put_back(as_buffer(result, "the new result"), array._spread())
    return array


def run_collected(
    policy: Executor, function: Callable[..., Any], arguments: Arguments, written: Collection[str], home: Spread | None
) -> Any:
    """Every process does all of the work. A new result is distributed like `home`, if there is one."""
    outputs: list[tuple[Buffer, Spread]] = []
    partners: list[tuple[Buffer, Buffer]] = []
    # A plain array that is rearranged along with a distributed one has to change when that does, or not at all.
    has_partners = len(written) > 1 and any(
        streamed_spreads(operand) for name, operand in ranges_among(arguments) if name in written
    )

    def whole(name: str, argument: Any) -> Any:
        def collect(slot: Slot, leaf: Buffer) -> Buffer:
            if not isinstance(leaf, Spread):
                if not (has_partners and name in written and slot.streamed and leaf.writable and not leaf.repeats):
                    return leaf
                ordering.wait_for_access(leaf, writing=False)
                partners.append((copy := snapshot(leaf), leaf))
                return copy
            copy = collected(leaf, policy._is_strict)
            copy.writable &= name in written and not slot.captured
            if copy.writable:
                outputs.append((copy, leaf))
            return copy.flat() if isinstance(slot.type, Stream) else copy

        argument = changed(argument, collect)
        for each in snapshots_in(argument):
            if isinstance(each, Range) and isinstance(each.home, Spread):
                each.home = None
        return argument

    token = noted_packings.set(packings := list[tuple[Buffer, Buffer]]())
    try:
        result = function(policy, **{name: whole(name, argument) for name, argument in arguments.items()})
    finally:
        noted_packings.reset(token)
    if outputs:
        team = outputs[0][1].team

        def put_all_back() -> None:
            team.agree("putting back")
            for copy, spread in outputs:
                _put_back(copy, spread)
            for copy, plain in partners:
                deliver(copy, plain)

        finish(team.policy(), put_all_back)
        for pair in packings:  # The filled part of an output with several strides is a copy.
            deliver(*pair)
    is_new = all(arguments.get(name) is None for name in written)
    return _distributed(result, home) if home is not None and is_new else result
