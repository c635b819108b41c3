"""A recipe's ranges, and its forward pass, which is the public algorithm's own."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import torch

from ..algorithms import folds, grouping, maps, moves, ragged
from ..policies import primitives
from ..policies.calls.dispatch import Algorithm
from ..policies.execution.executor import Executor
from ..policies.memory.buffer import Buffer
from ..policies.operands import ranges, rows
from ..policies.operands.capture import Captured, read_leaves
from ..policies.operands.ranges import Range, Snapshot
from ..policies.operands.reading import Reading
from ..policies.operands.row_nodes import Rows
from .memory import read_tensor
from .recipes import Field, Map, Recipe, Tree, Values, Zip, is_one_field, nested

_ALGORITHMS: dict[str, Any] = {
    each.__name__: each
    for each in (
        *(maps.copy, moves.gather, folds.reduce, folds.inclusive_scan, folds.exclusive_scan),
        *(ragged.segmented_reduce, ragged.segmented_scan, grouping.reduce_by_index),
    )
}


def _read_list(reading: Reading, at: str, value: list[Any], name: str) -> list[Any]:
    reading.require(at, "len({0}) == {1}", len(value))
    return [
        read_tensor(reading, reading.follow(at, f"{{}}[{k}]"), leaf)
        if isinstance(leaf, torch.Tensor)
        else read_leaves(reading, reading.follow(at, f"{{}}[{k}:{k + 1}]"), [leaf])[0]
        for k, leaf in enumerate(value)
    ]


Leaves = Annotated[list[Any], _read_list]
"""Tensors and numbers. A body finds buffers in place of the tensors."""


def planned(body: Callable[..., None]) -> Callable[..., None]:
    """Make an algorithm of a function that writes into the buffers that it is given."""
    return Algorithm(body, (), False).call


def as_elements(buffer: Buffer, field: Field) -> Range:
    """Return a range of numbers or, if the field has axes, of rows. Their shape is a constant, however long."""
    if not field.row:
        return ranges.of_buffer(buffer)
    rank = len(field.row)
    found = rows.of_buffer(buffer.view(0, (*buffer.shape[:-rank], *field.row), buffer.strides), rank)
    array, *others = found.type.items  # type: ignore[attr-defined]
    known = list(array.known or [None] * (2 * array.layout.rank))
    known[array.layout.rank - rank : array.layout.rank] = field.row
    found.type = Rows.of(array.knowing(tuple(known)), *others)
    return found


def as_results(element: Any, parts: Iterator[Range]) -> Range:
    """Zip a range for each field as the tuples of `element` are."""
    if is_one_field(element):
        return next(parts)
    return ranges.zipped([as_results(item, parts) for item in element.items], element.names)


def results_of(recipe: Recipe, buffers: Sequence[Buffer]) -> Range:
    return as_results(recipe.result, map(as_elements, buffers, recipe.outputs))


def source_of(recipe: Recipe, values: Values) -> Range:
    buffers, shape = iter(values.tensors[recipe.of_source]), recipe.source_shape(values)

    def build(tree: Tree) -> Range:
        if isinstance(tree, Field):
            return as_elements(next(buffers), tree)
        if isinstance(tree, Zip):
            return ranges.zipped([build(item) for item in tree.items], tree.names)
        if isinstance(tree, Map):
            return ranges.mapped(build(tree.source), tree.function.filled(values))
        return ranges.repeated(tree.filled(values), math.prod(shape))

    whole = build(recipe.source)
    return Range(whole.type, whole.leaves, math.prod(shape), shape, None)


def init_of(recipe: Recipe, values: Values, start: list[Any]) -> Any:
    """Return `init` as the public algorithms take it. `start` has the parts of one that is a single element."""
    if recipe.init == "per line":
        each = map(as_elements, values.tensors[recipe.of_init], recipe.outputs)
        return nested(recipe.result, (Snapshot(None, Buffer, part) for part in each))
    if isinstance(recipe.init, str):
        return Captured(recipe.result, start)
    return recipe.init and recipe.init.filled(values)


@functools.cache
def forward(recipe: Recipe) -> Callable[..., None]:
    def body(policy: Executor, tensors: Leaves, integers: Leaves, reals: Leaves, start: Leaves, out: Leaves) -> None:
        values, name = Values(tensors, integers, reals), recipe.algorithm
        arguments: list[Any] = [source_of(recipe, values), *tensors[recipe.of_source.stop : recipe.of_init.start]]
        options: dict[str, Any] = {"out": results_of(recipe, out)}
        if recipe.op is not None:
            options |= {"op": recipe.op.filled(values), "init": init_of(recipe, values, start), "dtype": recipe.dtype}
        if name in ("reduce", "inclusive_scan", "exclusive_scan"):
            options |= {"axis": recipe.axis} | ({} if name == "reduce" else {"reverse": recipe.is_reversed})
        elif name == "segmented_scan":
            options["exclusive"] = recipe.is_exclusive
        _ALGORITHMS[name](policy, *arguments[:: -1 if name == "reduce_by_index" else 1], **options)
        if name == "segmented_scan":
            _copy_outside_segments(
                policy, primitives.converted(arguments[0], recipe.result), arguments[1], options["out"]
            )

    return planned(body)


def _copy_outside_segments(policy: Executor, source: Range, offsets: Buffer, sink: Range) -> None:
    """The result is new, though the algorithm was given it as `out`."""
    span = primitives.span_of(policy, ranges.of_buffer(offsets), source.size)
    for outside in (slice(span.start), slice(span.start + span.length, None)):
        primitives.copy(policy, source.flat()[outside], sink[outside])
