"""Counts in bins, with `np.histogram`'s edges to the last bit."""

import functools
import operator
from typing import Annotated, Any

import numpy as np

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.policy import Policy
from ..policies.compiler import machine, python_times, time_units
from ..policies.compiler.promotion import refuse_mixed_zones
from ..policies.compiler.types import FLOAT64, INT64, NONE, UINT8, UINT64, Scalar, Static, Tuple, Type, scalar_type
from ..policies.execution.executor import Executor
from ..policies.interop.foreign import check_dtype
from ..policies.memory.buffer import NDArray
from ..policies.operands import ranges
from ..policies.operands.arguments import read_count, read_option, read_range
from ..policies.operands.capture import Captured
from ..policies.operands.closures import closure
from ..policies.operands.order import make_order, upper_bound
from ..policies.operands.ranges import Range
from ..policies.operands.reading import Reading
from ..policies.primitives import Folding, workspace
from ..policies.support.sizes import (
    Size,
    as_integer,
    computed,
    is_symbolic,
)
from .operands import Operand, neighbours, new_like, pairwise, same_length, twice, with_home
from .signatures import Numbers, Out, algorithm

_MOST_REMEMBERED = 1 << 16


def _is_outside(edges: Any, bins: int, closed: bool, value: Any) -> Any:
    last = edges.load(bins)
    return ~((value >= edges.load(0)) & (value <= last if closed else value < last))


def _even_bin(edges: Any, bins: int, closed: bool, first: Any, scale: Any, margin: Any, value: Any) -> Any:
    """Arithmetic gives a guess. Within `margin` of an edge rounding may have spoiled it, and the edges decide."""
    estimate = (first.dtype.type(value) - first) * scale
    if margin is not None and margin[0] < estimate < margin[1]:
        whole = machine.cast(estimate, np.int32)
        if abs(estimate - machine.cast(whole, estimate) - 0.5) < 0.5 - margin[0]:
            return np.int64(whole)
    if _is_outside(edges, bins, closed, value):
        return np.int64(-1)
    guess = np.minimum(machine.cast(np.fmin(abs(estimate), bins), np.int64), bins - 1)
    return guess - (value < edges.load(guess)) + ((guess < bins - 1) & (value >= edges.load(guess + 1)))


def _listed_bin(edges: Any, bins: int, closed: bool, ascending: Any, value: Any) -> Any:
    if _is_outside(edges, bins, closed, value):
        return np.int64(-1)
    return np.int64(upper_bound(edges, 1, bins, ascending, value) - 1)


def _wider(left: Any, right: Any) -> Any:
    return np.minimum(left[0], right[0]), np.maximum(left[1], right[1])


def as_reals(source: Range) -> Range:
    value = ranges.stored_type(source.element)
    if not isinstance(value, Scalar) or value.kind not in "biufmM":
        raise TypeError(f"A histogram needs real numbers or times, but `x` has {value}.")
    return primitives.converted(source, UINT8 if value.kind == "b" else value)


def extent(policy: Executor, reals: Range) -> Any:
    """Return the least and the greatest element, in one pass."""
    folding = Folding(policy, Tuple((ranges.stored_type(reals.element),) * 2), closure(_wider)).commuting()
    return primitives.reduce(policy, ranges.mapped(reals, closure(twice)), folding)


def _is_small_integer(number: Any) -> bool:
    """Whether float64 arithmetic on it is exact, as `_even_bin`'s guess needs."""
    return isinstance(number, int | np.integer) and abs(int(number)) < 2**52


def _whole_edges(bins: int, low: int, high: int) -> NDArray:
    """Return the least integer of each bin. oneDPL bins integers exactly, whereas NumPy's edges are rounded."""
    steps, (width, remainder) = np.arange(bins + 1), divmod(high - low, bins)
    return low + steps * width + (steps * remainder + bins - 1) // bins


def _even_edges(dtype: np.dtype[Any], sample: Any, bins: int, limits: Any, closed: bool) -> NDArray:
    if dtype.kind in "mM":
        return time_units.even_edges(dtype, bins, *map(python_times.as_numpy, limits or sample or np.zeros(2, dtype)))
    if not closed and dtype.kind in "iu" and all(map(_is_small_integer, limits)):
        return _whole_edges(bins, *map(int, limits))
    return np.histogram_bin_edges(np.array(sample, dtype), bins, limits)


