"""The jobs that only CUDA has kernels for."""

from typing import Any

import numpy as np

from ..compiler import atomics, machine
from ..compiler.builder import Builder, Intrinsic
from ..compiler.ir import Value
from ..compiler.types import Node
from ..generic.sorting import digit_of
from ..order import inconsistent, upper_bound
from .tuning import MOST_SHARED_BINS


class SortTiles(Node):
    """Sorts each tile of `left` in place."""

    left: Any
    order: Any
    primitive = "sort_tiles"

    def from_left(self, position: int) -> Any:
        return self.left.load(position)

    def before(self, one: Any, other: Any) -> bool:
        return self.order.before(one, other)

    def refuse(self) -> None:
        inconsistent()

    def put(self, position: int, element: Any) -> None:
        self.left.store(position, element)

    def run(self, i: int) -> None:
        self.put(self.before(self.from_left(i), self.from_left(i)), self.from_left(i))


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

    left: Any
    sink: Any
    order: Any
    shift: int
    counts: Any
    primitive = "radix_pass"

    def element_at(self, position: int) -> Any:
        return self.left.load(position)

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
