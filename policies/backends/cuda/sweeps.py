"""CUDA's sweeps along an axis (primitives/sweeps.py), and how their threads are laid over a grid.

A few threads share each chunk: lanes of a warp along a row, or threads of a block down a column. Lines are cut into
several chunks, which takes more launches, only where that still leaves too few threads to keep memory busy.
"""

from typing import Any, NamedTuple

from ...compiler.types import INT64, Static, Tuple, Type
from ...execution.c_entries import FOLD_ENTRIES, Entry
from ...execution.executor import Executor
from ...execution.jobs import JobInfo
from ...memory.buffer import Buffer
from ...operands.slots import slots_of
from ...primitives.single_pass import run
from ...primitives.sweeps import Chunks, Sweep
from ...support.sizes import divide_up, larger, smaller
from . import tuning
from .recipes import INDEX, Recipe
from .sorting import bytes_of, limits_of

_VECTOR_BYTES = 16
_MOST_SHARERS = 32
_MOST_DEPTH = 4
_MOST_IN_A_COLUMN = 32
_BYTES_OF_A_VECTOR_OF_VALUES, _BYTES_OF_VALUES = 64, 192
"""What a thread may hold in registers."""
_THREADS_WANTED = 1024
"""For each multiprocessor."""
_FEWEST_THREADS_TO_FOLD, _FEWEST_THREADS_TO_SCAN = 448, 192
"""For each multiprocessor. With fewer, lines are cut into chunks."""
_FEWEST_BATCHES = 4
"""In a chunk, for it to be worth another launch."""


def _threads_in_a_block(carry: Type) -> int:
    return tuning.threads_for(2 * bytes_of(carry))


class _Sweeping(Chunks):
    sharer_bits: int
    vector: Any
    depth: Any
    are_aligned: Any
    blocks: int
    streamed = ("source", "sink")
    stores_everywhere = True

    def extents(self) -> tuple[int, ...]:
        return self.length, self.inner, self.chunk, self.chunks, self.sharer_bits

    def run(self, i: int) -> None:
        """Does all that is done for an element, for the compiler to see which arrays that touches."""
        self.store(i, self.fold.combine(self.load(i), self.load(i)))
        self.put_total(i, self.start_of(i, i, i))

    @classmethod
    def recipe(cls, info: JobInfo) -> Recipe:
        kind, carry, is_rows = info.type, info.fold_type("carry"), info.primitive.endswith("rows")
        types = {"Value": info.fold_type("accumulator"), "Carry": carry, "Extents": Tuple((INT64,) * 5)}
        entries = {
            **{name: FOLD_ENTRIES[name] for name in ("combine", "chain", "widen", "narrow")},
            "load": Entry(cls.load, "Value", (INDEX,)),
            "store": Entry(cls.store, "void", (INDEX, "Value")),
            "extents": Entry(cls.extents, "Extents"),
            "has_start": Entry(cls.has_start, "Flag", (INDEX,)),
            "start_of": Entry(cls.start_of, "Carry", (INDEX,) * 3),
            "emit": Entry(cls.put_total, "void", (INDEX, "Carry")),
        }
        flags = [(name.upper(), kind.field(name).value) for name in ("exclusive", "depth", "are_aligned")]
        flags.append(("COMMUTES", kind.field("fold").field("commutes").value))
        files = ("slots", "warp", "rows" if is_rows else "columns", info.primitive)
        shape = tuning.Shape(_threads_in_a_block(carry), 1, kind.field("vector").value)
        held = None if is_rows else Tuple((carry, carry)) if info.primitive == "scan_columns" else carry
        return Recipe(files, types, entries, held, tuple(flags), shape)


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

    vector: int
    depth: int
    """The vectors that a thread loads before it uses the first."""
    groups: int
    """For each chunk of the lines. Each takes one row, or a vector of columns."""
    batch: int
    """What a thread takes of a line at once."""


def _threads_of(sweep: Sweep) -> _Threads:
    (outer, _, inner), kind = sweep.grid, sweep.fold.type
    value_bytes = bytes_of(kind.field("accumulator").value)  # type: ignore[attr-defined]
    operands = [each for each in (sweep.source, sweep.sink) if each is not None]
    arrays = (each.leaves[slot.position] for each in operands for slot in slots_of(each.type) if slot.streamed)
    vector = _VECTOR_BYTES // max((each.dtype.itemsize for each in arrays if isinstance(each, Buffer)), default=4)
    while vector > 1 and (vector * value_bytes > _BYTES_OF_A_VECTOR_OF_VALUES or (inner != 1 and inner % vector)):
        vector //= 2
    depth = max(1, min(_MOST_DEPTH * (2 if vector == 1 else 1), _BYTES_OF_VALUES // (vector * value_bytes)))
    if inner == 1:
        return _Threads(vector, depth, outer, depth * vector)
    return _Threads(vector, depth, outer * (inner // vector), depth)


def has_sweeps_for_rows(policy: Executor) -> bool:
    return True


def chunk_for(policy: Executor, sweep: Sweep) -> int:
    threads, length, multiprocessors = _threads_of(sweep), sweep.grid.length, limits_of(policy).multiprocessors
    fewest = _FEWEST_THREADS_TO_FOLD if sweep.sink is None else _FEWEST_THREADS_TO_SCAN
    batch = threads.batch * _MOST_SHARERS
    if threads.groups * _MOST_SHARERS >= fewest * multiprocessors or length <= 2 * _FEWEST_BATCHES * batch:
        return length
    chunks = divide_up(_THREADS_WANTED * multiprocessors, threads.groups * _MOST_SHARERS)
    return larger(divide_up(length, chunks * batch), _FEWEST_BATCHES) * batch


def _sharer_bits(policy: Executor, sweep: Sweep, threads: _Threads) -> int:
    """Enough share a chunk for a warp to read adjacent memory, and for the device to be busy."""
    _, chunks, inner = sweep.of_chunks
    if inner == 1:
        sharers = divide_up(sweep.chunk, threads.vector if sweep.sink is not None else threads.batch)
    else:
        wanted = divide_up(_THREADS_WANTED * limits_of(policy).multiprocessors, threads.groups * chunks)
        wanted = smaller(wanted, _MOST_IN_A_COLUMN)
        sharers = smaller(larger(wanted, 8 * threads.vector // inner), divide_up(sweep.chunk, threads.batch))
    return (smaller(sharers, _MOST_SHARERS) - 1).bit_length()  # type: ignore[no-any-return]


def run_sweep(policy: Executor, sweep: Sweep) -> None:
    threads, (_, length, inner) = _threads_of(sweep), sweep.grid
    if inner == 1:
        job = FoldRows if sweep.sink is None else ScanRows
        are_aligned = bool((length | sweep.chunk) % threads.vector == 0)
    else:
        job, are_aligned = FoldColumns if sweep.sink is None else ScanColumns, True
    bits, carry = _sharer_bits(policy, sweep, threads), sweep.fold.type.field("carry").value  # type: ignore[attr-defined]
    groups_in_a_block = _threads_in_a_block(carry) >> bits
    blocks = divide_up(threads.groups * sweep.of_chunks.length, groups_in_a_block)
    constants = map(Static, (threads.vector, threads.depth, are_aligned))
    run(policy, sweep.as_node(job, bits, *constants, blocks), sweep.source.size)
