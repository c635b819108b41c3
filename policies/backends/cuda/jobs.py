"""The jobs that only CUDA has kernels for."""

from typing import Any

import numpy as np

from ...compiler import atomics, machine
from ...compiler.builder import Builder, Intrinsic
from ...compiler.ir import Value
from ...compiler.types import Node
from ...execution.jobs import Reduce
from ...operands.order import inconsistent, upper_bound
from ...primitives.merging import Merge
from ...primitives.sorting import digit_of
from .tuning import MOST_SHARED_BINS


class SortTiles(Node):
    """Sorts each tile of `left` into `sink`, or in place if that is None."""

    left: Any
    sink: Any
    order: Any
    primitive = "sort_tiles"

    def from_left(self, position: int) -> Any:
        return self.left.load(position)

    def before(self, one: Any, other: Any) -> bool:
        return self.order.before(one, other)

    def refuse(self) -> None:
        inconsistent()

    def put(self, position: int, element: Any) -> None:
        (self.left if self.sink is None else self.sink).store(position, element)

    def run(self, i: int) -> None:
        self.put(self.before(self.from_left(i), self.from_left(i)), self.from_left(i))


class MergePass(Merge):
    """A merge whose `left` and `right` are one range."""


class WithinSegment(Node):
    """Orders pairs of (segment, element)."""

    order: Any

    def before(self, one: Any, other: Any) -> bool:
        return self.order.before(one[1], other[1]) if one[0] == other[0] else bool(one[0] < other[0])


@Intrinsic
def _add_atomically(builder: Builder, array: Value, position: Value, amount: Value) -> Value:
    return atomics.update(builder, "add", array, position, amount, fetch=False)


class Tally(Node):
    """Adds to `counts` how often each bin is named. An element of `source` is a bin or a tuple of them."""

    source: Any
    counts: Any
    streamed = ("source",)
    primitive = "tally"

    def load(self, i: int) -> Any:
        return machine.fieldwise(np.int32, self.source.load(i))

    def add(self, chosen: int, amount: int) -> None:
        _add_atomically(self.counts, chosen, amount)

    def shared_bin_count(self) -> int:
        return len(self.counts) if len(self.counts) <= MOST_SHARED_BINS else 0

    def run(self, i: int) -> None:
        self.load(i)
        self.add(i, i)


class RadixPass(Node):
    """`counts` has the number of elements with each digit."""

    source: Any
    sink: Any
    order: Any
    shift: int
    counts: Any
    primitive = "radix_pass"

    def element_at(self, position: int) -> Any:
        return self.source.load(position)

    def digit_of(self, element: Any) -> Any:
        return np.int32(np.uint8(digit_of(self.order, element, self.shift)))

    def count_of(self, digit: int) -> Any:
        return self.counts.load(digit)

    def put(self, position: int, element: Any) -> None:
        self.sink.store(position, element)

    def run(self, i: int) -> None:
        element = self.element_at(i)
        self.put(self.count_of(self.digit_of(element)), element)


class FoldSegments(Node):
    """`fold` is of (starts a segment, value). Offsets count from `low`, which is the position of the source."""

    seeded: bool
    seed: Any
    source: Any
    fold: Any
    opening: Any
    offsets: Any
    segments: int
    low: int
    ascending: Any
    totals: Any
    streamed = ("source",)
    primitive = "fold_segments"

    def load(self, i: int) -> Any:
        return self.fold.op.narrow(self.source.load(i))

    def paired(self, starts_segment: int, value: Any) -> Any:
        return self.opening((starts_segment != 0, value))

    def start_of(self, segment: int) -> int:
        return int(self.offsets.load(segment)) - self.low

    def segment_at(self, earliest: int, position: int) -> int:
        return upper_bound(self.offsets, earliest, self.segments, self.ascending, position + self.low) - 1

    def put(self, segment: int, total: Any) -> None:
        self.totals.store(segment, total[1])

    def run(self, i: int) -> None:
        pair = self.paired(self.start_of(i), self.load(i))
        self.put(i, self.fold.combine(pair, pair))


class ReduceRows(Reduce):
    """Stores the fold of each `length` elements. The seed starts every one."""

    length: int
    totals: Any
    primitive = "reduce_rows"

    def length_of_rows(self) -> int:
        return self.length

    def put(self, row: int, total: Any) -> None:
        self.totals.store(row, total)

    def run(self, i: int) -> None:
        self.put(i, self.fold.combine(self.load(i), self.load(i)))


class _WithinRuns(Node):
    """`source` has pairs of (key, value), and `keys` the keys again, for kernels to read out of turn.

    A run starts where `differ(previous, current)` or, if that is None, every `length` elements.
    `fold` is of (runs started, value), and `init`, unless None, starts each run.
    """

    seeded: bool
    seed: Any
    source: Any
    fold: Any
    keys: Any
    differ: Any
    length: int
    init: Any
    streamed = ("source", "sink")

    def load(self, i: int) -> Any:
        return self.fold.op.narrow(self.source.load(i)[1])

    def key(self, i: int) -> Any:
        return self.source.load(i)[0]

    def key_at(self, position: int) -> Any:
        return self.keys.load(position)

    def starts_run(self, previous: Any, current: Any) -> bool:
        return self.differ is not None and bool(self.differ(previous, current))

    def length_of_runs(self) -> int:
        return self.length if self.differ is None else 1

    def extend(self, left: Any, right: Any) -> Any:
        return self.fold.op.combine(left, right)

    def opened(self, value: Any) -> Any:
        return value if self.init is None else self.extend(self.init, value)

    def counted(self, heads: int, value: Any) -> Any:
        return np.int64(heads), value

    def total_at(self, i: int) -> Any:
        """Reads all that a kernel does, for the compiler to see which arrays that touches."""
        self.starts_run(self.key_at(i), self.key(i))
        return self.extend(self.opened(self.load(i)), self.load(i))


class ScanRuns(_WithinRuns):
    sink: Any
    exclusive: Any
    primitive = "scan_runs"
    stores_everywhere = True

    def initial(self) -> Any:
        return self.fold.op.narrow(self.seed[1]) if self.init is None else self.init

    def store(self, i: int, prefix: Any) -> None:
        self.sink.store(i, prefix)

    def run(self, i: int) -> None:
        self.store(i, self.total_at(i))


class ReduceRuns(_WithinRuns):
    firsts: Any
    totals: Any
    room: int
    primitive = "reduce_runs"

    def put_key(self, run: int, key: Any) -> None:
        if run < self.room:
            self.firsts.store(run, key)

    def put_total(self, run: int, total: Any) -> None:
        if run < self.room:
            self.totals.store(run, total)

    def run(self, i: int) -> None:
        self.put_key(i, self.key_at(i))
        self.put_total(i, self.total_at(i))
