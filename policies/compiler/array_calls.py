"""NumPy's functions that make, rearrange and reduce rows and small arrays. Its methods are the same functions."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from . import arrays, library, lists, objects
from .arrays import as_array, elementwise, integers, partial, shape_of
from .builder import Builder, Intrinsic, index, tuple_of, zero_of
from .constants import ABSENT, literal, named_type
from .conversion import as_index, convert, present
from .diagnostics import RefusalError
from .geometry import constants, dense, geometry_of, view
from .heap import MOST_UNROLLED, require_small, static
from .ir import Operand, Value
from .promotion import HALVES
from .types import BOOL, FLOAT32, FLOAT64, INT64, NONE, PY_INT, UINT64, Builtin, Local, Scalar, Static, Tuple

NO = literal(False)
_LANES = 8


def _numpy(name: str) -> Value:
    return Value(Builtin(f"np.{name}"))


def _type_of(dtype: Value, otherwise: Scalar) -> Scalar:
    return otherwise if dtype.type is NONE else Scalar(named_type(dtype).name)


def _integers_in(builder: Builder, value: Value, role: str) -> list[Operand]:
    is_sequence = isinstance(value.type, Tuple | Local)
    return [as_index(builder, each, role) for each in (objects.all_items(builder, value) if is_sequence else [value])]


def _shape_from(builder: Builder, shape: Value) -> tuple[int, ...]:
    known = static(_integers_in(builder, shape, "a length"))
    if any(extent < 0 for extent in known):
        raise builder.fail("ValueError", ("negative dimensions are not allowed",))
    require_small(known)
    return known


def _flag(value: Value, name: str) -> bool:
    if value.known is None:
        raise RefusalError(f"`{name}` must be written as True or False")
    return bool(value.known)


def astype(builder: Builder, a: Value, dtype: Value) -> Value:
    return elementwise(builder, Value(Static(Scalar(named_type(dtype).name))), as_array(builder, a))


def _full(builder: Builder, shape: Value, fill_value: Value, dtype: Value = ABSENT) -> Value:
    known, filling = _shape_from(builder, shape), as_array(builder, fill_value)
    element = _type_of(dtype, arrays.element_of(filling))
    filling = elementwise(builder, Value(Static(element)), filling)
    if not known or not shape_of(filling):
        return builder.heap.allocate(element, known, [filling] * math.prod(known)) if known else filling
    made = builder.heap.allocate(element, known, [zero_of(element)] * math.prod(known))
    arrays.assign(builder, made, filling)
    return made


def _full_like(builder: Builder, a: Value, fill_value: Value, dtype: Value = ABSENT) -> Value:
    a = as_array(builder, a)
    return _full(
        builder, tuple_of(integers(shape_of(a))), fill_value, Value(Static(_type_of(dtype, arrays.element_of(a))))
    )


def _filled_with(number: int) -> Callable[..., Value]:
    def lower(builder: Builder, shape: Value, dtype: Value = ABSENT) -> Value:
        return _full(builder, shape, literal(number), Value(Static(_type_of(dtype, FLOAT64))))

    return lower


def _filled_like(number: int) -> Callable[..., Value]:
    return lambda builder, a, dtype=ABSENT: _full_like(builder, a, literal(number), dtype)


def _eye(builder: Builder, N: Value, M: Value = ABSENT, k: Value = literal(0), dtype: Value = ABSENT) -> Value:  # noqa: B008, N803
    shape, element = _shape_from(builder, tuple_of([N, N if M.type is NONE else M])), _type_of(dtype, FLOAT64)
    offset = as_index(builder, k, "`k`")
    places = arrays.positions(shape)
    ones = [Value(BOOL, (builder.compute("eq", builder.compute("sub", j, i), offset),)) for i, j in places]
    return builder.heap.allocate(element, shape, ones)


def _array(builder: Builder, object: Value, dtype: Value = ABSENT) -> Value:
    given = as_array(builder, object)
    if (
        dtype.type is not NONE
        and isinstance(object.type, Tuple | Local)
        and (lists.is_list(object.type) or isinstance(object.type, Tuple))
    ):
        # Each Python number goes straight to the dtype, and raises if it does not fit.
        return (
            arrays.stacked(builder, [_array(builder, each, dtype) for each in objects.all_items(builder, object)])
            if shape_of(given)[0] != index(0)
            else astype(builder, given, dtype)
        )
    given = (
        astype(builder, given, Value(Static(_type_of(dtype, arrays.element_of(given)))))
        if dtype.type is not NONE or not shape_of(given)
        else given
    )
    return arrays.copied(builder, given) if shape_of(given) else given


def _asarray(builder: Builder, a: Value, dtype: Value = ABSENT) -> Value:
    is_array = arrays.is_view(a) and not lists.is_list(a.type) and not getattr(a.type, "weak", False)
    return (
        a if is_array and _type_of(dtype, arrays.element_of(a)) is arrays.element_of(a) else _array(builder, a, dtype)
    )


def _copy(builder: Builder, a: Value) -> Value:
    return _array(builder, a)


def _arange(builder: Builder, *ends: Value, dtype: Value = ABSENT) -> Value:
    numbers = as_array(builder, objects.make_range(builder, *ends))
    return numbers if dtype.type is NONE else astype(builder, numbers, dtype)


def _axes(builder: Builder, axis: Value, rank: int) -> list[int]:
    if axis.type is NONE:
        return list(range(rank))
    found = static(_integers_in(builder, axis, "`axis`"), "`axis`")
    if any(not -rank <= each < rank for each in found) or len({each % rank for each in found}) < len(found):
        raise RefusalError(f"`axis` is {', '.join(map(str, found))}, which does not suit an array with {rank} axes")
    return [each % rank for each in found]


def _as_view(builder: Builder, a: Value) -> Value:
    """A write to a view of a list would not reach the list."""
    return _array(builder, a) if lists.is_list(a.type) else as_array(builder, a)


def _permuted(array: Value, order: Sequence[int | None]) -> Value:
    """None adds an axis."""
    if not arrays.is_view(array):
        return array
    first, shape, strides = geometry_of(array)
    kept = [(index(1), index(0)) if axis is None else (shape[axis], strides[axis]) for axis in order]
    return view(array, first, [extent for extent, _ in kept], [stride for _, stride in kept])


def _transpose(builder: Builder, a: Value, *axes: Value) -> Value:
    a = _as_view(builder, a)
    rank = len(shape_of(a))
    given = axes[0] if len(axes) == 1 else tuple_of(axes) if axes else ABSENT
    order = _axes(builder, given, rank)[:: -1 if given.type is NONE else 1]
    if len(order) != rank:
        raise RefusalError(f"`transpose` needs each of the {rank} axes once")
    return _permuted(a, order)


def _reshape(builder: Builder, a: Value, *shape: Value) -> Value:
    a = _as_view(builder, a)
    own, wanted = (
        static(shape_of(a)),
        static(_integers_in(builder, shape[0] if len(shape) == 1 else tuple_of(shape), "a length")),
    )
    rest = math.prod(own) // max(1, abs(math.prod(wanted)))
    known = [rest if extent == -1 else extent for extent in wanted]
    if math.prod(known) != math.prod(own) or wanted.count(-1) > 1 or min(known, default=-1) < 0:
        raise arrays.mismatch("`reshape` must keep the number of elements", shape_of(a), list(map(index, wanted)))
    if not arrays.is_view(a):
        return builder.heap.allocate(arrays.element_of(a), known, [a])
    if len(own) > 1 and constants(geometry_of(a).strides) != dense(own):
        # Whether NumPy's result is a view depends on the strides.
        original, a = a, arrays.copied(builder, a)
        builder.heap.note_copied(a.type.home, arrays.sources_of(original.type))
    first, _, strides = geometry_of(a)
    return view(
        a, first, list(map(index, known)), [builder.compute("mul", strides[-1], index(each)) for each in dense(known)]
    )


def _ravel(builder: Builder, a: Value) -> Value:
    return _reshape(builder, a, literal(-1))


def _concatenate(builder: Builder, parts: Value, /, axis: Value = literal(0)) -> Value:  # noqa: B008
    pieces = [as_array(builder, each) for each in objects.all_items(builder, parts)]
    (along,) = _axes(builder, axis, rank := len(shape_of(pieces[0])) if pieces else 0)
    if any(len(shape_of(each)) != rank for each in pieces):
        raise arrays.mismatch("`concatenate` needs arrays with the same number of axes", *map(shape_of, pieces))
    order = [along, *(each for each in range(rank) if each != along)]
    rows = [row for each in pieces for row in arrays.items_of(builder, _permuted(each, order))]
    return _permuted(arrays.stacked(builder, rows), list(map(order.index, range(rank))))


def _diagonal(builder: Builder, a: Value) -> Value:
    first, shape, strides = geometry_of(a := _with_rank(builder, a, 2, "a diagonal"))
    count = builder.select(builder.compute("lt", *shape), *shape)
    return view(a, first, [count], [builder.compute("add", *strides)])


def _diag(builder: Builder, v: Value) -> Value:
    if len(shape := shape_of(v := _as_view(builder, v))) != 1:
        return _diagonal(builder, v)
    made = _full(builder, tuple_of(integers([*shape, *shape])), zero_of(arrays.element_of(v)))
    arrays.assign(builder, _diagonal(builder, made), v)
    return made


def _with_rank(builder: Builder, a: Value, rank: int, what: str) -> Value:
    if len(shape_of(a := _as_view(builder, a))) != rank:
        raise arrays.mismatch(f"{what} needs an array with {rank} {'axis' if rank == 1 else 'axes'}", shape_of(a))
    return a


@Intrinsic
def _total(builder: Builder, prepare: Value, combine: Value, empty: Value, array: Value, *indices: Value) -> Value:
    """Fold the axes that have no index yet. `prepare` is given each element and its position in C order."""
    shape, fixed = shape_of(array), [each.parts[0] for each in indices]
    if len(fixed) == len(shape):
        position = fixed[0] if fixed else index(0)
        for extent, step in zip(shape[1:], fixed[1:], strict=True):
            position = builder.compute("add", builder.compute("mul", position, extent), step)
        return builder.call(prepare, arrays.item(builder, array, fixed), Value(PY_INT, (position,)))
    count, term = shape[len(fixed)], partial(_total, prepare, combine, empty, array, *indices)
    adds_floats = combine == _numpy("add") and empty.type.kind in "fc" and len(fixed) == len(shape) - 1
    if 0 < math.prod(constants(shape[len(fixed) :]) or [0]) <= MOST_UNROLLED:
        terms = [builder.call(term, literal(k)) for k in range(*static([count]))]
        add = functools.partial(functools.reduce, functools.partial(builder.call, combine))
        if adds_floats and (whole := len(terms) & -_LANES):
            lanes = [add(terms[lane:whole:_LANES]) for lane in range(_LANES)]
            terms = [builder.call(library.arrays.total_of_lanes, *lanes), *terms[whole:]]
        return add(terms)
    loop = library.arrays.add_up if adds_floats else library.arrays.fold
    return builder.call(loop, combine, term, Value(PY_INT, (count,)), empty)


def _reduced(builder: Builder, a: Value, axis: Value, keepdims: Value, total: Callable[[Value], Value]) -> Value:
    """`total` is given the array with the axes to fold put last, and returns a function of the others' indices."""
    shape = shape_of(a)
    folded = _axes(builder, axis, len(shape))
    kept = [each for each in range(len(shape)) if each not in folded]
    result = arrays.tabulate(builder, [shape[each] for each in kept], total(_permuted(a, [*kept, *sorted(folded)])))
    if not _flag(keepdims, "keepdims") or not shape:
        return result
    if not kept:
        return builder.heap.allocate(result.type, [1] * len(shape), [result])
    return _permuted(result, [kept.index(each) if each in kept else None for each in range(len(shape))])


