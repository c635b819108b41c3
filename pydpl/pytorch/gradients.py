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
from ..policies.compiler.builder import Builder, Intrinsic, compose
from ..policies.compiler.ir import Value
from ..policies.compiler.journals import JOURNAL, Journal
from ..policies.compiler.types import NONE, Composite, Literal, Node, Static, Tuple, Type
from ..policies.execution.executor import Executor
from ..policies.memory.buffer import Buffer
from ..policies.operands import ranges
from ..policies.operands.analysis import element_of
from ..policies.operands.capture import Captured, capture
from ..policies.operands.closures import closure, guided, node, tabulated
from ..policies.operands.folds import as_operator, encode
from ..policies.operands.ranges import Range
from . import chain_rule, kernels
from .chain_rule import Settings
from .kernels import Leaves
from .recipes import Field, Map, Recipe, Tree, Values, Zip

Flags = tuple[bool, ...]
_SCALE = 2**62
MOST_WITHOUT_DIVISION = 2**30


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
        previous = chain_rule.as_accumulator(self, self.results.load(machine.select(is_first, i, i - self.step)))
        if self.starts is not None:
            return chain_rule.as_accumulator(self, self.starts.load(self.lines.load(i))) if is_first else previous
        return previous if self.start is None else machine.select(is_first, self.start, previous)

    def state(self, i: int, marks: Any, before: Any, here: Any) -> Any:
        return chain_rule.state_of(self, here, before, marks[1])

    def gradients(self, i: int, marks: Any, before: Any, here: Any, state: Any) -> Any:
        of_source, of_start = chain_rule.through_op(self, here, before, marks[1], state)
        if self.of_starts is not None and marks[0] and not marks[1]:
            self.of_starts.store(self.lines.load(i), of_start)
        return of_source


def _before(scan: Any, position: Any) -> Any:
    return scan.before(position[0], position[1][0])


def _state(scan: Any, position: Any) -> Any:
    return scan.state(*position)


def _gradients(scan: Any, position: Any, state: Any) -> Any:
    return scan.gradients(*position, state)


def _picked(position: int, elements: Any) -> Any:
    return elements[position]


def _applied(function: Any, inner: Any, elements: Any) -> Any:
    return function(inner(elements))


def _constant(value: Any, elements: Any) -> Any:
    return value


@Intrinsic
def _zipped(builder: Builder, template: Value, readers: Value, elements: Value) -> Value:
    return compose(template.type.value, [builder.call(reader, elements) for reader in readers.items])


def _reader(tree: Tree, values: Values, positions: Iterator[int]) -> Captured:
    if isinstance(tree, Field):
        return closure(_picked, Literal(next(positions)))
    if isinstance(tree, Zip):
        items = tuple(_reader(item, values, positions) for item in tree.items)
        return closure(_zipped, Static(Tuple((), tree.names)), items)
    if isinstance(tree, Map):
        return closure(_applied, tree.function.filled(values), _reader(tree.source, values, positions))
    return closure(_constant, tree.filled(values))


def _first_by_fraction(shift: int, plane: int, inner: int, reciprocal: int, i: int) -> bool:
    """The low bits of the product are the fraction of a plane that comes before the position."""
    return ((i + shift) * reciprocal) & (_SCALE - 1) < inner * reciprocal


def _first_by_division(shift: int, plane: int, inner: int, reciprocal: int, i: int) -> bool:
    return machine.remainder(i + shift, plane) < inner


def _marks(is_first: Any, geometry: Any, has_init: bool, i: int) -> Any:
    first = np.bool_(is_first(*geometry, i))
    return first, first & (not has_init)


def _line_of(plane: int, inner: int, i: int) -> int:
    return machine.divide(i, plane) * inner + machine.remainder(i, inner)


