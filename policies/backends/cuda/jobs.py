"""The jobs that only CUDA has kernels for."""

from typing import Any

import numpy as np

from ...compiler import machine
from ...compiler.builder import Builder, Intrinsic, index
from ...compiler.ir import Value
from ...compiler.types import NONE, Node
from ...operands.order import inconsistent
from ...primitives.merging import Merge
from ...primitives.sorting import digit_of
from .tuning import MOST_SHARED_BINS


class SortTiles(Node):
    """Sorts each tile of `left` into `sink`, or in place if that is None."""

    left: Any
    sink: Any
    order: Any
    most: Any
    """A constant that the size is within, so that one small tile holds everything, or None."""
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
    """Unchecked, so that the kernel cannot fail, and those after it need not look."""
    at = builder.offset(array.parts[0], builder.compute("mul", builder.cast(position.parts[0], "int64"), index(8)))
    builder.routine.reads.update(array.type.slots)
    builder.routine.writes.update(array.type.slots)
    builder.emit("atomic", "int64", at, builder.cast(amount.parts[0], "int64"), detail="add")
    return Value(NONE)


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
    is_small: Any
    condition: int
    """If it is late and 0, the kernel does nothing. A late size would take registers that the kernel does not have."""
    primitive = "radix_pass"

    def element_at(self, position: int) -> Any:
        return self.source.load(position)

    def digit_of(self, element: Any) -> Any:
        return machine.cast(digit_of(self.order, element, self.shift), np.int32)

    def count_of(self, digit: int) -> Any:
        return self.counts.load(digit)

    def put(self, position: int, element: Any) -> None:
        self.sink.store(position, element)

    def run(self, i: int) -> None:
        element = self.element_at(i)
        self.put(self.count_of(self.digit_of(element)), element)


class RankSort(Node):
    """Sorts a few elements by the low `key_type` bits of their keys. Its size counts a block's warps for each."""

    source: Any
    sink: Any
    order: Any
    key_type: Any
    primitive = "rank_sort"

    def element_at(self, position: int) -> Any:
        return self.source.load(position)

    def key_of(self, element: Any) -> Any:
        return machine.cast(self.order.bits(element), self.key_type)

    def put(self, position: int, element: Any) -> None:
        self.sink.store(position, element)

    def run(self, i: int) -> None:
        self.put(int(self.key_of(self.element_at(i))), self.element_at(i))


class RowHeads(Node):
    """A run starts every `length` elements."""

    length: int

    def first_from(self, position: int) -> int:
        return position + self.length - 1 - machine.remainder(position + self.length - 1, self.length)

    def after(self, head: int) -> int:
        return head + self.length


class _WithinRuns(Node):
    """`source` has pairs of (key, value), and `keys` the keys again, for kernels to read out of turn.

    A run starts where `differ(previous, current)` or, if that is None, where `heads` says.
    `fold` is of (runs started, value), and `init`, unless None, starts each run.
    """

    seeded: bool
    seed: Any
    source: Any
    fold: Any
    keys: Any
    differ: Any
    heads: Any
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

    def first_head(self, position: int) -> int:
        return self.heads.first_from(position) if self.differ is None else position

    def next_head(self, head: int) -> int:
        return self.heads.after(head) if self.differ is None else head + 1

    def extend(self, left: Any, right: Any) -> Any:
        return self.fold.op.combine(left, right)

    def opened(self, value: Any) -> Any:
        return value if self.init is None else self.extend(self.init, value)

    def counted(self, heads: int, value: Any) -> Any:
        return np.int64(heads), value

    def total_at(self, i: int) -> Any:
        """Reads all that a kernel does, for the compiler to see which arrays that touches."""
        self.starts_run(self.key_at(i), self.key(self.next_head(self.first_head(i))))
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
