"""Rows and small arrays: their elements, expressions of them, assignment, and their way in and out of a function.

All that computes an array goes through `tabulate`, which works out a short one at once, and keeps a long one as a
formula. A formula costs nothing until a loop asks for its elements, so a long expression needs no temporary.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from . import library, memory_access
from .builder import Builder, Intrinsic, compose, index, tuple_of
from .constants import literal
from .conversion import certain, convert, convert_for_store, narrowed, present
from .diagnostics import SHAPE_ERROR, RefusalError, ShapeError
from .geometry import constants, dense, geometry_of, moved_by, view
from .heap import MOST_UNROLLED, OPERAND, Formula, homes_in, require_small, sources_of, static
from .ir import Constant, Operand, Value
from .promotion import NoCommonTypeError, promote
from .types import (
    FLOAT64,
    MOST_ELEMENTS,
    PY_BOOL,
    PY_INT,
    Array,
    Box,
    Builtin,
    Composite,
    Instance,
    Local,
    LongRow,
    Maybe,
    Member,
    Partial,
    Progression,
    Scalar,
    Static,
    Tuple,
    Type,
    array_element,
    scalar_type,
    scalars,
    trailing_shape,
)

Shape = Sequence[Operand]


def integers(operands: Shape) -> list[Value]:
    return [Value(PY_INT, (each,)) for each in operands]


def partial(function: Any, *arguments: Value) -> Value:
    return compose(Partial(()), [function if isinstance(function, Value) else Value(Static(function)), *arguments])


def is_view(value: Value) -> bool:
    return isinstance(value.type, Array | Local)


def shape_of(value: Value) -> tuple[Operand, ...]:
    """For what `as_array` returns, as are the next few."""
    return geometry_of(value).shape if is_view(value) else ()


def element_of(value: Value) -> Scalar:
    kind = value.type
    if isinstance(kind, Array):
        return Scalar(scalar_type(kind.dtype).name, False, kind.zone)
    found: Any = kind.element if isinstance(kind, Local) else kind
    return Scalar(found.name) if found.weak else found


def size_of(builder: Builder, shape: Shape) -> Operand:
    return functools.reduce(functools.partial(builder.compute, "mul"), shape) if shape else index(1)


def positions(shape: Sequence[int]) -> Iterator[tuple[Operand, ...]]:
    return itertools.product(*([index(k) for k in range(extent)] for extent in shape))


def is_short(builder: Builder, shape: Shape) -> bool:
    """Whether work on each element is spelt out. Nothing can differentiate the stores of a loop."""
    most = MOST_ELEMENTS if builder.program.is_differentiating else MOST_UNROLLED
    return (known := constants(shape)) is not None and math.prod(known) <= most


def as_array(builder: Builder, value: Value) -> Value:
    """Return a number, or a view of numbers, for what NumPy would make an array of. It is only for reading."""
    value = present(builder, value)
    match kind := value.type:
        case Array() if not kind.layout.rank:
            return memory_access.only_element(builder, value)
        case Array() if kind.keys:
            raise RefusalError("pandas would match up labels here, which a kernel cannot do. Use `.values`")
        case Array():
            return Value(Array(kind.dtype, kind.layout, kind.slots, False, kind.zone, "", kind.known), value.parts)
        case Local(element=Scalar()):
            return Value(Local(kind.home, kind.element, kind.known), value.parts)
        case Local():
            return stacked(builder, items_of(builder, value))
        case Tuple() if shape := trailing_shape(kind):
            made = _from_element(builder, value, shape)
            builder.heap.note_copied(made.type.home, [OPERAND])
            return made
        case Tuple() if kind.record is None:
            return stacked(builder, value.items)
        case Progression() | Instance():
            count = builder.call(Value(Builtin("len")), value)
            return tabulate(builder, count.parts, partial(Value(Builtin("operator.getitem")), value))
    if not isinstance(certain(builder, value).type, Scalar):
        raise RefusalError(f"expected a number or an array of numbers, not {kind}")
    return value


def stacked(builder: Builder, items: Sequence[Value]) -> Value:
    """Return a new array with these as its rows, or as its elements."""
    rows = [narrowed(builder, as_array(builder, each)) for each in items]
    shapes = [static(shape_of(row)) for row in rows] or [()]
    if len(set(shapes)) > 1:
        raise mismatch("the rows of an array must have one shape", *map(shape_of, rows))
    require_small(shape := (len(rows), *shapes[0]))
    element = common_element(rows) if rows else FLOAT64
    return builder.heap.allocate(element, shape, [each for row in rows for each in elements(builder, row)])


def common_element(operands: Sequence[Value]) -> Scalar:
    try:
        return functools.reduce(promote, map(element_of, operands))
    except NoCommonTypeError as different:
        raise RefusalError(f"an array holds one type, and {different}") from None


def item(builder: Builder, array: Value, indices: Shape) -> Value:
    """Return the element at indices that are known to be in range."""
    if not is_view(array):
        return array
    first, kind = moved_by(builder, array, indices), array.type
    if isinstance(kind, Array):
        return memory_access.only_element(builder, view(array, first, (), ()))
    held = builder.heap.contents(kind.home)
    if not isinstance(held.type, Formula):
        found = builder.heap.read(kind.home, first)
        return (
            found
            if kind.lists >= max(1, kind.rank) or not getattr(found.type, "weak", False)
            else convert(builder, found, element_of(array))
        )
    if not _is_all_of(kind, held.type):
        indices = _indices_of(builder, first, held.type.strides)
    return convert(builder, builder.call(held.items[0], *integers(indices)), kind.element)


def _is_all_of(kind: Local, formula: Formula) -> bool:
    return kind.known[0] == 0 and kind.known[1 + kind.rank :] == formula.strides


def _indices_of(builder: Builder, position: Operand, strides: Sequence[int]) -> list[Operand]:
    found = []
    for stride in strides[:-1]:
        if isinstance(position, Constant):
            quotient: Operand = index(position.number // stride)
        else:
            quotient = builder.emit("div", "int64", position, index(stride))
        found.append(quotient)
        position = builder.compute("sub", position, builder.compute("mul", quotient, index(stride)))
    return [*found, position]


def row(builder: Builder, array: Value, position: Operand) -> Value:
    """Return `array[position]`, for a position that is known to be in range."""
    _, shape, strides = geometry_of(array)
    if len(shape) == 1:
        return item(builder, array, [position])
    return view(array, moved_by(builder, array, [position]), shape[1:], strides[1:])


def items_of(builder: Builder, array: Value) -> list[Value]:
    require_small(count := static(shape_of(array)[:1]))
    return [row(builder, array, position) for (position,) in positions(count)]


def elements(builder: Builder, array: Value) -> list[Value]:
    require_small(shape := static(shape_of(array)))
    if not is_short(builder, shape_of(array)):
        array = settled(builder, array)
    return [item(builder, array, each) for each in positions(shape)]


def settled(builder: Builder, array: Value) -> Value:
    """Return a copy of a formula that is small, so that no element is worked out twice."""
    is_formula = isinstance(array.type, Local) and isinstance(builder.heap.contents(array.type.home).type, Formula)
    shape = constants(shape_of(array))
    if is_formula and shape is None:
        builder.routine.wishes.update(extent for extent in shape_of(array) if not isinstance(extent, Constant))
    return copied(builder, array) if is_formula and shape is not None and math.prod(shape) <= MOST_ELEMENTS else array


@Intrinsic
def _item(builder: Builder, array: Value, *indices: Value) -> Value:
    return item(builder, array, [each.parts[0] for each in indices])


def copied(builder: Builder, array: Value) -> Value:
    require_small(static(shape_of(array)))
    return tabulate(builder, shape_of(array), partial(_item, array), is_eager=True)


def tabulate(builder: Builder, shape: Shape, function: Value, *, is_eager: bool = False, home: str = "") -> Value:
    """Return the array whose elements are `function` of their indices. With no axes, that is one number."""
    if not shape:
        return builder.call(function)
    heap, known = builder.heap, constants(shape)
    home, element = home or heap.new_home(), _element_from(builder, function, len(shape))
    if known is not None and is_short(builder, shape):
        values = [builder.call(function, *integers(each)) for each in positions(known)]
        return heap.allocate(element, known, values, home=home)
    if known is not None and (is_eager or heap.plan(home).is_eager):
        made = heap.allocate(element, known, None, home=home)
        _fill(builder, made, function)
        return made
    strides = _roomy_strides(builder, shape) if known is None else dense([max(extent, 1) for extent in known])
    builder.routine.is_lazy = True
    heap.variables[home] = compose(Formula((), strides), [function, tuple_of(integers(shape))])
    return view(Value(Local(home, element, (0,))), index(0), shape, list(map(index, strides)))


def _roomy_strides(builder: Builder, shape: Shape) -> tuple[int, ...]:
    """Return constant strides for a shape that is not constant, by giving each axis some bits of a position."""
    room = 1 << 62 // len(shape)
    for extent in shape if len(shape) > 1 else ():
        message = f"an expression with {len(shape)} axes may have {room:,} elements along each"
        builder.require(builder.compute("le", extent, index(room)), "ValueError", message)
    return dense([room] * len(shape))


def _element_from(builder: Builder, function: Value, rank: int) -> Scalar:
    instructions = builder.routine.blocks[builder.block]
    before = len(instructions)
    found = builder.call(function, *[literal(0)] * rank).type
    del instructions[before:]
    if not isinstance(found, Scalar):
        raise RefusalError(f"an array holds numbers, not {found}")
    return element_of(Value(found))


def mismatch(problem: str, *shapes: Shape) -> RefusalError:
    def described(shape: Shape) -> str:
        extents = [str(each.number) if isinstance(each, Constant) else "n" for each in shape]
        return f"({', '.join(extents)}{',' * (len(shape) == 1)})"

    found = " and ".join(dict.fromkeys(map(described, shapes)))
    return RefusalError(f"{problem}, but the shapes are {found}. Slice or transpose one to fit", error=ShapeError)


def require_fit(builder: Builder, fits: Operand, problem: str, *shapes: Shape) -> None:
    """Refuse shapes that do not fit: now if that is known, and otherwise when the function runs."""
    if fits == Constant("bool", False):
        raise mismatch(problem, *shapes)
    builder.require(fits, SHAPE_ERROR, f"{problem}. Slice or transpose an operand to fit")


def same_extent(builder: Builder, one: Operand, other: Operand) -> Operand:
    return Constant("bool", True) if one == other else builder.compute("eq", one, other)


def broadcast_shape(builder: Builder, shapes: Sequence[Shape]) -> list[Operand]:
    common = [*max(shapes, key=len)]
    for shape in shapes:
        for axis, extent in enumerate(shape, len(common) - len(shape)):
            so_far = common[axis]
            stretches, gives_way = (builder.compute("eq", each, index(1)) for each in (extent, so_far))
            fits = builder.compute(
                "or", same_extent(builder, extent, so_far), builder.compute("or", stretches, gives_way)
            )
            require_fit(builder, fits, "these arrays must broadcast together", *shapes)
            if stretches == Constant("bool", False):
                common[axis] = extent
            elif extent not in (so_far, index(1)):
                common[axis] = builder.select(gives_way, extent, so_far)
    return common


def _broadcast_item(builder: Builder, array: Value, indices: Sequence[Value]) -> Value:
    shape, own = shape_of(array), []
    for extent, position in zip(shape, indices[len(indices) - len(shape) :], strict=True):
        moves = builder.compute("ne", extent, index(1))
        if isinstance(moves, Constant):
            own.append(position.parts[0] if moves.number else index(0))
        else:  # A product, unlike a choice, becomes part of a loop's stride.
            own.append(builder.compute("mul", position.parts[0], builder.cast(moves, "int64")))
    return item(builder, array, own)


@Intrinsic
def _pointwise(builder: Builder, function: Value, operands: Value, *indices: Value) -> Value:
    return builder.call(function, *(_broadcast_item(builder, each, indices) for each in operands.items))


def elementwise(builder: Builder, function: Value, *operands: Value) -> Value:
    """Apply a function of numbers, with broadcasting. An operand that is not a view goes to it as it is."""
    shape = broadcast_shape(builder, [shape_of(each) for each in operands])
    for each in operands:
        if isinstance(each.type, Array) and isinstance(shape[-1], Constant):  # It is compiled for one length anyway.
            _, extents, strides = geometry_of(each)
            builder.routine.wishes.update(part for part in (extents[-1], strides[-1]) if not isinstance(part, Constant))
    reused = [settled(builder, each) if len(shape_of(each)) < len(shape) else each for each in operands]
    return tabulate(builder, shape, partial(_pointwise, function, tuple_of(reused)))


@Intrinsic
def _chosen_item(builder: Builder, array: Value, chooser: Value, *indices: Value) -> Value:
    own, rest = (
        tuple(each.parts[0] for each in indices)[part]
        for part in (slice(len(shape_of(chooser))), slice(len(shape_of(chooser)), None))
    )
    return item(
        builder,
        array,
        [memory_access.checked_position(builder, item(builder, chooser, own), shape_of(array)[0], "an array"), *rest],
    )


def chosen(builder: Builder, array: Value, key: Value) -> Value:
    """Index an array by an array of integers."""
    chooser = as_array(builder, key)
    if element_of(chooser).kind not in "iu":
        raise RefusalError("an index that is an array must hold integers. In place of a mask, use `np.where`")
    array = as_array(builder, array)
    return tabulate(builder, [*shape_of(chooser), *shape_of(array)[1:]], partial(_chosen_item, array, chooser))


def store(builder: Builder, array: Value, indices: Shape, value: Value) -> None:
    """Assign to the element at indices that are known to be in range."""
    first, kind = moved_by(builder, array, indices), array.type
    if isinstance(kind, Local) and kind.lists:
        builder.heap.write(kind.home, first, builder.heap.widened(kind, value))
        return
    if isinstance(value.type, Array) and not value.type.layout.rank:
        value = as_array(builder, value)
    value = convert_for_store(builder, value, Scalar(element_of(array).name), any_integer=True)
    if isinstance(kind, Array):
        memory_access.write(builder, kind, first, value)
    else:
        builder.heap.write(kind.home, first, convert(builder, value, kind.element))


@Intrinsic
def _fill_from(builder: Builder, target: Value, function: Value, is_backwards: Value, *indices: Value) -> None:
    shape = shape_of(target)
    if len(indices) == len(shape):
        store(builder, target, [each.parts[0] for each in indices], builder.call(function, *indices))
    else:
        rest = partial(_fill_from, target, function, is_backwards, *indices)
        builder.call(library.arrays.visit, rest, *integers([shape[len(indices)]]), is_backwards)


def _fill(builder: Builder, target: Value, function: Value) -> None:
    builder.call(_fill_from, target, function, literal(False))


def assign(builder: Builder, target: Value, source: Value, *, is_exact: bool = False) -> None:
    """`target[...] = source`. As in NumPy, the source is read as it was before, even where the two overlap.

    If `is_exact`, only a number is broadcast.
    """
    shape, source = shape_of(target), as_array(builder, source)
    given = shape_of(source)
    for pair in itertools.zip_longest(given, shape, fillvalue=index(-1)) if is_exact and given else ():
        require_fit(builder, same_extent(builder, *pair), "an element must fit a row of the output", given, shape)
    for extent, wanted in itertools.zip_longest(given[::-1], shape[::-1], fillvalue=index(1)):
        fits = builder.compute("or", same_extent(builder, extent, wanted), builder.compute("eq", extent, index(1)))
        require_fit(builder, fits, "what is assigned must broadcast to the shape that it is assigned to", given, shape)
    if len(given) > len(shape):
        first, _, strides = geometry_of(source)
        source = view(source, first, given[len(given) - len(shape) :], strides[len(given) - len(shape) :])
    if is_short(builder, shape):
        places = list(positions(static(shape)))
        values = [_broadcast_item(builder, source, integers(place)) for place in places]
        for place, value in zip(places, values, strict=True):
            store(builder, target, place, value)
        return
    read = list(_views_read(builder, source, True))
    is_shared = any(not sources_of(each.type).isdisjoint(sources_of(target.type)) for each, _ in read)
    known = constants(shape_of(source))
    if is_shared and (isinstance(target.type, Local) or (known is not None and math.prod(known) <= MOST_ELEMENTS)):
        source, read = copied(builder, source) if known is not None else _staged(builder, source), []
    function = partial(_pointwise, literal(library.sequences.itself), tuple_of([source]))
    if isinstance(target.type, Local):
        _fill(builder, target, function)
    else:
        _assign_to_memory(
            builder, target, function, [pair for pair in read if isinstance(pair[0].type, Array)], is_shared
        )


def _spare(builder: Builder, element: Scalar, shape: Shape) -> Value:
    """Return working memory for a shape that is not a constant, but is small."""
    strides = [size_of(builder, shape[axis + 1 :]) for axis in range(len(shape))]
    return view(builder.heap.allocate(element, [MOST_ELEMENTS], None), index(0), shape, strides)


def _staged(builder: Builder, source: Value) -> Value:
    """Copy what is about to be assigned to a part of a small array, and so is small."""
    spare = _spare(builder, element_of(source), shape_of(source))
    _fill(builder, spare, partial(_item, source))
    return spare


def _views_read(builder: Builder, value: Value, is_pointwise: bool) -> Iterator[tuple[Value, bool]]:
    """Yield the arrays that a value's elements come from, and whether each element comes from its own position."""
    kind = value.type
    if isinstance(kind, Local) and isinstance((held := builder.heap.contents(kind.home)).type, Formula):
        function = held.items[0]
        is_pointwise &= _is_all_of(kind, held.type) and function.type.items[0] is Static(_pointwise)
        yield from _views_read(builder, function, is_pointwise)
    elif is_view(value):
        yield value, is_pointwise
    elif isinstance(kind, Composite):
        for each in value.items:
            yield from _views_read(builder, each, is_pointwise and not isinstance(kind, Instance))


