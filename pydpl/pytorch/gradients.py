"""The kernels of backward passes: that of a map, and that of a scan."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..algorithms import folds
from ..policies import primitives
from ..policies.compiler import machine
from ..policies.compiler.heap import MOST_UNROLLED
from ..policies.compiler.types import FLOAT64, NONE, Node, Static, Type
from ..policies.execution.executor import Executor
from ..policies.memory.buffer import Buffer
from ..policies.operands import ranges
from ..policies.operands.analysis import element_of
from ..policies.operands.capture import Captured, capture
from ..policies.operands.closures import closure, guided, node
from ..policies.operands.folds import encode
from ..policies.operands.ranges import Range
from ..policies.operands.row_nodes import as_views
from . import chain_rule, inference, kernels, line_starts
from .chain_rule import Settings
from .functions import has_long_rows, operator_of, reader_of
from .kernels import Leaves
from .recipes import Field, Map, Recipe, Tree, Values, Zip
from .trimming import trimmed, zipped_lists

Flags = tuple[bool, ...]


class _Functions(Node):
    reader: Any
    """Makes an element of the source from those of its tensors."""
    op: Any
    settings: Any


class _Scan(_Functions):
    """A position is *first* if it starts a line or a segment, and *bare* if it is also not combined with `init`."""

    results: Any
    step: int
    """From a position to the next of its line."""
    start: Any
    starts: Any
    """If not None, this has a start for each line, and `start` is None."""
    lines: Any
    """The line of each first position."""
    of_starts: Any
    is_exclusive: Any

    def before(self, i: int, is_first: bool) -> Any:
        if self.is_exclusive:
            return chain_rule.as_accumulator(self, self.results.load(i))
        at = machine.select(is_first, i, i - machine.cast(self.step, i))
        previous = chain_rule.as_accumulator(self, self.results.load(at))
        if self.starts is not None:
            return chain_rule.as_accumulator(self, self.starts.load(self.lines.load(i))) if is_first else previous
        return previous if self.start is None else machine.select(is_first, self.start, previous)

    def gradients(self, operands: Any, where: Any, state: Any) -> Any:
        (before, here), (i, (is_first, is_bare)) = operands, where
        of_source, of_start = chain_rule.through_op(self, here, before, is_bare, state)
        if self.of_starts is not None and is_first and not is_bare:
            self.of_starts.store(self.lines.load(i), of_start)
        return of_source


def _before(scan: Any, where: Any) -> Any:
    return scan.before(where[0], where[1][0])


def _state(scan: Any, operands: Any, where: Any) -> Any:
    return chain_rule.state_of(scan, operands[1], operands[0], where[1][1])


def _gradients(scan: Any, operands: Any, where: Any, state: Any) -> Any:
    return scan.gradients(operands, where, state)


def _of_pair(function: Any, pair: Any) -> Any:
    return function(pair[0], pair[1])


def _paired(guide: Any, state: Any) -> Any:
    return guide, state


def _of_guides(function: Any, where: Any, pair: Any) -> Any:
    return function(pair[0], where, pair[1])


@functools.cache
def settings_of(recipe: Recipe, given: Flags, wanted: Flags) -> Settings:
    """`given` says which fields of the result have a gradient, and `wanted` which of the source's need one."""
    widths = (math.prod(each.row) * (1 + (each.dtype.kind == "c")) for each in recipe.outputs)
    spans = itertools.pairwise(itertools.accumulate(widths, initial=0))
    parts = tuple(at for span, has_one in zip(spans, given, strict=False) if has_one for at in range(*span))
    if has_long_rows(recipe):
        return Settings(FLOAT64, (0,), wanted)
    if recipe.op is None:
        return Settings(recipe.result, parts, wanted)
    types = inference.fold_types_of(recipe, None, recipe.result)
    is_sum = types.identity == 0 or types.carry is not types.accumulator
    return Settings(types.accumulator, parts, wanted, recipe.is_exclusive, is_sum)


def _functions(recipe: Recipe, values: Values, given: Flags, wanted: Flags) -> tuple[Any, ...]:
    """Return the fields of a `_Functions`."""
    return reader_of(recipe, values, given), operator_of(recipe, values), Static(settings_of(recipe, given, wanted))


def _under_functions(tree: Tree, is_under: bool = False) -> Iterator[bool]:
    if isinstance(tree, Field):
        yield is_under
    elif isinstance(tree, Zip | Map):
        for item in tree.items if isinstance(tree, Zip) else (tree.source,):
            yield from _under_functions(item, is_under or isinstance(tree, Map))


@functools.cache
def rows_in_memory(recipe: Recipe) -> Flags:
    """Which of the source's tensors have rows that stay in memory, where their gradients are then added up."""
    pairs = zip(recipe.inputs, _under_functions(recipe.source), strict=True)
    return tuple(field.is_long or (is_under and math.prod(field.row) > MOST_UNROLLED) for field, is_under in pairs)


def _read(buffer: Buffer, field: Field, stays_in_memory: bool) -> Range:
    found = kernels.as_elements(buffer, field)
    found.type = as_views(found.type) if stays_in_memory else found.type
    return found


