"""Folds values by keys that come in any order, and sorts only what it must.

Whole keys that lie close together become indices. A CPU first condenses other keys in hash tables. What is left is
sorted. On a GPU the kernels make the choice: every way is planned, and all but one are given nothing to do.
"""

import contextlib
from typing import Any

import numpy as np

from ..compiler import machine
from ..compiler.types import BOOL, INT64, Node, Scalar, Tuple
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import capture
from ..operands.closures import closure, field, node, tabulated
from ..operands.order import by_first_field, make_order, precedes
from ..operands.ranges import Range
from ..support.sizes import between, divide_up, possibly, surely
from . import basic, key_codes, workspace
from .basic import Folding
from .indexed import fold_by_index
from .keyed import reduce_by_keys
from .replaceable import is_fine_grained, launch
from .selecting import offsets_in_place, select
from .sorting import sort_into

_FEWEST_ON_A_CPU, _FEWEST_ON_A_GPU = 1 << 13, 1 << 22
"""Fewer keys than this are sorted sooner than they are surveyed."""
_SPANS_ON_A_GPU = (1 << 7, 1 << 20)
_SLOT_BITS, _MOST_IN_A_TABLE = 17, 1 << 15
_SAMPLED_ONE_IN, _FEWEST_TO_A_KEY = 32, 10
_SURVEYED = 1 << 16
_FEWEST_SAMPLED = 1 << 21, 1 << 25
"""On a CPU and on a GPU. Fewer keys than this are all surveyed."""
_SHORTEST_CHUNK, _MOST_CHUNKS = 1 << 18, 32


def in_different_classes(previous: Any, current: Any) -> bool:
    """For sorted keys."""
    return precedes(previous, current)


def _if_seen(entry: Any) -> Any:
    key, (is_seen, total) = entry
    return is_seen, (key, total)


def _by_codes(
    policy: Executor,
    codes: key_codes.Codes,
    span: int,
    fits: int,
    entries: tuple[Range, Range],
    folding: Folding,
    sink: Range,
) -> int:
    """Return the number of distinct keys. That is 0 unless `fits` is 1, and also if the table has met a stray."""
    (keys, values), planner = entries, policy._planner
    if not possibly(fits):
        return 0
    with planner.reusing_scratch() if planner else contextlib.nullcontext():
        table = workspace.scratch(policy, Tuple((BOOL, folding.types.result)), span)
        fold_by_index(policy, codes.of(keys.when(fits)), values.when(fits), span, folding, table)
        if codes.stray is not None and codes.stray >= 0:
            strays = ranges.mapped(table.part(codes.stray, 1), field(0))
            (has_strays,) = basic.fold(policy, strays, Folding(policy, INT64, max))
            fits &= between(has_strays, 0, 1) == 0
        judged = ranges.mapped(ranges.zipped([codes.keys(ranges.counting(span)), table]), closure(_if_seen))
        return select(policy, judged.when(fits), sink, ranges.discarded(0))


def _by_codes_of_sample(policy: Executor, entries: tuple[Range, Range], folding: Folding, sink: Range) -> int:
    """A sample usually meets the least and the greatest of few keys, which saves a pass. Return 0 if it has not.

    A CPU stops at the first stray key. A GPU cannot, and folds them all in a spare cell, so its operator must be plain
    arithmetic, which does not mind.
    """
    keys, is_fine = entries[0], is_fine_grained(policy)
    if not surely(keys.size >= _FEWEST_SAMPLED[is_fine]) or (is_fine and not folding.types.commutes):
        return 0
    codes = key_codes.survey(policy, _sample(keys, _SURVEYED))
    if is_fine:
        span = _SPANS_ON_A_GPU[0]
        return _by_codes(policy, codes._replace(stray=span - 1), span, codes.span < span, entries, folding, sink)
    with contextlib.suppress(IndexError):  # If it is from the caller's function, the next attempt raises it again.
        fits = 4 * codes.span <= _SURVEYED
        return _by_codes(policy, codes._replace(stray=-1), codes.span, fits, entries, folding, sink)
    return 0


class _HashTables(Node):
    """One for each chunk. A slot holds 0, or 1 more than the place of its key among the chunk's `keys` and `totals`."""

    entries: Any
    fold: Any
    slots: Any
    keys: Any
    totals: Any
    counts: Any
    size: int
    grain: int


def _fill_table(tables: Any, chunk: Any) -> None:
    """Count the chunk's distinct keys or, if they are too many, leave a count that no chunks can add up to."""
    fold, row, first, count = tables.fold, int(chunk) << _SLOT_BITS, int(chunk) * _MOST_IN_A_TABLE - 1, 0
    for slot in range(1 << _SLOT_BITS):
        tables.slots.store(row + slot, 0)
    for i in range(chunk * tables.grain, min(chunk * tables.grain + tables.grain, tables.size)):
        key, value = tables.entries.load(i)
        slot, carry = int(key_codes.hash_of(key) >> (64 - _SLOT_BITS)), fold.widen(fold.narrow(value))
        while (place := int(tables.slots.load(row + slot))) and not key_codes.are_equal(
            tables.keys.load(first + place), key
        ):
            slot = (slot + 1) & ((1 << _SLOT_BITS) - 1)
        if place:
            tables.totals.store(first + place, fold.chain(tables.totals.load(first + place), carry))
        elif count == _MOST_IN_A_TABLE:
            count = tables.size
            break
        else:
            count += 1
            tables.slots.store(row + slot, np.uint16(count))
            tables.keys.store(first + count, key)
            tables.totals.store(first + count, carry)
    tables.counts.store(chunk, count)