def _fold(builder: Builder, name: str, a: Value, axis: Value, keepdims: Value, kind: Scalar, empty: Any) -> Value:
    working = FLOAT32 if kind in HALVES and empty is not None else kind
    start = ABSENT if empty is None else convert(builder, literal(empty), working)
    prepare = partial(library.arrays.converted, Value(Static(working)))
    result = _reduced(builder, a, axis, keepdims, functools.partial(partial, _total, prepare, _numpy(name), start))
    return result if working is kind else astype(builder, result, Value(Static(kind)))


def _arithmetic(name: str, empty: int) -> Callable[..., Value]:
    def lower(
        builder: Builder, a: Value, axis: Value = ABSENT, dtype: Value = ABSENT, *, keepdims: Value = NO
    ) -> Value:
        element = arrays.element_of(a := as_array(builder, a))
        widened = {"b": INT64, "i": INT64, "u": UINT64}.get(element.kind, element)
        return _fold(builder, name, a, axis, keepdims, _type_of(dtype, widened), empty)

    return lower


def _selective(name: str, empty: bool | None = None) -> Callable[..., Value]:
    def lower(builder: Builder, a: Value, axis: Value = ABSENT, *, keepdims: Value = NO) -> Value:
        a = as_array(builder, a)
        return _fold(builder, name, a, axis, keepdims, arrays.element_of(a) if empty is None else BOOL, empty)

    return lower


