"""CUDA's sweeps along an axis (primitives/sweeps.py), and how their threads are laid over a grid.

A few threads share each chunk: lanes of a warp along a row, or threads of a block down a column. Lines are cut into
several chunks, which takes more launches, only where that still leaves too few threads to keep memory busy.
"""

from typing import Any, NamedTuple

from ...compiler.types import BOOL, INT64, Instance, Static, Tuple, Type, is_element, strong
from ...execution.c_entries import FOLD_ENTRIES, Entry
from ...execution.executor import Executor
from ...execution.jobs import JobInfo
from ...memory.buffer import Buffer
from ...operands.analysis import element_of
from ...operands.closures import Guided
from ...operands.ranges import Range
from ...operands.slots import slots_of
from ...primitives.single_pass import run
from ...primitives.sweeps import Chunks, Sweep
from ...support.sizes import divide_up, larger, smaller
from . import tuning
from .recipes import INDEX, Recipe
from .sorting import bytes_of, limits_of

_VECTOR_BYTES = 16
_MOST_SHARERS = 32
_DEPTHS = {"fold_rows": 4, "fold_columns": 4, "scan_rows": 2, "scan_columns": 4}
_LEAST_DEPTH = 2
"""Down a column, where threads meet after each batch. Shorter vectors make room for it."""
_BYTES_IN_REGISTERS, _BYTES_TO_SCAN_ROWS = 320, 128
"""A scan of rows fetches nothing ahead, so it needs many warps more than it needs a long batch."""
_SECTOR_BYTES = 32
_THREADS_TO_FOLD, _THREADS_TO_SCAN = 900, 400
"""What a multiprocessor needs to keep memory busy."""
_FEWEST_THREADS = {"fold_rows": 400, "fold_columns": 350, "scan_rows": 400, "scan_columns": 190}
"""For each multiprocessor. With fewer, lines are cut into chunks."""
_SHARERS_OF_A_CHUNK = 8
"""Of columns that are cut anyway. Then a warp reads one stretch of a row."""
_FEWEST_BATCHES = 4
"""In a chunk, for it to be worth another launch."""
_LIGHT_BYTES = 128
"""A fold that holds no more is kept to a quarter of a multiprocessor's registers for each block."""


def _guide_of(sink: Type) -> Type | None:
    """Return the type of what an output reads at each position, where that can be loaded with the input."""
    if not (isinstance(sink, Instance) and sink.cls is Guided):
        return None
    return strong(guide) if is_element(guide := element_of(sink.field("guide"))) else None


def _threads_in_a_block(carry: Type) -> int:
    return tuning.threads_for(2 * bytes_of(carry))


def _shared_by_a_column(primitive: str, carry: Type) -> Type | None:
    return None if primitive.endswith("rows") else Tuple((carry, carry)) if primitive == "scan_columns" else carry


class _Sweeping(Chunks):
    sharer_bits: int
    vector: Any
    depth: Any
    are_aligned: Any
    is_guided: Any
    blocks: int
    streamed = ("source", "sink")
    primitive = ""
    stores_everywhere = True

    def extents(self) -> tuple[int, ...]:
        return self.length, self.inner, self.chunk, self.chunks, self.sharer_bits

    def guide(self, i: int) -> Any:
        return self.sink.guide.load(i) if self.is_guided else False

    def store_by(self, i: int, guide: Any, prefix: Any) -> None:
        if self.is_guided:
            self.sink.base.store(i, self.sink.function(guide, prefix))
        else:
            self.store(i, prefix)

    def run(self, i: int) -> None:
        """Does all that is done for an element, for the compiler to see which arrays that touches."""
        self.store(i, self.fold.combine(self.load(i), self.load(i)))
        self.put_total(i, self.start_of(i, i, i))

    @classmethod
    def recipe(cls, info: JobInfo) -> Recipe:
        kind, carry, is_rows = info.type, info.fold_type("carry"), info.primitive.endswith("rows")
        types = {"Value": info.fold_type("accumulator"), "Carry": carry, "Extents": Tuple((INT64,) * 5)}
        types["Guide"] = _guide_of(kind.field("sink")) or BOOL
        entries = {
            **{name: FOLD_ENTRIES[name] for name in ("combine", "chain", "widen", "narrow")},
            "load": Entry(cls.load, "Value", (INDEX,)),
            "guide": Entry(cls.guide, "Guide", (INDEX,)),
            "store": Entry(cls.store_by, "void", (INDEX, "Guide", "Value")),
            "extents": Entry(cls.extents, "Extents"),
            "has_start": Entry(cls.has_start, "Flag", (INDEX,)),
            "start_of": Entry(cls.start_of, "Carry", (INDEX,) * 3),
            "emit": Entry(cls.put_total, "void", (INDEX, "Carry")),
        }
        flags = [(name.upper(), kind.field(name).value) for name in ("exclusive", "depth", "are_aligned")]
        flags.append(("COMMUTES", kind.field("fold").field("commutes").value))
        files = ("slots", "warp", "rows" if is_rows else "columns", info.primitive)
        vector, depth = kind.field("vector").value, kind.field("depth").value
        is_light = info.primitive.startswith("fold") and vector * depth * bytes_of(types["Value"]) <= _LIGHT_BYTES
        shape = tuning.Shape(_threads_in_a_block(carry), 1, vector, 4 if is_light else 1)
        return Recipe(files, types, entries, _shared_by_a_column(info.primitive, carry), tuple(flags), shape)