def geometry_of(shape: Sequence[int], axis: int, is_reversed: bool) -> list[int]:
    """Return the numbers by which `of_scan` tells where lines start."""
    plane, inner = math.prod(shape[axis:]), math.prod(shape[axis + 1 :])
    return [inner * is_reversed, plane, inner, _SCALE // plane + 1]


@functools.cache
def settings_of(recipe: Recipe, given: Flags, wanted: Flags) -> Settings:
    """`given` says which fields of the result have a gradient, and `wanted` which of the source's need one."""
    widths = (math.prod(each.row) * (1 + (each.dtype.kind == "c")) for each in recipe.outputs)
    spans = itertools.pairwise(itertools.accumulate(widths, initial=0))
    parts = tuple(at for span, has_one in zip(spans, given, strict=False) if has_one for at in range(*span))
    if recipe.op is None:
        return Settings(recipe.result, parts, wanted)
    types = kernels.fold_types_of(recipe, None, recipe.result)
    is_sum = types.identity == 0 or types.carry is not types.accumulator
    return Settings(types.accumulator, parts, wanted, recipe.is_exclusive, is_sum)


class _SilentJournal(Journal):
    def __call__(self, *items: Any, **options: Any) -> None:  # type: ignore[override]
        pass


def _silenced(kind: Type) -> Type:
    """A backward pass runs the user's functions again, which must not print again."""
    if kind is JOURNAL:
        return _SilentJournal.of(*JOURNAL.items)
    return kind.with_items(tuple(map(_silenced, kind.items))) if isinstance(kind, Composite) else kind


def _functions(recipe: Recipe, values: Values, settings: Settings) -> tuple[Any, ...]:
    op = recipe.op.filled(values) if recipe.op else Captured(NONE, [])
    reader = _reader(recipe.source, values, itertools.count())
    return (
        Captured(_silenced(reader.type), reader.leaves),
        Captured(as_operator(_silenced(op.type)), op.leaves),
        Static(settings),
    )


def _together(parts: Sequence[Range], size: int) -> Range:
    """With none, it is a tuple of a flag that nothing reads, because an element cannot be an empty tuple."""
    return ranges.zipped(parts or [ranges.repeated(capture(False), size)])


def _elements(recipe: Recipe, values: Values, size: int) -> Range:
    return _together([*map(kernels.as_input, values.tensors[recipe.of_source], recipe.inputs)], size)


def _operands(
    recipe: Recipe, values: Values, given: Flags, wanted: Flags, gradients: list[Buffer], out: list[Buffer]
) -> tuple[Range, Range]:
    """Return what is read at each position, and where its gradients go."""
    size = math.prod(recipe.source_shape(values))
    targets = list(zip(out, itertools.compress(recipe.inputs, wanted), strict=True))
    shadows = [kernels.as_input(buffer, field) for buffer, field in targets if field.row]
    sinks = [ranges.of_buffer(buffer) for buffer, field in targets if not field.row]
    seeds = [*map(kernels.as_elements, gradients, itertools.compress(recipe.outputs, given))]
    here = ranges.zipped([_elements(recipe, values, size), _together(shadows, size), _together(seeds, size)])
    return here, ranges.zipped([*sinks, ranges.discarded(size)])


def _starts(recipe: Recipe, values: Values, start: list[Any], accumulator: Type) -> tuple[Any, Any]:
    """Return the `start` and the `starts` of a `_Scan`."""
    if recipe.init == "per line":
        return NONE, kernels.results_of(recipe, values.tensors[recipe.of_init])
    init = kernels.init_of(recipe, values, start)
    return NONE if init is None else Captured(accumulator, encode(init, accumulator)), NONE


def _checked(functions: Any, elements: Any) -> None:
    chain_rule.require_derivatives(functions, elements)


def _of_map(functions: Any, here: Any) -> Any:
    return chain_rule.of_map(functions, here)


def _combined(functions: Any, later: Any, earlier: Any) -> Any:
    return chain_rule.combined(functions, later, earlier)


def require_derivatives(recipe: Recipe, wanted: Flags) -> None:
    """Raise CompileError now, if the backward pass would."""
    values = kernels.example_values(recipe)
    functions = node(_Functions, *_functions(recipe, values, settings_of(recipe, (), wanted)))
    element_of(ranges.mapped(_elements(recipe, values, 1), closure(_checked, functions)).type)


@functools.cache
def of_map(recipe: Recipe, given: Flags, wanted: Flags) -> Callable[..., None]:
    """There is a gradient for each element of the source."""

    def body(policy: Executor, tensors: Leaves, integers: Leaves, reals: Leaves, seeds: Leaves, out: Leaves) -> None:
        values = Values(tensors, integers, reals)
        functions = node(_Functions, *_functions(recipe, values, settings_of(recipe, given, wanted)))
        here, sink = _operands(recipe, values, given, wanted, seeds, out)
        primitives.for_each(policy, ranges.mapped(here, closure(_of_map, functions)), sink)

    return kernels.planned(body)


@functools.cache
def of_scan(recipe: Recipe, given: Flags, wanted: Flags, is_small: bool) -> Callable[..., None]:
    """`layout` is from `geometry_of`. For segments it is the marks, the segments, and flags for their last elements."""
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
        shape, size, step = recipe.source_shape(values), here.size, 1
        if is_segmented:
            first, bare, lines, last = map(ranges.of_buffer, layout)
            marks = ranges.zipped([first, bare])
        else:
            is_first = Static(_first_by_fraction if is_small else _first_by_division)
            marks = tabulated(size, _marks, is_first, tuple(layout), Static(bool(recipe.init) or recipe.is_exclusive))
            lines, step = tabulated(size, _line_of, *layout[1:3]), -layout[2] if recipe.is_reversed else layout[2]
        functions, starts = _functions(recipe, values, settings), _starts(recipe, values, start, settings.accumulator)
        scan = node(
            _Scan, *functions, kernels.results_of(recipe, results), step, *starts, lines,
            kernels.results_of(recipe, of_starts) if of_starts else NONE, Static(recipe.is_exclusive),
        )  # fmt: skip
        before = ranges.mapped(ranges.zipped([ranges.counting(size), marks]), closure(_before, scan))
        positions = ranges.zipped([ranges.counting(size), marks, before, here])
        source = ranges.mapped(positions, closure(_state, scan))
        sink = guided(sink, positions, closure(_gradients, scan))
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
