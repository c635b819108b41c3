"""Lists, which are small arrays whose items may be of any one type, and the comprehensions that fill them."""

import math
from collections.abc import Sequence

from . import arrays, library
from .builder import Builder, compose, index, zero_of
from .constants import ABSENT
from .conversion import narrowed
from .diagnostics import RefusalError
from .geometry import constants
from .heap import ALIASES, ReplanError, common_item, require_small, sources_of, static
from .ir import Operand, Value
from .types import (
    NEVER,
    PY_FLOAT,
    Aliases,
    Array,
    Box,
    Builtin,
    Local,
    Member,
    Scalar,
    Static,
    Tuple,
    Type,
    is_element,
    trailing_shape,
)

GROWTH = (
    "a list cannot grow or shrink in a kernel. Make it at its largest, as with `[0] * n`, and count the items in use"
)
_FILTER = (
    "a comprehension with `if` makes a list whose length is not fixed. Use `a if test else b` for the item, "
    "or give a generator to `sum`, `min`, `max`, `any` or `all`"
)


def is_list(kind: Type) -> bool:
    return isinstance(kind, Local) and kind.lists > 0


def _is_nested(item: Value) -> bool:
    """Whether it becomes further axes of a list. A row stays what it is: a pointer."""
    return isinstance(item.type, Local) or bool(trailing_shape(item.type))


def _inner(builder: Builder, item: Value) -> tuple[Type, tuple[int, ...], int, list[Value]]:
    """Return the type, shape, levels of lists and values that an item adds to a list."""
    if not _is_nested(item):
        return (item := narrowed(builder, item)).type, (), 0, [item]
    item = item if isinstance(item.type, Local) else arrays.as_array(builder, item)
    element = item.type.element if item.type.lists else arrays.element_of(item)
    return element, static(arrays.shape_of(item)), item.type.lists, arrays.elements(builder, item)


def make(builder: Builder, items: Sequence[Value]) -> Value:
    heap = builder.heap
    home = heap.new_home()
    if not items:
        element, shape, lists = heap.plan(home).element, heap.plan(home).shape or (0,), heap.plan(home).lists
        element = PY_FLOAT if element is NEVER else element
        require_small(shape)
        return heap.allocate(element, shape, [zero_of(element)] * math.prod(shape), lists, home)
    given = items
    if any(map(_is_nested, items)):
        items = [
            arrays.copied(builder, arrays.as_array(builder, each)) if isinstance(each.type, Array) else each
            for each in items
        ]
    elements, shapes, levels, values = zip(*(_inner(builder, each) for each in items), strict=True)
    if len(set(shapes)) > 1:
        raise RefusalError(
            f"the items of a list must have one shape, and these have {sorted(set(shapes))}. Use a tuple"
        )
    flat = [value for each in values for value in each]
    made = heap.allocate(common_item(*elements), (len(items), *shapes[0]), flat, 1 + min(levels), home)
    if shapes[0]:
        sources = [source for each in given for source in sources_of(each.type)]
        is_repeated = len(set(given)) < len(given)
        heap.note_copied(home, [*sources, *[home] * is_repeated])
    return made


def append(builder: Builder, target: Value, item: Value, cursors: Sequence[Value], is_filtered: bool) -> None:
    """Store an item of a comprehension. The first attempt only learns the list's shape, from its loops' lengths."""
    if is_filtered:
        raise RefusalError(_FILTER)
    position: Operand = index(0)
    counts = static([cursor.items[1].parts[0] for cursor in cursors], "the length of a list")
    for cursor, count in zip(cursors, counts, strict=True):
        earlier = builder.compute("sub", cursor.items[2].parts[0], index(1))
        position = builder.compute("add", builder.compute("mul", position, index(count)), earlier)
    element, inner, levels, values = _inner(builder, item)
    heap, kind, shape = builder.heap, target.type, (math.prod(counts), *inner)
    require_small(shape)
    if heap.plan(kind.home).shape is None and kind.shape == (0,):
        raise ReplanError(kind.home, shape=shape, element=common_item(element), lists=1 + levels)
    if kind.shape != shape:
        raise RefusalError("the inner loops and the items of a comprehension must have the same length each time")
    known = heap.variables.pop(ALIASES, Value(Aliases()))  # These stores change no item that is there already.
    for place, value in zip(arrays.positions(inner), values, strict=True):
        arrays.store(builder, target, [position, *place], value)
    heap.variables[ALIASES] = known
    if inner:
        heap.note_copied(kind.home, sources_of(item.type))


def sliced(builder: Builder, part: Value) -> Value:
    """A slice of a list is a copy."""
    return make(builder, arrays.items_of(builder, part))


def operate(builder: Builder, name: str, left: Value, right: Value = ABSENT) -> Value:
    """`+` and `*`, where neither operand is an array."""
    if name == "add" and arrays.is_view(left) and arrays.is_view(right):
        return make(builder, arrays.items_of(builder, left) + arrays.items_of(builder, right))
    items, count = (left, right) if arrays.is_view(left) else (right, left)
    if name == "mul" and isinstance(count.type, Scalar) and count.type.kind in "biu":
        (times,) = static(narrowed(builder, count).parts, "the length of a list")
        require_small([times, *static(arrays.shape_of(items))])
        return make(builder, arrays.items_of(builder, items) * times)
    raise RefusalError(f"`operator.{name}` is not defined for {left.type} and {right.type}. Use `np.array` of the list")


def assign(builder: Builder, part: Value, value: Value, is_slice: bool) -> None:
    """Assign to a slice of a list, or to an item that is itself a list or an array."""
    if (part.type.lists and (not is_slice or part.type.rank > 1)) or (not part.type.lists and not is_slice):
        raise RefusalError(
            "an item of a list cannot be replaced if it is a list or an array. Assign to `m[i][:]` instead"
        )
    items = (
        value.items
        if isinstance(value.type, Tuple)
        else arrays.items_of(builder, value if arrays.is_view(value) else arrays.as_array(builder, value))
    )
    fits = builder.compute("eq", arrays.shape_of(part)[0], index(len(items)))
    if constants([fits]) == (False,):
        raise RefusalError(GROWTH)
    builder.require(fits, "ValueError", GROWTH)
    for position, item in enumerate(items):
        arrays.store(builder, part, [index(position)], item)


def attribute(items: Value, name: str) -> Value | None:
    if name in ("append", "extend", "insert", "pop", "remove", "clear"):
        raise RefusalError(GROWTH)
    functions = {"copy": Builtin("list"), "sort": Builtin("array.sort"), "index": Static(library.sequences.position_of)}
    return arrays.partial(Value(functions[name]), items) if name in functions else None


def boxed(builder: Builder, value: Value) -> Value:
    """An array needs no box to be changed, and cannot be replaced."""
    is_plain = is_element(value.type) or isinstance(value.type, Member)
    return compose(Box(()), [make(builder, [value])]) if is_plain and not trailing_shape(value.type) else value


def unboxed(builder: Builder, held: Value) -> Value:
    return arrays.item(builder, held.items[0], [index(0)]) if isinstance(held.type, Box) else held


def replace_in_box(builder: Builder, held: Value, value: Value, what: str) -> None:
    if isinstance(held.type, Box):
        arrays.store(builder, held.items[0], [index(0)], value)
    elif held != value:  # `d["a"] += 1` has already changed an array.
        raise RefusalError(
            f"{what} can be replaced only if it is a number or a tuple, in an object that this function has made. "
            "An array there can be assigned to with `[:]`"
        )