def _guessing(edges: NDArray) -> tuple[float, ...]:
    """Return the first edge, the bins to a unit, how many bins a guess may be off by, and the bins less that."""
    working, bins = _working_type(edges.dtype), len(edges) - 1
    with np.errstate(all="ignore"):
        first, last = np.float64(edges[0]), np.float64(edges[-1])
        scale = working.type(bins / (last - first))
        rounding = np.finfo(edges.dtype if edges.dtype.kind == "f" else working)
        margin = 8 * (rounding.eps * (max(abs(first), abs(last)) * scale + bins) + rounding.tiny * np.float64(scale))
        margin = margin if edges.dtype.kind == "f" and bins < 2**30 else np.inf
        return tuple(float(working.type(each)) for each in (edges[0], scale, margin, bins - margin))


def _working_type(edges: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(edges, np.float32)


@functools.lru_cache(maxsize=16, typed=True)
def _remembered_edges(dtype: np.dtype[Any], bins: int, closed: bool, *limits: Any) -> tuple[NDArray, tuple[float, ...]]:
    edges = _even_edges(dtype, (), bins, limits, closed)
    return edges, _guessing(edges)


def _edges_and_guessing(dtype: np.dtype[Any], sample: Any, bins: int, limits: Any, closed: bool) -> tuple[NDArray, Any]:
    """Working them out takes as long as a GPU takes to count ten million elements."""
    if (
        limits
        and bins <= _MOST_REMEMBERED
        and dtype.kind not in "mM"
        and all(type(each) in (int, float) for each in limits)
    ):
        return _remembered_edges(dtype, bins, closed, *limits)
    edges = _even_edges(dtype, sample, bins, limits, closed)
    return edges, None if edges.dtype.kind in "mM" else _guessing(edges)


def _has_dtype(edges: NDArray, dtype: np.dtype[Any]) -> bool:
    return edges.dtype == dtype


def _even_bins(policy: Executor, source: Range, bins: int, limits: Any, closed: bool) -> Captured:
    element, sample = ranges.stored_type(source.element), ()
    assert isinstance(element, Scalar)
    if bins < 1:
        raise ValueError(f"`bins` must be at least 1, but it is {bins}.")
    if limits is None:
        policy._refuse_planning()
        sample = extent(policy, source) if source.size else ()
    elif not is_symbolic(limits):
        limits = [ranges.as_number(limit, "range") for limit in limits]
    found = computed(_edges_and_guessing, element.dtype, sample, bins, limits, closed)
    edges, guessing = (computed(operator.getitem, found, part) for part in range(2))
    example = getattr(edges, "example", edges)
    bool(computed(_has_dtype, edges, example.dtype))  # In a plan, this is a guard.
    check_dtype(example.dtype, "`range`")
    table = workspace.uploaded(policy, edges, bins + 1, example.dtype)
    if example.dtype.kind in "mM":
        return closure(_listed_bin, table, bins, Static(closed), make_order())
    working = scalar_type(_working_type(example.dtype))
    first, scale, *margin = (Captured(working, [computed(operator.getitem, guessing, part)]) for part in range(4))
    # Integers often lie on edges, and a CPU would then mispredict which way they go.
    has_shortcut = element.kind == "f" or primitives.is_fine_grained(policy)
    return closure(_even_bin, table, bins, Static(closed), first, scale, tuple(margin) if has_shortcut else NONE)


def _descends(previous: Any, current: Any) -> bool:
    return not previous <= current


def _not_ascending() -> ValueError:
    return ValueError("`bins` must ascend, with no NaN.")


def _listed_bins(policy: Executor, edges: Range, closed: bool) -> Captured:
    if len(edges.shape) != 1 or edges.size < 2 or getattr(edges.element, "kind", "?") not in "iufmM":
        raise ValueError("`bins` must be a number of bins, or a 1-d array of at least two real edges.")
    if workspace.is_plain(edges.type) and not policy._queue.place.reaches(edges.leaves[0]):
        table = workspace.downloaded(edges)
        edges = workspace.uploaded(policy, table, len(table), table.dtype)
    else:
        edges = workspace.scratch_copy(policy, edges)
    descents = pairwise(*neighbours(edges), closure(_descends))
    primitives.require(policy, primitives.first_true(policy, descents) == descents.size, _not_ascending)
    return closure(_listed_bin, edges, descents.size, Static(closed), make_order())


def _read_bins(reading: Reading, at: str, value: Any, name: str) -> Any:
    is_number = isinstance(value, int | np.integer | str | float)
    return (read_count if is_number else read_range)(reading, at, value, name)


def _read_limits(reading: Reading, at: str, value: Any, name: str) -> Any:
    """One plan serves any two numbers."""
    if type(value) is list:
        reading.unusual()
    elif not (type(value) is tuple and ranges.is_numbers(value)):
        return read_option(reading, at, value, name)
    reading.require(at, "type({0}) is tuple and {1}({0})", ranges.is_numbers)
    return reading.value(at, tuple(value))


_Bins = Annotated[Any, _read_bins]
_Limits = Annotated[Any, _read_limits]


def _total_type(weight: Type) -> tuple[Type, Type]:
    """Return the type of the result, and the one that sums are carried in."""
    if not isinstance(weight, Scalar) or weight.kind not in "biufc":
        raise TypeError(f"`weights` must be numbers, not {weight}.")
    wide = {"f": FLOAT64, "c": Scalar("complex128"), "u": UINT64}.get(weight.kind, INT64)
    return Scalar(weight.name) if weight.kind in "fc" else wide, wide


@algorithm()
def count_in_bins(
    policy: Policy, x: Operand, bins: _Bins, limits: _Limits, weights: Operand | None, out: Operand | None, closed: bool
) -> Any:
    """`histogram`, where `closed` says whether the last bin includes its upper edge."""
    given = ranges.as_input(x)
    source = as_reals(given)
    if isinstance(bins, str | float):
        raise TypeError(f"`bins` must be a whole number or an array of edges, not {bins!r}.")
    is_even = isinstance(bins, int | np.integer | Size)
    if getattr(given.element, "zone", "") and (limits is not None or not is_even):
        policy._refuse_planning()
        ends = ranges.as_input(list(limits) if is_even else bins, "bins")
        refuse_mixed_zones(given.element, ends.element, "range" if is_even else "bins")
    if is_even:
        bin_of = _even_bins(policy, source, count := as_integer(bins), limits, closed)
    else:
        edges = ranges.as_input(bins, "bins")
        bin_of, count = _listed_bins(policy, edges, closed), edges.size - 1
    amounts = None if weights is None else ranges.as_input(weights, "weights")
    element, total = _total_type(INT64 if amounts is None else amounts.element)
    if amounts is not None:
        same_length(x=source, weights=amounts)
        amounts = primitives.converted(amounts, total)
    like = source if amounts is None else with_home(source, amounts)
    output = new_like(policy, like, element, (count,)) if out is None else results.given_output(policy, out, count)
    if amounts is None and getattr(primitives.declared_type(output.range.type), "kind", "?") == "u":
        element = UINT64  # Counts have no sign of their own.
    workspace.check_output(policy, element, output.range)
    sums = workspace.scratch(policy, total, count)
    primitives.histogram(policy, ranges.mapped(source, bin_of), amounts, sums)
    primitives.copy(policy, primitives.converted(sums, element), output.range)
    return output.result()


@algorithm()
def histogram(
    policy: Policy,
    x: Operand,
    bins: _Bins = 10,
    range: _Limits = None,
    *,
    weights: Operand | None = None,
    out: Out | None = None,
) -> Numbers:
    """Return `np.histogram`'s counts, or sums of `weights`, with the same bits on every run.

    `bins` is a number of equal bins over `range`, or their edges. The last bin includes its upper edge. One pass,
    and one more to find `range` if it is not given.

    >>> histogram(dpl.par, np.arange(11), 4, (0, 10))
    array([3, 2, 3, 3])
    """
    return count_in_bins(policy, x, bins, range, weights, out, True)
