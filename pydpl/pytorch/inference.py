"""What the compiler can tell of a recipe before it runs: its types, its effects, and the sizes that it needs."""

from typing import Any

import numpy as np

from ..policies import primitives
from ..policies.compiler.journals import Cells
from ..policies.compiler.library.arrays import apply
from ..policies.compiler.types import Type, is_element, strong
from ..policies.memory.buffer import Buffer
from ..policies.operands import analysis, ranges
from ..policies.operands.capture import Captured
from ..policies.operands.folds import FoldTypes, as_operator, fold_types
from ..policies.operands.pins import pinned
from ..policies.operands.ranges import Range
from ..policies.operands.slots import slots_of
from .kernels import as_elements, source_of
from .recipes import CONSTANT, Field, Map, Recipe, Snapshot, Tree, Values, Zip


class _Ones:
    def __getitem__(self, key: Any) -> Any:
        return (1, 1, 1) if isinstance(key, slice) else 1

    def __len__(self) -> int:
        return 0


def example(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Buffer:
    return Buffer.of_numpy(np.empty(shape, dtype))


def example_values(recipe: Recipe) -> Values:
    """Return values that are good for finding types."""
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


def writes_operands(recipe: Recipe) -> bool:
    """Whether one of the user's functions writes to a captured array or to a row."""
    if not recipe.captured and not any(field.row for field in recipe.inputs):
        return False
    source = source_of(recipe, example_values(recipe))
    calls: list[tuple[Any, ...]] = [(_visit, source.type)]
    if recipe.op is not None:
        calls.append((analysis.call, as_operator(recipe.op.type), recipe.result, recipe.result))
    return any(
        slot.position in analysis.effects_of(*call).writes and type(slot.type) is not Cells
        for call in calls
        for slot in slots_of(call[1])
    )


def _visit(source: Any) -> None:
    apply(_load_first, source)


def _load_first(source: Any) -> None:
    source.load(0)


class _Leaf:
    """Stands for a leaf of a snapshot, whose value is looked at only if a size depends on it."""

    def __init__(self, reference: tuple[str, Any], values: Values) -> None:
        self.reference, self._values = reference, values

    def __index__(self) -> int:
        kind, at = self.reference
        return int(at if kind == CONSTANT else self._values.integers[at])

    @property
    def shape(self) -> Any:
        kind, at = self.reference
        return (at if kind == CONSTANT else self._values.tensors[at]).shape


def with_sizes(recipe: Recipe, values: Values) -> Recipe:
    """Return it with constants for the captured numbers and lengths that the sizes of its small arrays depend on."""
    buffers = iter(example_values(recipe).tensors[recipe.of_source])

    def stand_in(snapshot: Snapshot) -> Captured:
        return Captured(snapshot.type, [_Leaf(each, values) for each in snapshot.leaves])

    def restored(kind: Type, leaves: list[Any]) -> Snapshot:
        return Snapshot(kind, tuple(each.reference for each in leaves))

    def visit(tree: Tree) -> tuple[Tree, Range]:
        if isinstance(tree, Field):
            return tree, as_elements(next(buffers), tree)
        if isinstance(tree, Zip):
            items, parts = zip(*map(visit, tree.items), strict=True)
            return tree._replace(items=items), ranges.zipped(parts, tree.names)
        if not isinstance(tree, Map):
            return tree, ranges.repeated(stand_in(tree), 1)
        source, base = visit(tree.source)
        whole = ranges.mapped(base, stand_in(tree.function))
        return Map(source, restored(whole.type.items[1], whole.leaves[len(base.leaves) :])), whole  # type: ignore[attr-defined]

    tree, source = visit(recipe.source)
    op = recipe.op
    if op is not None and is_element(element := strong(source.element)):
        op = restored(*pinned(stand_in(op), analysis.call, element, element))
    return recipe.changed(source=tree, op=op)