def _operands(
    recipe: Recipe, values: Values, given: Flags, wanted: Flags, gradients: Sequence[Buffer], out: Sequence[Buffer]
) -> tuple[list[Any], Range]:
    """Return what is read at each position, as lists of ranges, and where its gradients go."""
    size, in_memory = math.prod(recipe.source_shape(values)), rows_in_memory(recipe)
    elements = [*map(_read, values.tensors[recipe.of_source], recipe.inputs, in_memory)]
    kinds = [*itertools.compress(zip(recipe.inputs, in_memory, strict=True), wanted)]
    shadows = [_read(buffer, *kind) for buffer, kind in zip(out, kinds, strict=False) if kind[1]]
    sinks = [_read(buffer, *kind) for buffer, kind in zip(out, kinds, strict=False) if not kind[1]]
    fields = itertools.compress(recipe.outputs, given)
    seeds = [_read(buffer, field, field.is_long) for buffer, field in zip(gradients, fields, strict=True)]
    if has_long_rows(recipe):
        elements, seeds = [*elements, ranges.zipped(seeds)], [ranges.repeated(capture(np.float64(1)), size)]
    filler = [ranges.repeated(capture(False), size)]  # An element cannot be an empty tuple.
    return [each or filler for each in (elements, shadows, seeds)], ranges.zipped([*sinks, ranges.discarded(size)])


def _starts(recipe: Recipe, values: Values, start: list[Any], accumulator: Type) -> tuple[Any, Any]:
    """Return the `start` and the `starts` of a `_Scan`."""
    if recipe.init == "per line":
        return NONE, kernels.results_of(recipe, values.tensors[recipe.of_init])
    init = kernels.init_of(recipe, values, start)
    return NONE if init is None else Captured(accumulator, encode(init, accumulator)), NONE


def _checked(functions: Any, here: Any) -> None:
    chain_rule.require_derivatives(functions, here[0])


def _of_map(functions: Any, here: Any) -> Any:
    return chain_rule.of_map(functions, here)


def _combined(functions: Any, later: Any, earlier: Any) -> Any:
    return chain_rule.combined(functions, later, earlier)


def require_derivatives(recipe: Recipe, wanted: Flags) -> None:
    """Raise CompileError now, if the backward pass would."""
    values, given = inference.example_values(recipe), tuple(field.is_inexact for field in recipe.outputs)
    seeds = [inference.example(field.dtype, (1, *field.row)) for field in itertools.compress(recipe.outputs, given)]
    here, _ = _operands(recipe, values, given, wanted, seeds, ())
    functions = node(_Functions, *_functions(recipe, values, given, wanted))
    element_of(ranges.mapped(zipped_lists(here), closure(_checked, functions)).type)


@functools.cache
def of_map(recipe: Recipe, given: Flags, wanted: Flags) -> Callable[..., None]:
    """There is a gradient for each element of the source."""

    def body(policy: Executor, tensors: Leaves, integers: Leaves, reals: Leaves, seeds: Leaves, out: Leaves) -> None:
        values = Values(tensors, integers, reals)
        functions = node(_Functions, *_functions(recipe, values, given, wanted))
        here, sink = _operands(recipe, values, given, wanted, seeds, out)
        primitives.for_each(policy, ranges.mapped(zipped_lists(here), closure(_of_map, functions)), sink)

    return kernels.planned(body)


@functools.cache
def of_scan(recipe: Recipe, given: Flags, wanted: Flags, is_small: bool) -> Callable[..., None]:
    """`layout` is a `Geometry`. For segments it is the marks, the segments, and flags for their last elements."""
    settings, is_segmented = settings_of(recipe, given, wanted), recipe.algorithm == "segmented_scan"

    def body(
        policy: Any,
        tensors: Leaves,
        integers: Leaves,
        reals: Leaves,
        start: Leaves,
        seeds: Leaves,
        out: Leaves,
        results: Leaves,
        of_starts: Leaves,
        layout: Leaves,
    ) -> None:
        values = Values(tensors, integers, reals)
        here, sink = _operands(recipe, values, given, wanted, seeds, out)
        shape, size, step = recipe.source_shape(values), sink.size, 1
        if is_segmented:
            first, bare, lines, last = map(ranges.of_buffer, layout)
            where = zipped_lists([ranges.counting(size), [first, bare]])
        else:
            geometry = line_starts.Geometry(*layout)
            where = line_starts.marks_of(size, geometry, is_small, bool(recipe.init) or recipe.is_exclusive)
            lines, step = line_starts.lines_of(size, geometry), geometry.inner * (-1 if recipe.is_reversed else 1)
        functions = _functions(recipe, values, given, wanted)
        starts = _starts(recipe, values, start, settings.accumulator)
        scan = node(
            _Scan, *functions, kernels.results_of(recipe, results), step, *starts, lines,
            kernels.results_of(recipe, of_starts) if of_starts else NONE, Static(recipe.is_exclusive),
        )  # fmt: skip
        operands = ranges.mapped(where, closure(_before, scan)), here
        read, state_of = trimmed(operands, closure(_state, scan), where.element)
        source = ranges.mapped(ranges.zipped([read, where]), closure(_of_pair, state_of))
        # Kernels load an outer guide early, with the source. Nothing is gained by working `where` out that early.
        read, gradients_of = trimmed(operands, closure(_gradients, scan), where.element, source.element)
        sink = guided(guided(sink, where, closure(_of_guides, gradients_of)), read, closure(_paired))
        op = np.add if settings.is_sum else closure(_combined, node(_Functions, *functions))
        nothing = Captured(source.element, [0] * len(source.element.parts))
        if is_segmented:
            folding = primitives.Folding(policy, source.element, op, nothing)
            return primitives.scan_by_heads(policy, last[::-1], source[::-1], folding, sink[::-1], True)
        source.shape = sink.shape = shape
        folds.exclusive_scan(
            policy, source, op, init=nothing, axis=recipe.axis, reverse=not recipe.is_reversed, out=sink
        )

    return kernels.planned(body)
