"""The primitives, as descriptions of work for a queue."""

from typing import Any

from ..compiler.journals import Cells
from ..compiler.library.arrays import apply
from ..compiler.types import PY_INT, Instance, Memory, Node, Tuple, Type, strong
from ..operands.analysis import effects_of, element_of
from ..operands.nodes import Discarded
from ..operands.slots import slots_of
from ..support.caches import remembered


class Copy(Node):
    """`for_each`: every element of a source goes to a sink. Both may be lazy, so this is every map."""

    source: Any
    sink: Any
    streamed = ("source", "sink")
    primitive = "for_each"
    stores_everywhere = True

    def run(self, i: int) -> None:
        self.sink.store(i, self.source.load(i))


class Update(Copy):
    """`for_each` that leaves the sink's element alone where the source gives None."""

    stores_everywhere = False

    def run(self, i: int) -> None:
        value = self.source.load(i)
        if value is not None:
            self.sink.store(i, value)


class CopyLongRows(Copy):
    """`for_each` into rows that are too long for a kernel to hold. A function's result is written where it is made."""

    stores_everywhere = False

    def run(self, i: int) -> None:
        apply(_copy, self.source, self.sink, i)


class UpdateLongRows(CopyLongRows):
    """`Update` of such rows."""

    def run(self, i: int) -> None:
        apply(_copy_unless_none, self.source, self.sink, i)


def _copy(source: Any, sink: Any, i: int) -> None:
    sink.store(i, source.load(i))


def _copy_unless_none(source: Any, sink: Any, i: int) -> None:
    value = source.load(i)
    if value is not None:
        sink.store(i, value)


class Reduce(Node):
    """Folds a source that is not empty, from `seed` if `seeded`. Its result, like the seed, is a carry."""

    seeded: bool
    seed: Any
    source: Any
    fold: Any
    streamed = ("source", "sink")
    primitive = "reduce"
    stores_everywhere = True

    def load(self, i: int) -> Any:
        return self.fold.narrow(self.source.load(i))

    def run(self, i: int) -> None:
        """Does all that is done for an element, for the compiler to see which arrays that touches."""
        self.fold.combine(self.load(i), self.load(i))


class Scan(Reduce):
    """Also stores each prefix, after loading the element at its position. An exclusive scan is always seeded."""

    sink: Any
    exclusive: Any
    primitive = "scan"

    def store(self, i: int, prefix: Any) -> None:
        self.sink.store(i, prefix)

    def run(self, i: int) -> None:
        self.store(i, self.fold.combine(self.load(i), self.load(i)))


class JobInfo:
    """What binding and the back ends need to know of every job of one type."""

    def __init__(self, kind: Instance) -> None:
        self.type = kind
        self.primitive: str = kind.cls.primitive  # type: ignore[attr-defined]
        self.reads, self.writes, self.loops, self.can_fail = effects_of(kind.cls.run, kind, PY_INT)  # type: ignore[attr-defined]
        self.slots = slots_of(kind)
        self.memory = [slot for slot in self.slots if isinstance(slot.type, Memory)]
        self.used = [slot for slot in self.memory if slot.position in self.reads | self.writes]
        self.written = [slot for slot in self.used if slot.position in self.writes]
        journals = [slot.position for slot in self.used if type(slot.type) is Cells]
        self.prints = [position for position in journals if position in self.writes]
        self.explains = [position for position in journals if position not in self.writes]
        """The journals for the numbers in its exceptions."""
        self.independent = all(slot.streamed for slot in self.written)
        """Whether the work for one element cannot touch what another's does."""
        self.overwritten = frozenset(
            slot.position
            for slot in self.written
            if slot.streamed and slot.position not in self.reads and getattr(kind.cls, "stores_everywhere", False)
        )
        """The arrays whose old contents do not matter."""

    @property
    def selected_type(self) -> Type:
        """The type of the elements of a select."""
        judged = element_of(self.type.field("source"))
        assert isinstance(judged, Tuple)
        return strong(judged.items[1])

    @property
    def keeps_dropped(self) -> bool:
        """Whether a select also stores the elements that fail."""
        return self.type.field("dropped") is not Discarded.of()

    def fold_type(self, name: str) -> Type:
        """Return the "accumulator" or "carry" type of a reduce or scan."""
        found: Type = self.type.field("fold").field(name).value
        return found


job_info = remembered(JobInfo)


class Job:
    __slots__ = ("error", "has_result", "info", "leaves", "size")

    def __init__(self, info: JobInfo, leaves: list[Any], size: int, error: Any = None, has_result: bool = True) -> None:
        self.info = info
        self.leaves = leaves
        self.size = size
        self.has_result = has_result
        """If not, a back end may spare itself returning a scan's last carry."""
        self.error = error
        """In a plan: what to raise if its kernel fails, in place of the kernel's own error."""


class Select(Node):
    """For a back end's own `select`. `seed` counts what earlier chunks kept, and `positions` numbers the source."""

    seeded: bool
    seed: Any
    source: Any
    fold: Any
    positions: Any
    kept: Any
    kept_room: int
    dropped: Any
    dropped_room: int
    streamed = ("source", "positions")
    primitive = "select"

    def load(self, i: int) -> Any:
        return self.source.load(i)

    def first_position(self) -> int:
        return int(self.positions.load(0))

    def keep(self, position: int, element: Any) -> None:
        if position < self.kept_room:
            self.kept.store(position, element)

    def drop(self, position: int, element: Any) -> None:
        if position < self.dropped_room:
            self.dropped.store(position, element)

    def run(self, i: int) -> None:
        element = self.load(i)[1]
        self.keep(i, element)
        self.drop(i, element)


class Find(Node):
    """For a back end's own `first_true`. Its result is the size less the first true position, or 0 for none."""

    source: Any
    streamed = ("source",)
    primitive = "find_first"

    def load(self, i: int) -> bool:
        return bool(self.source.load(i))

    def run(self, i: int) -> None:
        self.load(i)
