"""A recipe's functions as a backward pass differentiates them: its operator, and one function for all its views."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..policies.compiler.builder import Builder, Intrinsic, compose
from ..policies.compiler.ir import Value
from ..policies.compiler.journals import JOURNAL, Journal
from ..policies.compiler.library.arrays import apply
from ..policies.compiler.types import NONE, Builtin, Composite, Literal, Static, Tuple, Type
from ..policies.operands.capture import Captured
from ..policies.operands.closures import closure
from ..policies.operands.folds import as_operator
from .recipes import Field, Map, Recipe, Tree, Values, Zip, is_one_field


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


def has_long_rows(recipe: Recipe) -> bool:
    """No kernel holds such a result. What is differentiated then is its dot product with its gradient, one number."""
    return any(field.is_long for field in recipe.outputs)


def _product(result: Any, gradient: Any) -> Any:
    return np.float64(np.sum(result * np.conjugate(gradient)).real)


@Intrinsic
def _products(builder: Builder, layout: Value, result: Value, gradients: Value) -> Value:
    def fields(value: Value, kind: Any) -> list[Value]:
        if is_one_field(kind):
            return [value]
        return [each for pair in zip(value.items, kind.items, strict=True) for each in fields(*pair)]

    kind, given = layout.type.value
    pairs = zip(itertools.compress(fields(result, kind), given), gradients.items, strict=True)
    return functools.reduce(
        functools.partial(builder.call, Value(Builtin("np.add"))), (builder.call(_product, *pair) for pair in pairs)
    )


def _dotted(reader: Any, layout: Any, elements: Any) -> Any:
    return _products(layout, reader(elements), elements[-1])


class _SilentJournal(Journal):
    def __call__(self, *items: Any, **options: Any) -> None:  # type: ignore[override]
        pass


def _silenced(kind: Type) -> Type:
    """A backward pass runs the user's functions again, which must not print again."""
    if kind is JOURNAL:
        return _SilentJournal.of(*JOURNAL.items)
    return kind.with_items(tuple(map(_silenced, kind.items))) if isinstance(kind, Composite) else kind


def reader_of(recipe: Recipe, values: Values, given: tuple[bool, ...]) -> Captured:
    """Return the function from the elements of the source's tensors to the source's own.

    For a result with long rows, it takes the gradients of the `given` fields too, and gives that dot product.
    """
    reader = _reader(recipe.source, values, itertools.count())
    if has_long_rows(recipe):
        reader = closure(apply, Static(_dotted), reader, Static((recipe.result, given)))
    return Captured(_silenced(reader.type), reader.leaves)


def operator_of(recipe: Recipe, values: Values) -> Captured:
    kind, leaves = recipe.op.filled(values) if recipe.op else Captured(NONE, [])
    return Captured(as_operator(_silenced(kind)), leaves)
