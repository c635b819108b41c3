"""A recipe's ranges and types, and its forward pass, which is the public algorithm's own."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import numpy as np
import torch

from ..algorithms import folds, grouping, maps, moves, ragged
from ..policies import primitives
from ..policies.calls.dispatch import Algorithm
from ..policies.compiler.types import Type
from ..policies.execution.executor import Executor
from ..policies.memory.buffer import Buffer
from ..policies.operands import ranges
from ..policies.operands.capture import Captured, read_leaves
from ..policies.operands.folds import FoldTypes, fold_types
from ..policies.operands.ranges import Range, Snapshot
from ..policies.operands.reading import Reading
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
    """Return a range of numbers, or of small arrays if the field has axes. Those axes are dense."""
    if not field.row:
        return ranges.of_buffer(buffer)
    rank = len(buffer.shape) - len(field.row)
    return ranges.of_buffer(
        buffer.view(0, buffer.shape[:rank], buffer.strides[:rank], np.dtype((buffer.dtype, field.row)))
    )


def as_input(buffer: Buffer, field: Field) -> Range:
    return ranges.of_buffer(buffer)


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
            return as_input(next(buffers), tree)
        if isinstance(tree, Zip):
            return ranges.zipped([build(item) for item in tree.items], tree.names)
        if isinstance(tree, Map):
            return ranges.mapped(build(tree.source), tree.function.filled(values))
        return ranges.repeated(tree.filled(values), math.prod(shape))

    whole = build(recipe.source)
    return Range(whole.type, whole.leaves, math.prod(shape), shape, None)


class _Ones:
    def __getitem__(self, key: Any) -> Any:
        return (1, 1, 1) if isinstance(key, slice) else 1

    def __len__(self) -> int:
        return 0


def example_values(recipe: Recipe) -> Values:
    """Return values that are good for finding types."""

    def example(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Buffer:
        return Buffer.of_numpy(np.empty(shape, dtype))

    tensors = [example(dtype, (1,) * rank) for dtype, rank in recipe.captured]
    tensors += [example(field.dtype, (1, *field.row)) for field in recipe.inputs]
    return Values(tensors, _Ones(), _Ones())  # type: ignore[arg-type]


def _element_of(recipe: Recipe) -> Type:
    return source_of(recipe, example_values(recipe)).element


def fold_types_of(recipe: Recipe, init: Type | None, out: Type | None) -> FoldTypes:
    assert recipe.op is not None
    dtype = None if recipe.dtype is None else primitives.dtype_type(recipe.dtype)
    return fold_types(recipe.op.type, _element_of(recipe), init, dtype, out, True)


def result_type(recipe: Recipe, init: Type | None, out: Type | None) -> Type:
    return ranges.stored_type(_element_of(recipe)) if recipe.op is None else fold_types_of(recipe, init, out).result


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