_sum = _arithmetic("add", 0)


def _count_of(builder: Builder, a: Value, axis: Value) -> Value:
    shape = shape_of(a)
    return Value(PY_INT, (arrays.size_of(builder, [shape[each] for each in _axes(builder, axis, len(shape))]),))


def _mean(builder: Builder, a: Value, axis: Value = ABSENT, dtype: Value = ABSENT, *, keepdims: Value = NO) -> Value:
    element = arrays.element_of(a := as_array(builder, a))
    kind = _type_of(dtype, FLOAT64 if element.kind in "biu" else element)
    total = _sum(builder, a, axis, Value(Static(FLOAT32 if kind in HALVES else kind)), keepdims=keepdims)
    return astype(
        builder, elementwise(builder, _numpy("divide"), total, _count_of(builder, a, axis)), Value(Static(kind))
    )


def _var(builder: Builder, a: Value, axis: Value = ABSENT, *, ddof: Value = literal(0), keepdims: Value = NO) -> Value:  # noqa: B008
    a = as_array(builder, a)
    centre = _mean(builder, a, axis, keepdims=literal(axis.type is not NONE))
    squares = elementwise(
        builder, literal(library.linear.squared_size), elementwise(builder, _numpy("subtract"), a, centre)
    )
    count = objects.operate(builder, "sub", _count_of(builder, a, axis), ddof)
    return elementwise(builder, _numpy("divide"), _sum(builder, squares, axis, keepdims=keepdims), count)


