"""CUDA's own derived primitives."""

from typing import Any

from ...execution.executor import Executor
from ...memory.buffer import Buffer
from ...operands.capture import Captured
from ...operands.ranges import Range
from ...primitives.single_pass import first_true, partition, run, select
from .keyed import divide_by_index, fold_chunks, fold_pieces
from .row_sorting import sort_rows, sort_rows_into
from .runs import reduce_by_keys, scan_by_heads, scan_by_keys, scan_rows
from .sorting import merge_passes, place_nth, radix_passes, smallest, sort, sort_into, sort_short_segments, tally
from .sweeps import chunk_for, has_sweeps_for_rows, run_sweep

__all__ = [
    "chunk_for",
    "clear",
    "divide_by_index",
    "first_true",
    "fold_chunks",
    "fold_pieces",
    "has_sweeps_for_rows",
    "histogram",
    "merge_passes",
    "partition",
    "place_nth",
    "radix_passes",
    "reduce_by_keys",
    "run_merge",
    "run_sweep",
    "scan_by_heads",
    "scan_by_keys",
    "scan_rows",
    "select",
    "smallest",
    "sort",
    "sort_into",
    "sort_rows",
    "sort_rows_into",
    "sort_short_segments",
]


def run_merge(policy: Executor, job: Captured, size: int) -> None:
    run(policy, job, size)


def clear(policy: Executor, buffer: Buffer) -> None:
    policy._steps().step("clear", buffer, buffer.nbytes)


def histogram(policy: Executor, chosen: Range, weights: Range | None, sink: Range) -> Any:
    """Weights are left to the generic version, whose sums do not depend on timing."""
    return tally(policy, chosen, sink) if weights is None and sink.size < 2**31 else NotImplemented
