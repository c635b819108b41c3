"""Keys as unsigned numbers: a hash of any key, and an exact, ordered code for whole numbers that lie close together.

Keys that are equal in `np.sort`'s order get equal numbers, so all NaNs are one key and so are both zeros.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import machine
from ..compiler.builder import Builder, Intrinsic
from ..compiler.ir import Value
from ..compiler.types import INT64, UINT64, Static, Tuple, Type, scalars
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure, tabulated
from ..operands.order import scalar_bits, scalars_of
from ..operands.ranges import Range
from ..support.sizes import between
from . import basic
from .basic import Folding

TOO_WIDE = 1 << 62
"""Stands for any span from this one up."""
_GOLDEN = 0x9E3779B97F4A7C15


def _hash_of_fields(fields: Any) -> Any:
    mixed = scalar_bits(fields[-1])
    if len(fields) > 1:
        mixed += _hash_of_fields(fields[:-1])
    mixed *= np.uint64(_GOLDEN)
    return (mixed ^ mixed >> 32) * np.uint64(_GOLDEN)


def hash_of(key: Any) -> Any:
    """Return a uint64. Its high bits are the best mixed."""
    return _hash_of_fields(scalars_of(key))


def _same_fields(ones: Any, others: Any) -> Any:
    is_same = scalar_bits(ones[-1]) == scalar_bits(others[-1])
    return is_same if len(ones) == 1 else is_same & _same_fields(ones[:-1], others[:-1])


def are_equal(one: Any, other: Any) -> Any:
    """For keys of one type."""
    return _same_fields(scalars_of(one), scalars_of(other))


def are_whole(key: Type) -> bool:
    """Whether a key is made of integers, bools and times, which can be had back from their codes."""
    return all(each.kind in "biumM" for each in scalars(key))


def _extremes_of_fields(fields: Any) -> Any:
    bits = scalar_bits(fields[-1])
    last = ((bits, bits, bits, bits),)
    return last if len(fields) == 1 else _extremes_of_fields(fields[:-1]) + last


def _extremes(key: Any) -> Any:
    """For each field: the least, the greatest, and the bits that are set in any key and in all."""
    return _extremes_of_fields(scalars_of(key))


def _wider(left: Any, right: Any) -> Any:
    a, b = left[-1], right[-1]
    last = ((np.minimum(a[0], b[0]), np.maximum(a[1], b[1]), a[2] | b[2], a[3] & b[3]),)
    return last if len(left) == 1 else _wider(left[:-1], right[:-1]) + last


def _scales(extremes: Any, _: Any) -> Any:
    """Return the number of codes and, for each field, its least value, its constant low bits and its codes."""
    least, greatest, in_any, in_all = extremes[-1]
    shift = np.uint64(0)
    while shift < 63 and not (in_any ^ in_all) >> shift & 1:
        shift += 1
    extent = np.minimum((greatest - least) >> shift, TOO_WIDE - 1) + 1
    if len(extremes) == 1:
        return np.int64(extent), ((least, shift, extent),)
    span, earlier = _scales(extremes[:-1], 0)
    span = np.int64(TOO_WIDE) if span > TOO_WIDE // np.int64(extent) else span * np.int64(extent)
    return span, (*earlier, (least, shift, extent))


def _code_of_fields(scales: Any, fields: Any) -> Any:
    least, shift, extent = scales[-1]
    code = machine.shift_right(scalar_bits(fields[-1]) - least, shift)
    return code if len(fields) == 1 else _code_of_fields(scales[:-1], fields[:-1]) * extent + code


def _code_of(scales: Any, key: Any) -> Any:
    return np.int64(_code_of_fields(scales, scalars_of(key)))


def _has_code(scales: Any, fields: Any) -> Any:
    least, shift, extent = scales[-1]
    above = scalar_bits(fields[-1]) - least
    code = machine.shift_right(above, shift)
    fits = (code < extent) & (machine.shift_left(code, shift) == above)
    return fits if len(fields) == 1 else fits & _has_code(scales[:-1], fields[:-1])


def code_or(otherwise: int, scales: Any, key: Any) -> int:
    """For a key that need not be one of those that were surveyed."""
    return machine.select(_has_code(scales, scalars_of(key)), int(_code_of(scales, key)), otherwise)


def _raw_fields(scales: Any, examples: Any, code: Any) -> Any:
    (least, shift, extent), kind = scales[-1], examples[-1].dtype.kind
    bits = least + machine.shift_left(code if len(scales) == 1 else machine.remainder(code, extent), shift)
    if kind != "u" and kind != "b":
        bits = (bits ^ np.uint64(1) << (8 * examples[-1].dtype.itemsize - 1)) + np.uint64(kind != "i")
    last = (bits,)
    return last if len(scales) == 1 else _raw_fields(scales[:-1], examples[:-1], machine.divide(code, extent)) + last


@Intrinsic
def _assembled(builder: Builder, key: Value, raw: Value) -> Value:
    return Value(key.type.value, tuple(map(builder.cast, raw.parts, key.type.value.parts)))


def _key_of(scales: Any, key: Any, code: Any) -> Any:
    return _assembled(key, _raw_fields(scales, scalars_of(machine.blank(key)), np.uint64(code)))


class Codes(NamedTuple):
    """Numbers the keys that lie between the least and the greatest of each field, in order, from 0 to `span`."""

    span: int
    scales: Captured
    key: Type
    stray: int | None = None
    """If only a sample was surveyed, the code of every key that it has not covered."""

    def of(self, keys: Range) -> Range:
        return ranges.mapped(
            keys, closure(_code_of, self.scales) if self.stray is None else closure(code_or, self.stray, self.scales)
        )

    def keys(self, codes: Range) -> Range:
        return ranges.mapped(codes, closure(_key_of, self.scales, Static(self.key)))


def _extremes_of(policy: Executor, keys: Range) -> Captured:
    extremes = ranges.mapped(keys, closure(_extremes))
    widening = Folding(policy, extremes.element, closure(_wider)).commuting()
    return Captured(extremes.element, list(basic.fold(policy, extremes, widening)))


def varying_bits(policy: Executor, keys: Range) -> list[tuple[int, int, int]]:
    """Wait for each field's least `scalar_bits`, the low bits that all keys share, and the bits above those."""
    words, fields = _extremes_of(policy, keys).leaves, []
    for least, greatest, in_any, in_all in zip(*[iter(words)] * 4, strict=True):
        varying = in_any ^ in_all
        shift = max((varying & -varying).bit_length() - 1, 0)
        fields.append((least, shift, (greatest - least >> shift).bit_length()))
    return fields


def survey(policy: Executor, keys: Range) -> Codes:
    """Find the codes of whole keys, in one pass. Low bits that all keys share, as multiples of 2^32 do, take none."""
    extremes = _extremes_of(policy, keys)
    scales, worked_out = Tuple((Tuple((UINT64,) * 3),) * (len(extremes.leaves) // 4)), tabulated(1, _scales, extremes)
    span, *parts = basic.fold(policy, worked_out, Folding(policy, Tuple((INT64, scales)), max))
    return Codes(between(span, 1, TOO_WIDE), Captured(scales, parts), ranges.stored_type(keys.element))
