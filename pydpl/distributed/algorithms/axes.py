"""`axis=` on an n-d operand. Along any axis but the first, each member works on its own rows.

A fold along the first axis has each member fold its rows into one. Every process then folds those, in order.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ...algorithms import folds, lines
from ...algorithms.operands import axis_of, folded_output, transformed
from ...policies import primitives
from ...policies.calls.policy import unseq
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.ranges import Range, Snapshot
from ...policies.operands.rows import has_arrays
from ...policies.primitives import Folding, workspace
from ..cutting import rows_of
from ..operands import Arguments, bodies_of, ranges_among, with_each
from ..placement import whole
from ..team import Piece, team_of
from .locally import as_dtype, assembled, on_pieces
from .sampling import columns_of, table_of

_REDUCES = bodies_of(folds, "reduce transform_reduce")
_SCANS = {
    getattr(folds, f"{prefix}{kind}_scan").__wrapped__: getattr(folds, f"{kind}_scan")
    for prefix in ("", "transform_")
    for kind in ("inclusive", "exclusive")
}
_HOST = Executor(unseq._queue)


def covers_all(arguments: Arguments) -> bool:
    """Whether the call means the same without its `axis`."""
    (_, first), *others = ranges_among(arguments)
    is_simple = all(name == "out" for name, _ in others)
    return is_simple and len(first.shape) == 1 and list(lines.axes_of(first.shape, arguments["axis"])) == [0]


def version_for(
    function: Callable[..., Any], arguments: Arguments, written: Collection[str]
) -> Callable[[Executor], Any] | None:
    (_, first), *others = ranges_among(arguments)
    if len(first.shape) < 2 or not first.size:
        return None
    if 0 not in lines.axes_of(first.shape, arguments["axis"]):
        rows = first.shape[0]
        fits = all(each.size % rows == 0 if name == "out" else each.shape[:1] == (rows,) for name, each in others)
        return functools.partial(_within_rows, function, arguments, written, first) if fits else None
    given = dict(arguments)
    source = transformed(given.pop("x"), given.pop("f")) if "f" in given else given.pop("x", first)
    if has_arrays(ranges.as_input(source).element):
        return None
    if function in _REDUCES:
        return functools.partial(_reduce_down, ranges.as_input(source), **given)
    return (
        functools.partial(_scan_down, _SCANS[function], ranges.as_input(source), **given)
        if function in _SCANS
        else None
    )


def _on_rows(policy: Executor, rows: Sequence[Piece], arguments: Arguments, written: Collection[str], work: Any) -> Any:
    count = rows[-1].stop

    def cutting(name: str, operand: Range) -> Any:
        width = operand.size // count
        pieces = [Piece(member, start * width, stop * width) for member, start, stop in rows]
        return pieces, operand.shape[1:] if operand.shape[:1] == (count,) else ()

    return on_pieces(policy, rows, arguments, written, cutting, work)


def _within_rows(
    function: Callable[..., Any], arguments: Arguments, written: Collection[str], first: Range, policy: Executor
) -> Any:
    rows = rows_of(policy, first)
    found = _on_rows(policy, rows, arguments, written, lambda _, local, own: function(local, **own))
    if (out := arguments.get("out")) is not None or written != {"out"}:
        return ranges.original(out)
    return assembled(policy, found, [piece.size for piece in rows])


def _totals(
    policy: Executor, source: Range, rows: Sequence[Piece], axes: Sequence[int], op: Any, folding: Folding
) -> Range:
    """Return the fold of each piece's rows, on the host of every process, with a first axis for the pieces."""
    element, shape = folding.types.accumulator, tuple(n for at, n in enumerate(source.shape) if at not in axes)

    def total(k: int, local: Executor, own: Arguments) -> Any:
        sink = workspace.scratch(local, element, math.prod(shape))
        folds.reduce(local, own["x"], op, dtype=as_dtype(element), axis=tuple(axes), out=sink)  # type: ignore[call-overload]
        return columns_of(local, sink)

    found = _on_rows(policy, rows, {"x": source}, (), total)
    nbytes = max((sum(column.nbytes for column in each) for each in found.values()), default=0)
    columns = zip(*team_of(policy).shared("the totals", found, nbytes), strict=True)
    table = table_of(element, [np.concatenate(column) for column in columns])
    table.shape = (len(rows), *shape)
    return table