def _extent_in_memory(builder: Builder, array: Value) -> Value:
    first, shape, strides = geometry_of(array)
    address, itemsize = integers([builder.cast(first, "int64"), index(array.type.dtype.itemsize)])
    return tuple_of([address, itemsize, tuple_of(integers(shape)), tuple_of(integers(strides))])


def _assign_to_memory(
    builder: Builder, target: Value, function: Value, read: list[tuple[Value, bool]], is_shared: bool
) -> None:
    """Write a long row in whichever direction leaves the source alone until it has been read."""
    forwards: Operand = Constant("bool", True)
    backwards: Operand = Constant("bool", is_shared and len(shape_of(target)) == 1)
    for each, is_pointwise in read:
        extents = (_extent_in_memory(builder, array) for array in (target, each))
        safe = builder.call(library.arrays.safe_directions, *extents, literal(is_pointwise)).parts
        forwards, backwards = (builder.compute("and", *pair) for pair in zip((forwards, backwards), safe, strict=True))
    kind, shape = target.type, shape_of(target)
    unwatched = Value(kind.placed(kind.layout, ()), target.parts)  # Its stores must not make the source stale.
    is_direct, is_backwards = (
        builder.compute("or", forwards, backwards),
        builder.compute("and", builder.negate(forwards), backwards),
    )
    direct = partial(_fill_from, unwatched, function, Value(PY_BOOL, (is_backwards,)))
    problem = "this assigns to a long row from elements that overlap it. Assign them to a row of another array first"
    if is_shared and read and constants(shape) is None and not builder.program.is_differentiating:
        fits = builder.compute("le", size_of(builder, shape), index(MOST_ELEMENTS))
        builder.require(builder.compute("or", is_direct, fits), "ValueError", problem)
        spare = _spare(builder, _element_from(builder, function, len(shape)), shape)
        steps = ((spare, function), (unwatched, partial(_item, spare)))
        staged = [partial(_fill_from, *step, literal(False)) for step in steps]
        builder.call(library.arrays.assign, Value(PY_BOOL, (is_direct,)), direct, *staged)
    else:
        builder.require(is_direct, "ValueError", problem)
        builder.call(direct)
    builder.note_written(kind.slots)