def _std(builder: Builder, a: Value, axis: Value = ABSENT, **options: Value) -> Value:
    return elementwise(builder, _numpy("sqrt"), builder.call(_numpy("var"), a, axis, keywords=options))


@Intrinsic
def _best_position(builder: Builder, beats: Value, array: Value, *indices: Value) -> Value:
    combine = partial(library.arrays.first_best, beats)
    found = builder.call(_total, literal(library.arrays.numbered), combine, ABSENT, array, *indices).items[1]
    start = indices[0].parts[0] if indices else index(0)
    for extent, step in itertools.zip_longest(shape_of(array)[1:], indices[1:], fillvalue=literal(0)):
        start = builder.compute("add", builder.compute("mul", start, extent), step.parts[0])  # type: ignore[arg-type]
    return Value(INT64, (builder.compute("sub", found.parts[0], start),))


def _position_of(beats: str) -> Callable[..., Value]:
    def lower(builder: Builder, a: Value, axis: Value = ABSENT, *, keepdims: Value = NO) -> Value:
        total = functools.partial(partial, _best_position, _numpy(beats))
        return _reduced(builder, as_array(builder, a), axis, keepdims, total)

    return lower


def matmul(builder: Builder, a: Value, b: Value, /) -> Value:
    a, b = (arrays.settled(builder, as_array(builder, each)) for each in (a, b))
    left, right = shape_of(a), shape_of(b)
    if not left or not right:
        raise RefusalError("`@` needs two arrays. For a number, use `*`")
    fits = arrays.same_extent(builder, left[-1], right[-min(2, len(right))])
    arrays.require_fit(
        builder, fits, "in a product, a row of the left must be as long as a column of the right", left, right
    )
    if len(right) > 1:  # The axis that is summed comes last, after the left's rows and the right's columns.
        *batch, inner, columns = range(len(right))
        b = _permuted(b, [*batch, *[None] * (len(left) > 1), columns, inner])
        a = _permuted(a, [*range(len(left) - 1), None, len(left) - 1])
    terms = elementwise(builder, _numpy("multiply"), a, b)
    return _fold(builder, "add", terms, literal(-1), NO, arrays.element_of(terms), 0)