def _on_the_host(policy: Executor, init: Any) -> Any:
    return with_each(init, lambda each: whole(policy, each) if isinstance(each, Range) else each)


def _reduce_down(
    source: Range,
    policy: Executor,
    axis: Any,
    op: Any = np.add,
    init: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    axes = lines.axes_of(source.shape, axis)
    others = tuple(extent for at, extent in enumerate(source.shape) if at not in axes)
    shape = tuple(1 if at in axes else extent for at, extent in enumerate(source.shape)) if keepdims else others
    start, starts = lines.starts_of(init := _on_the_host(policy, init), others, shape)
    if not others and starts is None:
        return folds.reduce(policy, source, op, init=init, dtype=dtype, keepdims=keepdims, out=out)
    folding, output = folded_output(policy, source, op, start, dtype, out, shape, source)
    workspace.check_output(policy, result := folding.types.result, output.range)
    totals = _totals(policy, source, [each for each in rows_of(policy, source) if each.size], axes, op, folding)
    if starts is not None:
        starts.shape = totals.shape[1:] or (1,)
        totals.shape, init = (totals.shape[0], *starts.shape), Snapshot(None, Range, starts)
    sink = workspace.scratch(_HOST, result, output.range.size)
    folds.reduce(_HOST, totals, op, init=init, dtype=as_dtype(result), axis=0, out=sink)  # type: ignore[call-overload]
    primitives.copy(team_of(policy).policy(), sink, output.range)
    return output.result()


def _turned_round(operand: Range) -> Range:
    turned = operand[::-1]
    turned.shape = operand.shape
    return turned


def _scan_down(
    scan: Any,
    source: Range,
    policy: Executor,
    axis: Any,
    op: Any = np.add,
    init: Any = None,
    dtype: Any = None,
    reverse: bool = False,
    out: Any = None,
) -> Any:
    axis_of(source.shape, axis)
    start, starts = lines.starts_of(init := _on_the_host(policy, init), source.shape[1:])
    folding, output = folded_output(policy, source, op, start, dtype, out, source.shape, source)
    types, sink, width = folding.types, output.range, math.prod(source.shape[1:])
    workspace.check_output(policy, types.result, sink)
    if scan is folds.exclusive_scan:
        folding.start_from_identity("An exclusive scan")
    if reverse:
        source, sink = _turned_round(source), _turned_round(sink)
        init = init if starts is None else Snapshot(None, Range, _turned_round(starts))
    rows = [each for each in rows_of(policy, source, in_any_order=True) if each.size]
    totals, carries = (
        _totals(policy, source, rows, [0], op, folding),
        workspace.scratch(_HOST, types.accumulator, len(rows) * width),
    )
    folds.inclusive_scan(_HOST, totals, op, init=init, dtype=as_dtype(types.accumulator), axis=0, out=carries)  # type: ignore[call-overload]

    def scan_rows(k: int, local: Executor, own: Arguments) -> None:
        before = carries.part((k - 1) * width, width) if k else None
        if before is not None:
            before.shape = source.shape[1:]
        first = init if before is None else Snapshot(None, Range, before)
        scan(
            Executor(local._queue),
            own["x"],
            own["op"],
            init=first,
            dtype=as_dtype(types.result),
            axis=0,
            out=own["out"],
        )

    _on_rows(policy, rows, {"x": source, "op": op, "out": sink}, (), scan_rows)
    return output.result()