def split(element: Type, parts: tuple[Operand, ...], count: int) -> list[Value]:
    width = len(element.parts)
    return [Value(element, parts[width * number : width * (number + 1)]) for number in range(count)]


def _from_element(builder: Builder, value: Value, shape: tuple[int, ...]) -> Value:
    element = next(scalars(value.type))
    return builder.heap.allocate(element, shape, split(element, value.parts, math.prod(shape)))


def thawed(builder: Builder, value: Value) -> Value:
    """Return an argument that an algorithm passes to a function, with each array in it one that can be changed."""
    if isinstance(value.type, LongRow):
        if value.type.row is None:
            raise RefusalError(f"{value.type} cannot go from one function to another. Do both steps in one function")
        return Value(value.type.row, value.parts)
    if shape := trailing_shape(value.type):
        return _from_element(builder, value, shape) if math.prod(shape) <= MOST_ELEMENTS else value
    if isinstance(value.type, Tuple) and value.type.record is None:
        return compose(value.type, [thawed(builder, each) for each in value.items])
    return value


def frozen(builder: Builder, value: Value) -> Value:
    """Return a value with each array and list in it replaced by an element that holds its numbers."""
    kind = value.type
    if isinstance(kind, Array) and not kind.layout.rank:
        return value
    if isinstance(kind, Local | Array):
        array = as_array(builder, value)
        shape = static(shape_of(array), "the shape of a function's result")
        if 0 in shape:
            raise RefusalError("an array with no elements cannot be an element")
        if math.prod(shape) > MOST_ELEMENTS:
            return Value(LongRow(element_of(array), shape))
        parts = tuple(part for each in elements(builder, array) for part in each.parts)
        return Value(array_element(element_of(array), shape), parts)
    if isinstance(kind, Box):
        return frozen(builder, item(builder, value.items[0], [index(0)]))
    if isinstance(kind, Member):
        return present(builder, value)
    if isinstance(kind, Maybe) and sources_of(kind) - set(homes_in(kind)):
        # Where it is None, a row has no address to load from.
        return builder.call(library.arrays.unless_none, literal(_frozen), value)
    if isinstance(kind, Maybe):
        inner = frozen(builder, value.items[0])
        return Value(kind.with_items((inner.type,)), (value.parts[0], *inner.parts))
    if isinstance(kind, Tuple) and kind.record is None:
        return compose(kind, [frozen(builder, each) for each in value.items])
    if homes_in(kind):
        raise RefusalError(f"a function returns {kind}, which no array can hold. Return a tuple of its values")
    return value


@Intrinsic
def _frozen(builder: Builder, value: Value) -> Value:
    return frozen(builder, value)