def _empty_table(tables: Any, sink: Any, chunk: Any) -> None:
    start, first = tables.counts.load(chunk), chunk * _MOST_IN_A_TABLE
    for k in range(tables.counts.load(chunk + 1) - start):
        sink.store(start + k, (tables.keys.load(first + k), tables.fold.narrow(tables.totals.load(first + k))))


def _condensed(policy: Executor, entries: tuple[Range, Range], folding: Folding, chunks: int) -> Any:
    """Return the distinct keys of each chunk in turn, with their folds, or None if those are no fewer."""
    size, key, types = entries[0].size, ranges.stored_type(entries[0].element), folding.types
    slots = workspace.scratch(policy, Scalar("uint16"), chunks << _SLOT_BITS)
    found = (workspace.scratch(policy, each, chunks * _MOST_IN_A_TABLE) for each in (key, types.carry))
    counts, grain = workspace.scratch(policy, INT64, chunks + 1), divide_up(size, chunks)
    tables = node(_HashTables, ranges.zipped(entries), folding.operator, slots, *found, counts, size, grain)
    launch(policy, chunks, _fill_table, tables)
    basic.fill(policy, counts[chunks:], 0)
    if (total := offsets_in_place(policy, counts, size * chunks)) >= size:
        return None
    shorter = tuple(workspace.scratch(policy, each, total) for each in (key, types.accumulator))
    launch(policy, chunks, _empty_table, tables, ranges.zipped(shorter))
    return shorter


def _hash_byte(entry: Any) -> Any:
    return np.uint8(key_codes.hash_of(entry[0]) >> 32)


def sorted_pairs(policy: Executor, entries: tuple[Range, Range], order: Any) -> tuple[Range, Range]:
    """Return sorted copies of some keys and their values."""
    keys, values = (workspace.scratch(policy, each.element, each.size) for each in entries)
    sort_into(policy, ranges.zipped(entries), ranges.zipped([keys, values]), order)
    return keys, values


def _sampled(keys: Any, stride: int, i: Any) -> Any:
    return keys.load(i * stride + machine.remainder(np.int64(key_codes.hash_of(i) >> 1), stride))


def _sample(keys: Range, count: int) -> Range:
    return tabulated(count, _sampled, keys, keys.size // count)


def _by_hashing(policy: Executor, entries: tuple[Range, Range], folding: Folding) -> tuple[Range, Range]:
    """Return entries with the same fold for each key, and as few as tables that fit the cache can make them."""
    size, count = entries[0].size, min(_MOST_IN_A_TABLE, entries[0].size // _SAMPLED_ONE_IN)
    sample = _sample(entries[0], count), ranges.repeated(capture(False), count)
    found = _condensed(policy, sample, Folding(policy, BOOL, max), 1)
    repeats = count - found[0].size if found else 0
    if 2 * repeats * size < _FEWEST_TO_A_KEY * count**2:
        return entries  # Among d distinct keys, a sample of s has about s * s / 2d repeats.
    chunks = 1 if policy._queue.folds_in_order else divide_up(size, _SHORTEST_CHUNK)
    may_fit = 3 * (count - repeats) < 2 * _MOST_IN_A_TABLE
    shorter = may_fit and _condensed(policy, entries, folding, min(chunks, _MOST_CHUNKS))
    if chunks == 1:
        return shorter or entries
    if shorter:
        return _condensed(policy, shorter, folding, 1) or shorter
    entries = sorted_pairs(policy, entries, make_order(closure(_hash_byte)))  # Each chunk then meets few of the keys.
    return _condensed(policy, entries, folding, chunks) or entries


def fold_by_key(policy: Executor, keys: Range, values: Range, folding: Folding, firsts: Range, totals: Range) -> int:
    """Store the distinct keys, sorted, and the fold of each one's values. Return their number.

    The outputs are within reach, and as long as the inputs.
    """
    size, is_fine, count = keys.size, is_fine_grained(policy), 0
    is_large = size >= (_FEWEST_ON_A_GPU if is_fine else _FEWEST_ON_A_CPU)
    entries = workspace.within_reach(policy, keys.flat()), workspace.within_reach(policy, values.flat())
    if possibly(is_large) and not is_fine:
        policy._refuse_planning()
    if possibly(is_large) and key_codes.are_whole(keys.element):
        sink = ranges.zipped([firsts, totals])
        count = _by_codes_of_sample(policy, entries, folding, sink)
        if surely(count > 0):
            return count
        codes = key_codes.survey(policy, entries[0].when(count == 0))
        for span in _SPANS_ON_A_GPU if is_fine else [min(codes.span, 2 * size)]:
            fits = (count == 0) & is_large & (codes.span <= span)
            count += _by_codes(policy, codes, span, fits, entries, folding, sink)
    if possibly(is_left := count == 0):
        if not is_fine and surely(is_large):
            entries = _by_hashing(policy, entries, folding)
        keys, values = sorted_pairs(
            policy, (entries[0].when(is_left), entries[1].when(is_left)), by_first_field(make_order())
        )
        count += reduce_by_keys(policy, keys, closure(in_different_classes), values, folding, firsts, totals)
    return between(count, 0, size)