class FoldRows(_Sweeping):
    primitive = "fold_rows"


class ScanRows(_Sweeping):
    primitive = "scan_rows"


class FoldColumns(_Sweeping):
    primitive = "fold_columns"


class ScanColumns(_Sweeping):
    primitive = "scan_columns"


class _Threads(NamedTuple):
    """How threads are laid over a sweep."""

    job: type[_Sweeping]
    vector: int
    depth: int
    """The vectors that a thread loads before it uses the first."""
    groups: int
    """For each chunk of the lines. Each takes one row, or a vector of columns."""
    batch: int
    """What a thread takes of a line at once."""
    wanted: int


def _item_sizes(operand: Range | None) -> list[int]:
    arrays = (operand.leaves[slot.position] for slot in slots_of(operand.type) if slot.streamed) if operand else ()
    return [each.dtype.itemsize for each in arrays if isinstance(each, Buffer)]


def _threads_of(policy: Executor, sweep: Sweep) -> _Threads:
    (outer, length, inner), sink = sweep.grid, sweep.sink
    is_rows, read = bool(inner == 1), _item_sizes(sweep.source)
    job = (FoldRows if is_rows else FoldColumns) if sink is None else ScanRows if is_rows else ScanColumns
    guide = None if sink is None else _guide_of(sink.type)
    held = sum(read) + bytes_of(sweep.accumulator) + (0 if guide is None else 2 * bytes_of(guide))
    widest = max([*read, *_item_sizes(sink)], default=4)
    vector, least_depth = _VECTOR_BYTES // widest, _LEAST_DEPTH if job is ScanColumns else 1
    most = _BYTES_IN_REGISTERS // (least_depth * held)
    if (shared := _shared_by_a_column(job.primitive, sweep.carry)) is not None:
        most = min(most, tuning.widest_vector(limits_of(policy), _threads_in_a_block(sweep.carry), bytes_of(shared)))
    while vector > 1 and (vector > most or (not is_rows and inner % vector)):
        vector //= 2
    depth = _DEPTHS[job.primitive] * (2 if vector * sum(read) < _VECTOR_BYTES else 1)
    if job is ScanRows and length <= _MOST_SHARERS * vector:
        depth = 1
    elif job is ScanColumns and inner * widest < _SECTOR_BYTES:
        depth = 2  # With more, the stores of a warp's lanes would be far apart.
    depth = max(1, min(depth, (_BYTES_TO_SCAN_ROWS if job is ScanRows else _BYTES_IN_REGISTERS) // (vector * held)))
    wanted = limits_of(policy).multiprocessors * (_THREADS_TO_FOLD if sink is None else _THREADS_TO_SCAN)
    if is_rows:
        return _Threads(job, vector, depth, outer, depth * vector, wanted)
    return _Threads(job, vector, depth, outer * (inner // vector), depth, wanted)


def has_sweeps_for_rows(policy: Executor) -> bool:
    return True


def chunk_for(policy: Executor, sweep: Sweep) -> int:
    threads, (_, length, inner) = _threads_of(policy, sweep), sweep.grid
    fewest = _FEWEST_THREADS[threads.job.primitive] * limits_of(policy).multiprocessors
    if threads.groups * _MOST_SHARERS >= fewest or length <= 2 * _FEWEST_BATCHES * threads.batch * _MOST_SHARERS:
        return length
    sharers = _SHARERS_OF_A_CHUNK if inner >= 32 * threads.vector else _MOST_SHARERS
    wanted = limits_of(policy).multiprocessors * _THREADS_TO_FOLD
    chunks, batch = divide_up(wanted, threads.groups * sharers), threads.batch * _MOST_SHARERS
    return larger(divide_up(length, chunks * batch), 1 if sharers < _MOST_SHARERS else _FEWEST_BATCHES) * batch


def _sharer_bits(sweep: Sweep, threads: _Threads) -> int:
    """Enough share a chunk for a warp to read adjacent memory, and for the device to be busy."""
    _, chunks, inner = sweep.of_chunks
    if inner == 1:
        sharers = divide_up(sweep.chunk, threads.vector if sweep.sink is not None else threads.batch)
    else:
        # Rounding up to a power of two then gives from three quarters to one and a half times what is wanted.
        wanted = divide_up(3 * threads.wanted // 4, threads.groups * chunks)
        sharers = smaller(larger(wanted, 8 * threads.vector // inner), divide_up(sweep.chunk, threads.batch))
    return (smaller(sharers, _MOST_SHARERS) - 1).bit_length()


def run_sweep(policy: Executor, sweep: Sweep) -> None:
    threads, (_, length, inner) = _threads_of(policy, sweep), sweep.grid
    are_aligned = bool(inner != 1 or (length | sweep.chunk) % threads.vector == 0)
    bits = _sharer_bits(sweep, threads)
    blocks = divide_up(threads.groups * sweep.of_chunks.length, _threads_in_a_block(sweep.carry) >> bits)
    is_guided = sweep.sink is not None and _guide_of(sweep.sink.type) is not None
    constants = map(Static, (threads.vector, threads.depth, are_aligned, is_guided))
    run(policy, sweep.as_node(threads.job, bits, *constants, blocks), sweep.source.size)
