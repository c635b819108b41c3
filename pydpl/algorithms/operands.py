"""Argument handling that the families share."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.results import Output
from ..policies.compiler import machine
from ..policies.compiler.types import Type, scalars
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.arguments import Element, Operand
from ..policies.operands.capture import Captured, capture_function
from ..policies.operands.closures import closure
from ..policies.operands.folds import as_operator
from ..policies.operands.ranges import Range, all_equal, class_of, contents_of
from ..policies.primitives import Folding
from ..policies.support.sizes import as_integer, at_least

__all__ = ["Element", "Operand"]
Predicate = Callable[..., Any]
Operator = Callable[[Any, Any], Any]
Equality = Callable[[Any, Any], Any]
Key = Callable[..., Any] | None
Comparison = Callable[[Any, Any], Any] | None


def transformed(x: Operand, f: Any, name: str = "f") -> Range:
    return ranges.mapped(ranges.as_input(x), capture_function(f, name))


def two_inputs(x: Operand, y: Operand, names: tuple[str, str] = ("x", "y")) -> tuple[Range, Range]:
    """An empty list takes the other's type: that NumPy makes it float64 should decide nothing."""
    left, right = ranges.as_input(x, names[0]), ranges.as_input(y, names[1])
    return _typed_like(right, left, x), _typed_like(left, right, y)


def _typed_like(other: Range, snapshot: Range, given: Operand) -> Range:
    if not issubclass(class_of(given), list) or snapshot.size:
        return snapshot
    element = ranges.stored_type(other.element)
    nothing = ranges.repeated(Captured(element, [0] * len(element.parts)), 0)
    nothing.home = snapshot.home
    return nothing


def with_home(source: Range, *others: Range | Captured) -> Range:
    """Return `source` with the home of a result that is made from it and from other inputs and functions."""
    inputs = [source, *(each for each in others if isinstance(each, Range))]
    home = source.home or results.home_of(inputs, (leaf for each in others for leaf in each.leaves))
    return Range(source.type, source.leaves, source.size, source.shape, home)


def new_like(
    policy: Executor, source: Range, element: Type, shape: tuple[int, ...], captured: Iterable[Any] = ()
) -> Output:
    return results.new_output(policy, element, shape, source.home or results.home_of([source], captured))


def require_memory(policy: Executor, element: Type, size: int, like: Range) -> None:
    """Raise now if a new result cannot fit where it is to live. An operating system might promise it the memory."""
    device = (policy._queue.place if like.home is None else like.home.place).device
    nbytes = at_least(size) * sum(each.dtype.itemsize for each in scalars(element))
    if nbytes > device.memory:
        raise MemoryError(
            f"The result would have {size:,} elements and take {nbytes:,} bytes, but {device} has "
            f"{device.memory:,}. Work on a part of the input at a time."
        )


def output_for(policy: Executor, source: Range, out: Operand | None, like: Range | None = None) -> Output:
    """Return `out`, or a new array for the elements of `source` that lives where it does, or where `like` does."""
    if out is not None:
        return results.given_output(policy, out, source.size, source)
    return new_like(policy, source if like is None else like, ranges.stored_type(source.element), source.shape)


def folded_output(
    policy: Executor, source: Range, op: Any, init: Any, dtype: Any, out: Any, shape: tuple[int, ...], like: Range
) -> tuple[Folding, Output]:
    """Work out a fold's types, which depend on `out`, and its output, which without `out` depends on them."""
    if out is None:
        folding = Folding(policy, source.element, op, init, dtype)
        return folding, new_like(policy, like, folding.types.result, shape, folding.leaves)
    output = results.given_output(policy, out, math.prod(shape), source)
    return Folding(policy, source.element, op, init, dtype, output.range), output


def binary(op: Any, name: str = "op") -> Captured:
    """Snapshot an operator. A built-in one works on tuples field by field."""
    kind, leaves = capture_function(op, name)
    return Captured(as_operator(kind), leaves)


def _apply_to_pair(f: Any, pair: Any) -> Any:
    return f(pair[0], pair[1])


def pairwise(left: Range, right: Range, f: Captured) -> Range:
    """Return `f` of the elements at each position."""
    return ranges.mapped(ranges.zipped([left, right]), closure(_apply_to_pair, f))


def neighbours(source: Range) -> tuple[Range, Range]:
    """Return all but the last element, and all but the first."""
    later = source[1:]
    return source.part(0, later.size), later


def twice(value: Any) -> Any:
    return value, value


@machine.exact
def _equals(value: Any, element: Any) -> bool:
    return bool(element == value)


def equal_to(value: Any, name: str = "value") -> Captured:
    return closure(_equals, ranges.as_element(value, name))


def _fails(pred: Any, *arguments: Any) -> bool:
    return not pred(*arguments)


def negated(pred: Captured) -> Captured:
    return closure(_fails, pred)


def unequal(eq: Any) -> Captured:
    """Return the test of whether the second of two neighbours starts a run."""
    return negated(capture_function(eq, "eq"))


def numbered(source: Range) -> Range:
    """Return pairs of each position and its element."""
    pairs = ranges.zipped([ranges.counting(source.size), source])
    pairs.shape = source.shape
    return pairs


def same_length(**operands: Range) -> None:
    if not all_equal([operand.size for operand in operands.values()]):
        sizes = " and ".join(f"`{name}` has {operand.size}" for name, operand in operands.items())
        raise ValueError(f"These need the same number of elements, but {sizes}.")


def position_in(size: int, position: Any, name: str) -> int:
    """Return a position from 0 to `size`, both included."""
    if not 0 <= as_integer(position) <= size:
        raise ValueError(f"`{name}` is {position}, but it must be from 0 to {size}.")
    return as_integer(position)


def not_negative(count: Any, name: str) -> int:
    if as_integer(count) < 0:
        raise ValueError(f"`{name}` is {count}, but it cannot be negative.")
    return as_integer(count)


def axis_of(shape: tuple[int, ...], axis: Any) -> int:
    if isinstance(axis, tuple):
        raise TypeError(f"`axis` is {axis}, but it must be one integer. Reshape the array, or make a call for each.")
    if not -len(shape) <= operator.index(axis) < len(shape):
        error = np.exceptions.AxisError(axis, len(shape))
        if len(shape) == 1:
            error.add_note("`views.transform` of an array is flat. `transform_reduce` and its kin keep the shape.")
        raise error
    return operator.index(axis) % len(shape)


def two_outputs(out: Any, what: str) -> tuple[Any, Any]:
    if out is None:
        return None, None
    out = contents_of(out)
    if not isinstance(out, tuple) or len(out) != 2:
        raise TypeError(f"`out` must be a tuple of two: {what}.")
    return out[0], out[1]


def in_place(x: Operand, name: str = "x") -> Range:
    """Snapshot an operand that is both read and written."""
    ranges.as_input(data := ranges.as_output(x, name), name)
    return data


def stored(policy: Executor, source: Range, like: Range, out: Operand | None = None) -> Any:
    """Copy `source` to `out`, or to a new array that lives where the input `like` does."""
    output = output_for(policy, source, out, like)
    primitives.copy(policy, source, output.range)
    return output.result()
