"""Reads and writes a table at random. One too large for the device takes a pass over the indices for each slab."""

from collections.abc import Callable
from typing import Any

from ..policies import primitives
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.closures import closure
from ..policies.operands.nodes import checked
from ..policies.operands.ranges import Range
from ..policies.primitives import workspace


def _is_staged(policy: Executor, table: Range) -> bool:
    return not (policy._queue.is_team or workspace.is_local(policy, table))


def _divided(slab: range, work: Callable[[range], None]) -> None:
    """No input overlaps the output, so a pass that runs out of memory can be repeated, in halves."""
    try:
        return work(slab)
    except MemoryError:
        if len(slab) < 2:
            raise
    _divided(slab[: len(slab) // 2], work)
    _divided(slab[len(slab) // 2 :], work)


def _load(slab: Any, start: int, stop: int, size: int, index: Any) -> Any:
    at = checked(index, size)
    return slab.load(at - start) if start <= at < stop else None


def _store(slab: Any, start: int, stop: int, size: int, pair: Any) -> None:
    at = checked(pair[0], size)
    if start <= at < stop:
        slab.store(at - start, pair[1])


def _through_slab(access: Callable[..., Any], table: Range, slab: range, requests: Range) -> Range:
    return ranges.mapped(requests, closure(access, table[slab.start : slab.stop], slab.start, slab.stop, table.size))


def gather(policy: Executor, table: Range, indices: Range, sink: Range) -> None:
    if not _is_staged(policy, table):
        return primitives.for_each(policy, ranges.permuted(table, indices), sink)
    table, indices = (workspace.isolated(policy, each, sink) for each in (table, indices))

    def work(slab: range) -> None:
        if len(slab) == table.size:
            primitives.for_each(policy, ranges.permuted(table, indices), sink)
        else:
            primitives.for_each(policy, _through_slab(_load, table, slab, indices), sink, skipping_none=True)

    _divided(range(table.size), work)


def scatter(policy: Executor, source: Range, indices: Range, table: Range) -> None:
    if not _is_staged(policy, table):
        return primitives.for_each(policy, source, ranges.permuted(table, indices))
    source, indices = (workspace.isolated(policy, each, table) for each in (source, indices))

    def work(slab: range) -> None:
        if len(slab) == table.size:
            primitives.for_each(policy, source, ranges.permuted(table, indices))
        else:
            primitives.visit(policy, _through_slab(_store, table, slab, ranges.zipped([indices, source])))

    _divided(range(table.size), work)
