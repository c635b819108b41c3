"""A recipe is all that decides the code of a call. It refers to the call's tensors and numbers by their positions.

An operator of PyTorch's takes no functions, so it is given a recipe's name.
"""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..policies.compiler.types import MOST_ELEMENTS, LongRow, Tuple, Type, scalars, trailing_shape
from ..policies.operands.capture import Captured
from ..policies.support.dtypes import kind_of
from ..policies.support.integers import integers

TENSOR, INTEGER, REAL, RANGE, CONSTANT = "tensor", "integer", "real", "range", "constant"
SCANS = ("inclusive_scan", "exclusive_scan", "segmented_scan")


class Values(NamedTuple):
    """What differs between the calls of one recipe. The integers end with any `size`, and the shape of the source."""

    tensors: Sequence[Any]
    integers: Sequence[int]
    reals: Sequence[float]


class Snapshot(NamedTuple):
    """A captured function or element. Each leaf is a kind and a position, or CONSTANT and the leaf itself."""

    type: Type
    leaves: tuple[tuple[str, Any], ...]

    def filled(self, values: Values) -> Captured:
        def leaf(kind: str, at: Any) -> Any:
            if kind == RANGE:
                return integers(*values.integers[at : at + 3])
            lists = {TENSOR: values.tensors, INTEGER: values.integers, REAL: values.reals}
            return at if kind == CONSTANT else lists[kind][at]

        return Captured(self.type, [leaf(*each) for each in self.leaves])


class Field(NamedTuple):
    """One tensor of a source or of a result."""

    dtype: np.dtype[Any]
    row: tuple[int, ...] = ()
    """The axes that belong to each element."""

    @property
    def is_long(self) -> bool:
        """Whether it is too long for a kernel to hold."""
        return math.prod(self.row) > MOST_ELEMENTS

    @property
    def is_inexact(self) -> bool:
        return kind_of(self.dtype) in "fc"


class Zip(NamedTuple):
    items: tuple["Tree", ...]
    names: tuple[str, ...] | None


class Map(NamedTuple):
    source: "Tree"
    function: Snapshot


Tree = Field | Zip | Map | Snapshot
"""How an element is made of those of some tensors, which come in the order of the fields."""


def fields_in(tree: Tree) -> Iterator[Field]:
    if isinstance(tree, Field):
        yield tree
    elif isinstance(tree, Zip | Map):
        for item in tree.items if isinstance(tree, Zip) else (tree.source,):
            yield from fields_in(item)


def is_one_field(element: Any) -> bool:
    """Whether one tensor holds it: a number or an array."""
    return not isinstance(element, Tuple) or bool(trailing_shape(element))


def fields_of(element: Any) -> list[Field]:
    if not is_one_field(element):
        return [field for item in element.items for field in fields_of(item)]
    number = element.element if isinstance(element, LongRow) else next(scalars(element))
    return [Field(number.dtype, trailing_shape(element))]


def nested(element: Any, fields: Iterator[Any]) -> Any:
    """Arrange one thing for each field as the tuples of `element` are."""
    return next(fields) if is_one_field(element) else tuple(nested(item, fields) for item in element.items)


@dataclasses.dataclass(frozen=True, eq=False)
class Recipe:
    """The tensors are the captured ones, then the source's, then any indices or offsets, then those of `init`.

    Those that are run come from `interned`, so that equal ones are one object.
    """

    algorithm: str
    policy: Any
    """None for PyTorch's current stream, on a GPU."""
    captured: tuple[tuple[np.dtype[Any], int], ...]
    """The dtype and rank of each captured tensor."""
    source: Tree
    rank: int
    op: Snapshot | None = None
    init: Snapshot | str | None = None
    """Numbers; or "tensors" or "per line", if there is a tensor for each field of the result."""
    dtype: Any = None
    axis: int | tuple[int, ...] | None = None
    is_reversed: bool = False
    is_exclusive: bool = False
    boxed: tuple[int, ...] = ()
    """The captured tensors that stand for the last of the reals, from the end. An operator takes no symbolic floats."""
    result: Any = None
    """The type of its elements."""

    @functools.cached_property
    def name(self) -> str:
        """It is the same in every process, because PyTorch keeps compiled graphs on disk."""
        name = f"{self.algorithm} {hashlib.sha256(repr(self).encode()).hexdigest()[:16]}"
        while _by_name.setdefault(name, self) is not self:  # Two policies or classes may look alike.
            name += "+"
        return name

    def changed(self, **changes: Any) -> "Recipe":
        return interned(*({each.name: getattr(self, each.name) for each in _FIELDS} | changes).values())

    @functools.cached_property
    def inputs(self) -> list[Field]:
        return list(fields_in(self.source))

    @functools.cached_property
    def outputs(self) -> list[Field]:
        return fields_of(self.result)

    @functools.cached_property
    def of_source(self) -> slice:
        return slice(len(self.captured), len(self.captured) + len(self.inputs))

    @functools.cached_property
    def of_init(self) -> slice:
        is_guided = self.algorithm in ("gather", "segmented_reduce", "segmented_scan", "reduce_by_index")
        start = self.of_source.stop + is_guided
        return slice(start, start + len(self.outputs) * isinstance(self.init, str))

    def unboxed(self, values: Values) -> Values:
        if not self.boxed:
            return values
        return values._replace(reals=[*values.reals, *(values.tensors[at].item() for at in reversed(self.boxed))])

    def source_shape(self, values: Values) -> tuple[int, ...]:
        return tuple(values.integers[len(values.integers) - self.rank :])

    def result_shape(self, values: Values) -> tuple[int, ...]:
        shape = self.source_shape(values)
        match self.algorithm:
            case "gather":
                return tuple(values.tensors[self.of_source.stop].shape)
            case "segmented_reduce":
                return (values.tensors[self.of_source.stop].shape[0] - 1,)
            case "reduce_by_index":
                return (values.integers[-self.rank - 1],)
            case "reduce":
                return tuple(extent for at, extent in enumerate(shape) if at not in self.axis)  # type: ignore[operator]
        return shape


_FIELDS = dataclasses.fields(Recipe)
_by_name: dict[str, Recipe] = {}
interned = functools.cache(Recipe)


def recipe_named(name: str) -> Recipe:
    if name not in _by_name:
        raise RuntimeError("This graph calls pydpl with a function from another process. Trace it again in this one.")
    return _by_name[name]