def _dot(builder: Builder, a: Value, b: Value, /) -> Value:
    a, b = as_array(builder, a), as_array(builder, b)
    if not shape_of(a) or not shape_of(b):
        return elementwise(builder, _numpy("multiply"), a, b)
    if len(shape_of(b)) > 2 and len(shape_of(a)) > 1:
        raise RefusalError("`np.dot` takes a vector or a matrix on the right. For a stack of matrices, use `@`")
    return matmul(builder, a, b)


def _outer(builder: Builder, a: Value, b: Value, /) -> Value:
    left, right = (
        x if len(shape_of(x)) == 1 else _ravel(builder, x) for x in (as_array(builder, a), as_array(builder, b))
    )
    return elementwise(builder, _numpy("multiply"), _permuted(left, [0, None]), right)


def _cross(builder: Builder, a: Value, b: Value, /) -> Value:
    vectors = [_with_rank(builder, each, 1, "`np.cross`") for each in (a, b)]
    is_flat = [constants(shape_of(each)) for each in vectors] == [(2,), (2,)]
    for (extent,) in map(shape_of, vectors) if not is_flat else ():
        fits = builder.compute("eq", extent, index(3))
        arrays.require_fit(builder, fits, "`np.cross` needs two vectors of length 3", *map(shape_of, vectors))
    return builder.call(library.linear.flat_cross if is_flat else library.linear.cross, *vectors)


def _inexact(builder: Builder, a: Value) -> Value:
    a = as_array(builder, a)
    return astype(builder, a, Value(Static(FLOAT64))) if arrays.element_of(a).kind in "biu" else a


def _norm(builder: Builder, x: Value, ord: Value = ABSENT, axis: Value = ABSENT, keepdims: Value = NO) -> Value:
    x = _inexact(builder, x)
    is_vector = len(_axes(builder, axis, len(shape_of(x)))) == 1
    order = "fro" if ord.type is NONE or (is_vector and ord.known == 2) else getattr(ord.type, "value", ord.known)
    if order != "fro" and not is_vector and (axis.type is not NONE or order not in (1, -1, math.inf, -math.inf)):
        raise RefusalError("the `ord` of a matrix's norm must be None, 'fro', 1 or np.inf, or minus one of those")
    if order == "fro":
        squares = elementwise(builder, literal(library.linear.squared_size), x)
        return elementwise(
            builder, literal(library.linear.length_from), _sum(builder, squares, axis, keepdims=keepdims)
        )
    return builder.call(library.linear.vector_norm if is_vector else library.linear.matrix_norm, x, ord, axis, keepdims)


def _square_matrix(builder: Builder, a: Value, name: str) -> Value:
    a = _with_rank(builder, _inexact(builder, a), 2, f"`np.linalg.{name}`")
    if len(set(static(shape_of(a)))) > 1:
        raise arrays.mismatch(f"`np.linalg.{name}` needs a square matrix", shape_of(a))
    if arrays.element_of(a) in HALVES:
        raise RefusalError(f"`np.linalg.{name}` is not defined for {arrays.element_of(a)}. Use `.astype(np.float32)`")
    return a


def _of_square(name: str) -> Callable[..., Value]:
    return lambda builder, a, /: builder.call(getattr(library.linear, name), _square_matrix(builder, a, name))


