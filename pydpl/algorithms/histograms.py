"""Counts in bins, with `np.histogram`'s edges to the last bit."""

from typing import Any

import numpy as np

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.policy import Policy
from ..policies.compiler import machine, python_times, time_units
from ..policies.compiler.promotion import refuse_mixed_zones
from ..policies.compiler.types import FLOAT64, INT64, UINT8, UINT64, Scalar, Static, Tuple, Type
from ..policies.interop.foreign import check_dtype
from ..policies.memory.buffer import NDArray
from ..policies.operands import ranges
from ..policies.operands.closures import closure
from ..policies.operands.order import make_order, upper_bound
from ..policies.operands.ranges import Range
from ..policies.primitives import Folding, workspace
from .operands import Operand, new_like, same_length, twice, with_home
from .signatures import Numbers, Out, algorithm


def _is_outside(edges: Any, bins: int, closed: bool, value: Any) -> Any:
    last = edges.load(bins)
    return ~((value >= edges.load(0)) & (value <= last if closed else value < last))


def _even_bin(edges: Any, bins: int, closed: bool, first: Any, scale: Any, value: Any) -> Any:
    """Arithmetic gives a guess, which rounding may have put next door. The edges decide."""
    if _is_outside(edges, bins, closed, value):
        return np.int64(-1)
    estimate = (first.dtype.type(value) - first) * scale
    guess = np.minimum(machine.cast(np.fmin(abs(estimate), bins), np.int64), bins - 1)
    return guess - (value < edges.load(guess)) + ((guess < bins - 1) & (value >= edges.load(guess + 1)))


def _listed_bin(edges: Any, bins: int, closed: bool, ascending: Any, value: Any) -> Any:
    if _is_outside(edges, bins, closed, value):
        return np.int64(-1)
    return np.int64(upper_bound(edges, 1, bins, ascending, value) - 1)


def _wider(left: Any, right: Any) -> Any:
    return np.minimum(left[0], right[0]), np.maximum(left[1], right[1])


def as_reals(source: Range) -> Range:
    value = results.stored_type(source.element)
    if not isinstance(value, Scalar) or value.kind not in "biufmM":
        raise TypeError(f"A histogram needs real numbers or times, but `x` has {value}.")
    return primitives.converted(source, UINT8 if value.kind == "b" else value)


def extent(policy: Policy, reals: Range) -> Any:
    """Return the least and the greatest element, in one pass."""
    folding = Folding(policy, Tuple((results.stored_type(reals.element),) * 2), closure(_wider)).commuting()
    return primitives.reduce(policy, ranges.mapped(reals, closure(twice)), folding)


def _is_small_integer(number: Any) -> bool:
    """Whether float64 arithmetic on it is exact, as `_even_bin`'s guess needs."""
    return isinstance(number, int | np.integer) and abs(int(number)) < 2**52


def _whole_edges(bins: int, low: int, high: int) -> NDArray:
    """Return the least integer of each bin. oneDPL bins integers exactly, whereas NumPy's edges are rounded."""
    steps, (width, remainder) = np.arange(bins + 1), divmod(high - low, bins)
    return low + steps * width + (steps * remainder + bins - 1) // bins


def _even_edges(policy: Policy, source: Range, bins: int, limits: Any, closed: bool) -> NDArray:
    element = results.stored_type(source.element)
    assert isinstance(element, Scalar)
    if bins < 1:
        raise ValueError(f"`bins` must be at least 1, but it is {bins}.")
    if limits is not None:
        limits = [ranges.as_number(limit, "range") for limit in limits]
    if element.kind in "mM":
        ends = limits or (extent(policy, source) if source.size else np.zeros(2, element.dtype))
        return time_units.even_edges(element.dtype, bins, *map(python_times.as_numpy, ends))
    if not closed and element.kind in "iu" and all(map(_is_small_integer, limits)):
        return _whole_edges(bins, *map(int, limits))
    sample = extent(policy, source) if limits is None and source.size else ()
    return np.histogram_bin_edges(np.array(sample, element.dtype), bins, limits)


def _listed_edges(policy: Policy, bins: Operand) -> NDArray:
    given = ranges.as_input(bins, "bins")
    if len(given.shape) != 1 or given.size < 2 or getattr(given.element, "kind", "?") not in "iufmM":
        raise ValueError("`bins` must be a number of bins, or a 1-d array of at least two real edges.")
    edges = workspace.downloaded(given if workspace.is_plain(given.type) else workspace.scratch_copy(policy, given))
    if not np.all(edges[:-1] <= edges[1:]):
        raise ValueError("`bins` must ascend, with no NaN.")
    return edges


def _total_type(weight: Type) -> tuple[Type, Type]:
    """Return the type of the result, and the one that sums are carried in."""
    if not isinstance(weight, Scalar) or weight.kind not in "biufc":
        raise TypeError(f"`weights` must be numbers, not {weight}.")
    wide = {"f": FLOAT64, "c": Scalar("complex128"), "u": UINT64}.get(weight.kind, INT64)
    return Scalar(weight.name) if weight.kind in "fc" else wide, wide


@algorithm()
def count_in_bins(
    policy: Policy, x: Operand, bins: Any, limits: Any, weights: Operand | None, out: Operand | None, closed: bool
) -> Any:
    """`histogram`, where `closed` says whether the last bin includes its upper edge."""
    given = ranges.as_input(x)
    source = as_reals(given)
    if isinstance(bins, str | float):
        raise TypeError(f"`bins` must be a whole number or an array of edges, not {bins!r}.")
    is_even = isinstance(bins, int | np.integer)
    if getattr(given.element, "zone", "") and (limits is not None or not is_even):
        ends = ranges.as_input(list(limits) if is_even else bins, "bins")
        refuse_mixed_zones(given.element, ends.element, "range" if is_even else "bins")
    edges = _even_edges(policy, source, int(bins), limits, closed) if is_even else _listed_edges(policy, bins)
    check_dtype(edges.dtype, "`range`")
    count, table = len(edges) - 1, workspace.uploaded(policy, edges)
    if is_even and edges.dtype.kind not in "mM":
        working = np.promote_types(edges.dtype, np.float32).type
        with np.errstate(all="ignore"):
            scale = working(count / (np.float64(edges[-1]) - np.float64(edges[0])))
        bin_of = closure(_even_bin, table, count, Static(closed), working(edges[0]), scale)
    else:
        bin_of = closure(_listed_bin, table, count, Static(closed), make_order())
    amounts = None if weights is None else ranges.as_input(weights, "weights")
    element, total = _total_type(INT64 if amounts is None else amounts.element)
    if amounts is not None:
        same_length(x=source, weights=amounts)
        amounts = primitives.converted(amounts, total)
    like = source if amounts is None else with_home(source, amounts)
    output = new_like(policy, like, element, (count,)) if out is None else results.given_output(out, count)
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
    bins: Any = 10,
    range: Any = None,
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
