"""Leaves out of a kernel what its function does not use.

A derivative seldom needs all the inputs and results. An optimiser would drop the loads, but only after the kernel's
tiles had been sized for them.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from ..policies.compiler.builder import Builder, Intrinsic, tuple_of, zero_of
from ..policies.compiler.cache import cached
from ..policies.compiler.ir import Value
from ..policies.compiler.library import bfloats
from ..policies.compiler.liveness import needed_parameters
from ..policies.compiler.program import Program
from ..policies.compiler.types import FLOAT32, Scalar, Static, Type, scalars
from ..policies.operands import analysis, ranges
from ..policies.operands.capture import Captured, capture
from ..policies.operands.closures import closure
from ..policies.operands.ranges import Range
from ..policies.operands.row_nodes import RowViews
from ..policies.operands.slots import specialise

_BFLOAT16 = "bfloat16"


def _spans(element: Type) -> list[tuple[Scalar, slice]]:
    ends = itertools.pairwise(itertools.accumulate((len(each.parts) for each in scalars(element)), initial=0))
    return [(each, slice(*span)) for each, span in zip(scalars(element), ends, strict=True)]


def _numbers(value: Value) -> list[Value]:
    return [Value(kind, value.parts[span]) for kind, span in _spans(value.type)]


@Intrinsic
def _packed(builder: Builder, kept: Value, element: Value) -> Value:
    """A bfloat16 is kept as its bits, which take half a register."""
    return tuple_of(
        [
            builder.call(bfloats.to_bits, Value(FLOAT32, each.parts)) if each.type.name == _BFLOAT16 else each
            for each in itertools.compress(_numbers(element), kept.type.value)
        ]
    )


@Intrinsic
def _unpacked(builder: Builder, layout: Value, packed: Value) -> Value:
    (whole, kept), remaining = layout.type.value, iter(_numbers(packed))
    parts = list(zero_of(whole).parts)
    for kind, span in itertools.compress(_spans(whole), kept):
        number = next(remaining)
        parts[span] = (builder.call(bfloats.from_bits, number) if kind.name == _BFLOAT16 else number).parts
    return Value(whole, tuple(parts))


def _with_unpacked(function: Any, layout: Any, packed: Any, *rest: Any) -> Any:
    return function(_unpacked(layout, packed), *rest)


def zipped_lists(nested: Any) -> Range:
    return nested if isinstance(nested, Range) else ranges.zipped([zipped_lists(each) for each in nested])


def _leaves(nested: Any) -> list[Range]:
    return [nested] if isinstance(nested, Range) else [leaf for each in nested for leaf in _leaves(each)]


def trimmed(operands: Sequence[Any], function: Captured, *rest: Type) -> tuple[Range, Captured]:
    """Return a range, and a function of its element, that do what `function(element of operands, *rest)` does.

    `operands` are ranges, and sequences of them.
    """
    whole = zipped_lists(operands)
    if any(getattr(leaf.type, "cls", None) is RowViews for leaf in _leaves(operands)):
        return whole, function
    element, first = whole.element, len(function.type.parts)

    def analysed() -> frozenset[int]:
        return needed_parameters(Program().entry(analysis.call, specialise(function.type, {}), element, *rest))

    needed = cached(("needed", function.type, element, rest), analysed)
    kept = tuple(not needed.isdisjoint(range(first + span.start, first + span.stop)) for _, span in _spans(element))
    flags, parts = iter(kept), []
    for leaf in _leaves(operands):
        if any(own := tuple(next(flags) for _ in scalars(leaf.element))):
            parts.append(ranges.mapped(leaf, closure(_packed, Static(own))))
    packed = ranges.zipped(parts or [ranges.repeated(capture(False), whole.size)])
    return packed, closure(_with_unpacked, function, Static((element, kept)))