def _solve(builder: Builder, a: Value, b: Value, /) -> Value:
    a, b = _square_matrix(builder, a, "solve"), _inexact(builder, b)
    if not 1 <= len(shape := static(shape_of(b))) <= 2 or index(shape[0]) != shape_of(a)[0]:
        raise arrays.mismatch("`np.linalg.solve` needs a row of `b` for each of `a`", shape_of(a), shape_of(b))
    return builder.call(library.linear.solve, a, b, Value(Static(arrays.common_element([a, b]))))


def _fill(builder: Builder, a: Value, value: Value, /) -> Value:
    objects.assign_item(builder, a, literal(Ellipsis), value)
    return ABSENT


def _in_library(function: Callable[..., Any]) -> Callable[..., Value]:
    return lambda builder, a, /, **keywords: builder.call(function, present(builder, a), keywords=keywords)


def _of_vector(function: Callable[..., Any]) -> Callable[..., Value]:
    return lambda builder, a, /: builder.call(function, _with_rank(builder, a, 1, f"`np.{function.__name__}`"))


def _tolist(builder: Builder, a: Value, /) -> Value:
    if not arrays.is_view(a := as_array(builder, a)):
        return builder.call(Value(Builtin("scalar.item")), a)
    return lists.make(builder, [_tolist(builder, each) for each in arrays.items_of(builder, a)])


CALLS: dict[str, Callable[..., Value]] = {
    **{f"np.{name}": _filled_with(number) for name, number in (("zeros", 0), ("empty", 0), ("ones", 1))},
    **{f"np.{name}_like": _filled_like(number) for name, number in (("zeros", 0), ("empty", 0), ("ones", 1))},
    **dict.fromkeys(("np.min", "np.amin"), _selective("minimum")),
    **dict.fromkeys(("np.max", "np.amax"), _selective("maximum")),
    **{f"np.linalg.{name}": _of_square(name) for name in ("det", "inv", "cholesky")},
    **{f"np.{name}": _of_vector(getattr(library.arrays, name)) for name in ("cumsum", "argsort", "sort", "median")},
    "np.all": _selective("logical_and", True),
    "np.allclose": lambda builder, a, b, **options: builder.call(
        _numpy("all"), builder.call(_numpy("isclose"), a, b, keywords=options)
    ),
    "np.any": _selective("logical_or", False),
    "np.arange": _arange,
    "np.argmax": _position_of("greater"),
    "np.argmin": _position_of("less"),
    "np.array": _array,
    "np.asarray": _asarray,
    "np.astype": astype,
    "np.concatenate": _concatenate,
    "np.copy": _copy,
    "np.count_nonzero": lambda builder, a, axis=ABSENT: _sum(builder, astype(builder, a, Value(Static(BOOL))), axis),
    "np.cross": _cross,
    "np.diag": _diag,
    "np.diagonal": _diagonal,
    "np.dot": _dot,
    "np.eye": _eye,
    "np.full": _full,
    "np.full_like": _full_like,
    "np.identity": lambda builder, n, dtype=ABSENT: _eye(builder, n, dtype=dtype),
    "np.linalg.norm": _norm,
    "np.linalg.solve": _solve,
    "np.matmul": matmul,
    "np.mean": _mean,
    "np.outer": _outer,
    "np.prod": _arithmetic("multiply", 1),
    "np.ravel": _ravel,
    "np.reshape": _reshape,
    "np.stack": lambda builder, arrays, /: _array(builder, tuple_of(objects.all_items(builder, arrays))),
    "np.std": _std,
    "np.sum": _sum,
    "np.trace": lambda builder, a, /: _sum(builder, _diagonal(builder, a)),
    "np.transpose": _transpose,
    "np.var": _var,
    "array.astype": lambda builder, a, dtype: astype(builder, a, dtype),
    "array.fill": _fill,
    "array.flatten": lambda builder, a, /: _ravel(builder, _copy(builder, a)),
    "array.sort": _in_library(library.arrays.sort_in_place),
    "array.tolist": _tolist,
}
