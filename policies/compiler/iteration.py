"""Python's functions of sequences and generators: `sum`, `min`, `zip`, `list` and their kin."""

import functools
import itertools
from collections.abc import Callable

from . import arrays, library, lists, objects
from .arrays import partial
from .builder import Builder, compose, index, tuple_of
from .bytecode import STATE, STEP
from .constants import ABSENT, literal
from .conversion import present, truth
from .diagnostics import RefusalError
from .geometry import constants
from .heap import MOST_UNROLLED, static
from .ir import Value
from .types import NONE, PROGRESSION, Builtin, Generator, Mapping, Static, Tuple

Lowering = Callable[..., Value]


def _run(builder: Builder, generator: Value, step: Value, state: Value) -> Value:
    """`step(state, item)` returns the next state, and whether to stop. With no step, `state` is a list to fill."""
    function, cursor = generator.items
    return builder.call(function, cursor, keywords={STEP: step, STATE: state})


def _spelt_out(builder: Builder, items: Value) -> list[Value] | None:
    """Return the items of a tuple, or of an array that is short."""
    if isinstance(items.type, Generator):
        return None
    items = objects.items_of(builder, present(builder, items))
    is_short = arrays.is_view(items) and (constants(arrays.shape_of(items)[:1]) or [1000])[0] <= MOST_UNROLLED
    return objects.all_items(builder, items) if is_short or isinstance(items.type, Tuple) else None


def _folded(builder: Builder, step: Value, items: Value, state: Value) -> Value:
    if isinstance(items.type, Generator):
        return _run(builder, items, step, state)
    return builder.call(library.sequences.fold, step, objects.items_of(builder, present(builder, items)), state)


def _extreme(comparison: str) -> Lowering:
    def lower(
        builder: Builder, first: Value, /, *others: Value, key: Value = ABSENT, default: Value | None = None
    ) -> Value:
        def rank(item: Value) -> Value:
            return item if key.type is NONE else builder.call(key, item)

        items = [first, *others] if others else _spelt_out(builder, first)
        if items is None:
            step = partial(library.sequences.keep_better, Value(Builtin(f"operator.{comparison}")), key)
            found = _folded(builder, step, first, ABSENT)
            return builder.call(library.sequences.extreme, found, literal(default is None), default or ABSENT)
        if not items:
            return default or builder.call(library.sequences.extreme, ABSENT, literal(True), ABSENT)
        best, *rest = items
        for item in rest:
            wins = objects.operate(builder, comparison, rank(item), rank(best))
            best = builder.call(library.sequences.choose, wins, item, best)
        return best

    return lower


def _total(operator_name: str, first: int) -> Lowering:
    def lower(builder: Builder, items: Value, /, start: Value = literal(first)) -> Value:  # noqa: B008
        if (spelt := _spelt_out(builder, items)) is not None:
            return functools.reduce(functools.partial(objects.operate, builder, operator_name), spelt, start)
        step = partial(library.sequences.accumulate, Value(Builtin(f"operator.{operator_name}")))
        return _folded(builder, step, items, start)

    return lower


def _quantifier(name: str) -> Lowering:
    def lower(builder: Builder, items: Value, /) -> Value:
        if (spelt := _spelt_out(builder, items)) is None:
            return _folded(
                builder, partial(library.sequences.seek_truth, literal(name == "any")), items, literal(name == "all")
            )
        combine = functools.partial(builder.compute, "and" if name == "all" else "or")
        truths = [truth(builder, item) for item in spelt]
        return objects.python_bool(functools.reduce(combine, truths, literal(name == "all").parts[0]))

    return lower


def as_list(builder: Builder, items: Value = tuple_of([]), /) -> Value:  # noqa: B008
    if isinstance(items.type, Generator):
        return _run(builder, items, ABSENT, lists.make(builder, []))
    return lists.make(builder, objects.all_items(builder, items))


def _tuple(builder: Builder, items: Value = tuple_of([]), /) -> Value:  # noqa: B008
    return tuple_of(objects.all_items(builder, items))


def _reversed(builder: Builder, sequence: Value, /) -> Value:
    sequence = present(builder, sequence)
    if isinstance(sequence.type, Tuple | Mapping | Static):
        return tuple_of(objects.all_items(builder, sequence)[::-1])
    if arrays.is_view(sequence):
        return objects.locate(builder, sequence, literal(slice(None, None, -1)))
    if sequence.type is not PROGRESSION:
        raise RefusalError(f"`reversed` takes an array, a list, a range or a tuple, not {sequence.type}")
    start, step, count = sequence.parts
    last = builder.compute("add", start, builder.compute("mul", step, builder.compute("sub", count, index(1))))
    return Value(sequence.type, (last, builder.compute("neg", step), count))


def _enumerate(builder: Builder, iterable: Value, start: Value = literal(0)) -> Value:  # noqa: B008
    items = objects.items_of(builder, present(builder, iterable))
    if not isinstance(items.type, Tuple):
        return compose(library.sequences.Enumerated.of(), [items, start])
    numbered = enumerate(items.items)
    return tuple_of([tuple_of([objects.operate(builder, "add", start, literal(n)), item]) for n, item in numbered])


def _zip(builder: Builder, *iterables: Value, strict: Value = literal(False)) -> Value:  # noqa: B008
    sequences = [objects.items_of(builder, present(builder, each)) for each in iterables]
    lengths = [objects.length(builder, each).parts[0] for each in sequences]
    for pair in itertools.pairwise(lengths):
        is_fine = builder.compute("or", builder.negate(truth(builder, strict)), builder.compute("eq", *pair))
        builder.require(is_fine, "ValueError", "zip() arguments differ in length")
    if all(isinstance(each.type, Tuple) for each in sequences):
        return tuple_of([tuple_of(row) for row in zip(*(each.items for each in sequences), strict=False)])
    shortest = functools.reduce(lambda a, b: builder.select(builder.compute("lt", a, b), a, b), lengths)
    return compose(library.sequences.Zip.of(), [tuple_of(sequences), objects.python_int(shortest)])


def _product(builder: Builder, *iterables: Value, repeat: Value = literal(1)) -> Value:  # noqa: B008
    sequences = [objects.items_of(builder, present(builder, each)) for each in iterables]
    (times,) = static(repeat.parts, "`repeat`")
    return compose(library.sequences.Product.of(), [tuple_of(sequences * times)])


def _sorted(builder: Builder, items: Value, /) -> Value:
    made = as_list(builder, items)
    builder.call(library.arrays.sort_in_place, made)
    return made


def _of_numbers(function: Callable[..., object]) -> Lowering:
    return lambda builder, items, /: builder.call(function, objects.items_of(builder, items))


CALLS: dict[str, Lowering] = {
    "all": _quantifier("all"),
    "any": _quantifier("any"),
    "enumerate": _enumerate,
    "itertools.product": _product,
    "list": as_list,
    "math.fsum": _of_numbers(library.floats.fsum),
    "math.prod": _total("mul", 1),
    "max": _extreme("gt"),
    "min": _extreme("lt"),
    "reversed": _reversed,
    "sorted": _sorted,
    "sum": _total("add", 0),
    "tuple": _tuple,
    "zip": _zip,
}
