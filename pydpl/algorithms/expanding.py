"""Results that may be longer than their inputs. Each of these waits for its result's length before it makes it."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.policy import Policy
from ..policies.compiler.promotion import NoCommonTypeError, promote, refuse_mixed_zones
from ..policies.compiler.types import INT64, NONE, Maybe, Scalar, Tuple, Type
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.arguments import read_keys
from ..policies.operands.capture import Captured, capture_function
from ..policies.operands.closures import closure
from ..policies.operands.ranges import Range
from ..policies.operands.row_nodes import as_views, has_long_rows
from ..policies.primitives import workspace
from . import slabs
from .grouping import as_integers
from .operands import Operand, new_like, require_memory, same_length, two_inputs, with_home
from .selecting import require_room
from .signatures import ElementsOrComputed, KeysAndValues, Out, algorithm, both

_Counts = Annotated[Any, read_keys]
_MOST_CANDIDATES = 1 << 36
"""With more calls than this of a function that may return None, a new result is taken to be too large."""


def _unchanged(element: Any, j: Any) -> Any:
    return element


def counts_for(source: Range, counts: Any) -> Range:
    if type(counts) is Captured or isinstance(counts, int | float | np.generic):
        return as_integers(ranges.repeated(ranges.as_element(counts, "counts"), source.size), "counts", "biu")
    given = ranges.as_input(counts, "counts")
    if not given.shape:
        given = ranges.permuted(given, ranges.repeated(Captured(INT64, [0]), source.size))
    same_length(x=source, counts=given)
    checked = as_integers(given, "counts", "biu")
    checked.home = given.home
    return checked


def _output(policy: Executor, like: Range, element: Type, size: int, out: Operand | None) -> results.Output:
    if out is None:
        require_memory(policy, element, size, like)
        return new_like(policy, like, element, (size,))
    output = results.given_output(policy, out, None, element)
    require_room(policy, output.range, size)
    return output


def _repeat_long_rows(policy: Executor, rows: Range, counts: Range, out: Operand | None) -> Any:
    """They are too long to be elements, so only a map can move them."""
    owners = primitives.Expansion(policy, ranges.counting(rows.size), counts, closure(_unchanged))
    require_memory(policy, INT64, size := owners.total, rows)
    owners.store(positions := workspace.scratch(policy, INT64, size))
    output = _output(policy, rows, rows.element, size, out)
    slabs.gather(policy, rows, positions, output.range.part(0, size))
    return output.result(None if out is None else size)


@algorithm()
def expand(
    policy: Policy, x: Operand, counts: _Counts, f: Callable[..., Any] | None = None, *, out: Out | None = None
) -> ElementsOrComputed:
    """Return `f(x[i], j)` for each `i` and each `j` below `counts[i]`, in that order, leaving out None.

    With no `f` it is `np.repeat(x, counts)`. `f` runs once for each pair. The work is divided evenly whatever the
    counts are. `out` needs room only for what is kept.

    >>> expand(dpl.par, [10, 20, 30], [2, 0, 3], lambda v, j: v + j)
    array([10, 11, 30, 31, 32])
    """
    policy._refuse_planning()
    source, produce = ranges.as_input(x), closure(_unchanged) if f is None else capture_function(f, "f")
    numbers, outputs = counts_for(source, counts), [] if out is None else [ranges.as_output(out)]
    like = with_home(source, numbers, produce)
    if f is None and has_long_rows(source.type):
        return _repeat_long_rows(policy, like, numbers, out)
    source = source if f is None else Range(as_views(source.type), source.leaves, source.size, source.shape, None)
    source = workspace.within_reach(policy, source.flat(), *outputs)
    produce = workspace.within_reach(policy, produce, *outputs)
    expansion = primitives.Expansion(policy, source, numbers, produce)
    element = ranges.stored_type(source.element if expansion.element is NONE else expansion.element)
    may_drop = expansion.element is NONE or isinstance(expansion.element, Maybe)
    if out is not None:
        workspace.check_output(policy, element, results.given_output(policy, out, None, element).range)
    if expansion.total >= _MOST_CANDIDATES and (out is None or expansion.overflows):
        require_memory(policy, element, expansion.total, like)
    if not may_drop:
        output = _output(policy, like, element, size := expansion.total, out)
        expansion.store(output.range.part(0, size))
        return output.result(None if out is None else size)
    parts, size = list(expansion.kept(element)), 0
    output = _output(policy, like, element, sum(part.size for part in parts), out)
    for part in parts:
        primitives.copy(policy, part, output.range.part(size, part.size))
        size += part.size
    return output.result(None if out is None else size)


def _exact_common(left: Type, right: Type) -> Type | None:
    """Return a type that holds every key of both exactly, or None if there is none but they can be compared."""
    if isinstance(left, Tuple) and isinstance(right, Tuple) and len(left.items) == len(right.items):
        fields: tuple[Any, ...] = tuple(map(_exact_common, left.items, right.items))
        return None if None in fields else Tuple(fields)
    if not (isinstance(left, Scalar) and isinstance(right, Scalar)):
        raise NoCommonTypeError(left, right)
    common, kinds = promote(left, right), {left.kind, right.kind}
    if len(kinds) > 1 and kinds & {"m", "M"}:
        raise NoCommonTypeError(left, right)
    is_rounded = common.kind in "fc" and any(each.kind in "iu" and each.dtype.itemsize == 8 for each in (left, right))
    if is_rounded and common.kind == "c":
        raise NoCommonTypeError(left, right)
    return None if is_rounded or (common.kind in "mM" and left.name != right.name) else Scalar(common.name)


def comparable_keys(left: Range, right: Range) -> tuple[Range, Range]:
    """Return them in one type, if one holds both exactly. Otherwise kernels compare them by value."""
    refuse_mixed_zones(left.element, right.element, "right")
    try:
        common = _exact_common(ranges.stored_type(left.element), ranges.stored_type(right.element))
    except NoCommonTypeError:
        raise TypeError(
            f"Keys of {left.element} cannot be compared exactly with keys of {right.element}. Convert one side."
        ) from None
    if common is None or left.element is right.element:
        return left, right
    return primitives.converted(left, common), primitives.converted(right, common)


def keeps_lone_keys(how: Any) -> bool:
    if not isinstance(how, str) or how not in ("inner", "left"):
        raise ValueError(f'`how` must be "inner" or "left", not {how!r}.')
    return how == "left"


@algorithm()
def join(policy: Policy, left: Operand, right: Operand, *, how: str = "inner") -> KeysAndValues:
    """Return the int64 positions `(i, j)` at which `left[i]` equals `right[j]`, ordered by `i` and then by `j`.

    The keys need not be sorted, and NaNs are one key. `how="left"` adds `(i, -1)` for each `i` with no partner.
    `right` is sorted and `left` is looked up in it, so it is faster with the shorter one on the right.

    >>> join(dpl.par, [7, 2, 5], [5, 7, 7])
    (array([0, 0, 2]), array([1, 2, 0]))
    """
    keeps_lone, sides = keeps_lone_keys(how), two_inputs(left, right, ("left", "right"))
    pairs = primitives.joined(policy, *comparable_keys(*sides), keeps_lone)
    output = _output(policy, with_home(*sides), Tuple((INT64, INT64)), pairs.total, None)
    pairs.store(output.range)
    return both(*output.result())
