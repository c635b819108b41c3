"""The pairs of positions at which two ranges have equal keys.

The right side is sorted into buckets, and a directory says where each starts. Where its keys are whole numbers that
lie close together, a bucket is one key. Otherwise a hash chooses the bucket, and a bisection finds the key in it, so
even keys that all collide cost only a logarithm each.
"""

from typing import Any

import numpy as np

from ..compiler import machine
from ..compiler.types import INT32, INT64, Static, Type
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure
from ..operands.order import by_first_field, lower_bound, make_order, upper_bound
from ..operands.ranges import Range
from . import basic, key_codes, workspace
from .counting import histogram
from .expanding import Expansion
from .grouping import sorted_pairs
from .indexed import unsigned_for
from .selecting import offsets_in_place

_CODES_TO_A_KEY, _FEW_CODES = 4, 1 << 12


def _hashed(shift: int, key: Any) -> int:
    return int(key_codes.hash_of(key) >> shift)


def _only_bucket(key: Any) -> int:
    return 0


def _bucket_as(kind: Any, bucket_of: Any, entry: Any) -> Any:
    return machine.cast(bucket_of(entry[0]), kind)


def _bucket_ends(bucket_of: Any, directory: Any, key: Any) -> Any:
    bucket = bucket_of(key)
    return directory.load(bucket), directory.load(bucket + 1)


def _narrowed(keys: Any, last: int, key: Any, ends: Any) -> Any:
    """Most buckets hold few keys. With no branch on those, a processor overlaps the loads of many."""
    start, stop = ends
    one, other = keys.load(min(int(start), last)), keys.load(min(int(start) + 1, last))
    first, second = (start < stop) & key_codes.are_equal(one, key), (start + 1 < stop) & key_codes.are_equal(other, key)
    return start + ~first, start + ~first + first + second


def _bisected(keys: Any, ascending: Any, key: Any, ends: Any) -> Any:
    start = lower_bound(keys, int(ends[0]), int(ends[1]), ascending, key)
    stop = upper_bound(keys, start, int(ends[1]), ascending, key)
    return machine.cast(start, ends[0]), machine.cast(stop, ends[0])


def _partners(keys: Any, last: int, ascending: Any, is_hashed: bool, entry: Any) -> Any:
    key, ends = entry
    if is_hashed and ends[1] - ends[0] <= 2:
        return _narrowed(keys, last, key, ends)
    return _bisected(keys, ascending, key, ends)


def _count_of_pairs(fewest: int, ends: Any) -> Any:
    return np.maximum(ends[1] - ends[0], fewest)


def _pair(positions: Any, match: Any, j: Any) -> Any:
    i, (start, stop) = match
    return i, np.int64(positions.load(start + j)) if start < stop else np.int64(-1)


def _buckets(policy: Executor, left: Range, right: Range) -> tuple[Captured, int, bool]:
    """Return the function from a key to its bucket, the number of buckets, and whether each holds just one key."""
    if left.element is not right.element or not right.size:
        return closure(_only_bucket), 1, False  # Equal keys of different types have different bits.
    if key_codes.are_whole(right.element):
        codes = key_codes.survey(policy, right)
        if codes.span <= _CODES_TO_A_KEY * right.size + _FEW_CODES:
            return closure(key_codes.code_or, codes.span, codes.scales), codes.span + 1, True
    bits = right.size.bit_length() + 1
    return closure(_hashed, 64 - bits), 1 << bits, False


def _in_buckets(
    policy: Executor, right: Range, number: Type, buckets: tuple[Captured, int, bool]
) -> tuple[Range, Range]:
    """Return the keys and their positions, sorted by bucket and then by key. Exact buckets stand in for their keys."""
    bucket_of, count, is_exact = buckets
    narrow, positions = unsigned_for(count), basic.converted(ranges.counting(right.size), number)
    keys = basic.converted(ranges.mapped(right, bucket_of), narrow) if is_exact else right
    entries = sorted_pairs(policy, (keys, positions), by_first_field(make_order()))
    if is_exact or count == 1:
        return entries
    return sorted_pairs(policy, entries, make_order(closure(_bucket_as, Static(narrow), bucket_of)))


def joined(policy: Executor, left: Range, right: Range, keeps_lone: bool) -> Expansion:
    """Return the pairs, to be stored. With `keeps_lone`, a left key with no partner is paired with -1."""
    policy._refuse_planning()
    left, right = (workspace.within_reach(policy, each.flat()) for each in (left, right))
    buckets = bucket_of, count, is_exact = _buckets(policy, left, right)
    number = INT32 if right.size < 2**31 - 1 else INT64
    keys, positions = _in_buckets(policy, right, number, buckets)
    starts = workspace.scratch(policy, INT64, count + 1)
    histogram(policy, basic.converted(ranges.mapped(right, bucket_of), INT64), None, starts)
    offsets_in_place(policy, starts, right.size)
    directory = workspace.scratch_copy(policy, basic.converted(starts, number))
    matches = workspace.scratch_copy(policy, ranges.mapped(left, closure(_bucket_ends, bucket_of, directory)))
    if not is_exact:
        search = closure(_partners, keys, right.size - 1, make_order(), Static(count > 1))
        basic.for_each(policy, ranges.mapped(ranges.zipped([left, matches]), search), matches)
    counts = ranges.mapped(matches, closure(_count_of_pairs, int(keeps_lone)))
    return Expansion(policy, ranges.zipped([ranges.counting(left.size), matches]), counts, closure(_pair, positions))
