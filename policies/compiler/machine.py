"""Intrinsics that give pydpl's own kernel code the machine's operations, with none of NumPy's rules."""

from collections.abc import Callable
from typing import Any, TypeVar

from .builder import Builder, Intrinsic, compose, constant, index, zero_of
from .ir import Constant, Value, size_of
from .types import NONE, PY_BOOL, PY_INT, Scalar, Static, Tuple, retyped

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def _operation(name: str) -> Intrinsic:
    def lower(builder: Builder, left: Value, right: Value) -> Value:
        return Value(
            left.type, (builder.compute(name, left.parts[0], builder.cast(right.parts[0], left.type.parts[0])),)
        )

    lower.__qualname__ = name
    return Intrinsic(lower)


divide, remainder, shift_left, shift_right = map(_operation, ("div", "rem", "shl", "shr"))


def _type_in(example: Value) -> Any:
    return example.type.value if isinstance(example.type, Static) else example.type


@Intrinsic
def cast(builder: Builder, value: Value, example: Value) -> Value:
    """Cast as C does, to a type or to the type of an example."""
    target = _type_in(example)
    return Value(target, (builder.cast(value.parts[0], target.parts[0]),))


@Intrinsic
def bitcast(builder: Builder, value: Value, example: Value) -> Value:
    target = _type_in(example)
    return Value(target, (builder.emit("bitcast", target.parts[0], value.parts[0]),))


@Intrinsic
def select(builder: Builder, condition: Value, chosen: Value, otherwise: Value) -> Value:
    """Choose between two values of one type, without a branch."""
    pairs = zip(chosen.parts, otherwise.parts, strict=True)
    return Value(chosen.type, tuple(builder.select(condition.parts[0], *pair) for pair in pairs))


@Intrinsic
def blank(builder: Builder, example: Value) -> Value:
    """Return zeros of a type, for a variable that is assigned before it is used."""
    return zero_of(_type_in(example))


@Intrinsic
def bit_width(builder: Builder, example: Value) -> Value:
    return Value(PY_INT, (index(8 * size_of(_type_in(example).parts[0])),))


@Intrinsic
def is_signed(builder: Builder, example: Value) -> Value:
    return Value(PY_BOOL, (Constant("bool", _type_in(example).kind == "i"),))


@Intrinsic
def make_complex(builder: Builder, real: Value, imaginary: Value) -> Value:
    machine = real.parts[0].machine
    made = Scalar("complex64" if machine == "float32" else "complex128")
    return Value(made, (real.parts[0], builder.cast(imaginary.parts[0], machine)))


@Intrinsic
def like(builder: Builder, example: Value, number: Value) -> Value:
    """Return a literal in the type of an example."""
    target = _type_in(example)
    return Value(target, (constant(target.parts[0], number.known),))


@Intrinsic
def fieldwise(builder: Builder, function: Value, *values: Value) -> Value:
    """Call `function` on the scalars that are in the same position in each of `values`."""
    if not isinstance(values[0].type, Tuple):
        return builder.call(function, *values)
    rows = zip(*(value.items for value in values), strict=True)
    results = [builder.call(fieldwise, function, *row) for row in rows]
    return compose(retyped(values[0].type, tuple(result.type for result in results)), results)


@Intrinsic
def instance(builder: Builder, template: Value, *fields: Value) -> Value:
    """Make a `Node`, given its class's `of()`."""
    return compose(template.type.value, fields)


def independent(function: Kernel) -> Kernel:
    """Declare that no iteration of the function's loop touches memory that another one writes."""
    function.independent = True  # type: ignore[attr-defined]
    return function


def rare(function: Kernel) -> Kernel:
    """Declare that the function almost never runs, so that it is kept out of its callers' loops."""
    function.is_rare = True  # type: ignore[attr-defined]
    return function


def exact(function: Kernel) -> Kernel:
    """Declare that the function computes with a user's numbers, so that Python's integers must not wrap in it.

    Where an algorithm calls it, and not a user's function, it also compares any integer with any float by value.
    """
    function.is_exact = True  # type: ignore[attr-defined]
    return function


@Intrinsic
def allow_simd(builder: Builder) -> Value:
    """Declare that no loop of the calling function overwrites a result in each round, and so keeps only the last.

    That holds for a fold whose operator commutes, and for rounds that each store to a place of their own.
    In OpenCL C all other loops stay scalar, for the reason given in prelude.cl.
    """
    builder.routine.allows_simd = True
    return Value(NONE)


@Intrinsic
def cell_bytes(builder: Builder, element: Value) -> Value:
    return Value(PY_INT, (index(8 * len(_type_in(element).parts)),))
