"""Maps that change where elements are, or look at a neighbour."""

import operator

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.policy import Policy
from ..policies.compiler.promotion import NoCommonTypeError, join
from ..policies.compiler.types import NEVER
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.ranges import Range
from ..policies.primitives import workspace
from ..policies.support.sizes import between, larger, possibly
from . import slabs
from .maps import materialise
from .operands import (
    Operand,
    Operator,
    binary,
    in_place,
    neighbours,
    new_like,
    not_negative,
    output_for,
    pairwise,
    position_in,
    same_length,
)
from .signatures import Count, Elements, GivenOut, Out, algorithm


@algorithm()
def gather(policy: Policy, x: Operand, indices: Operand, *, out: Out | None = None) -> Elements:
    """Return `x[i]` for each `i` of `indices`, in their order and shape. One read and one write for each.

    A negative index counts from the end, and one out of range raises IndexError. If `x` does not fit on the device,
    each slab of it that does costs a pass over `indices`.

    >>> gather(dpl.par, [10, 20, 30], [2, 0, -1])
    array([30, 10, 30])
    """
    table, positions = ranges.as_input(x), ranges.as_input(indices, "indices")
    output = output_for(policy, ranges.permuted(table, positions), out)
    slabs.gather(policy, table, positions, output.range)
    return output.result()


@algorithm()
def scatter(policy: Policy, x: Operand, indices: Operand, *, out: Out) -> GivenOut:
    """Set `out[indices[i]] = x[i]`, leave the rest of `out` alone, and return it. n reads and n writes.

    Of several elements with one index, `seq` stores the last, and other policies any one. If `out` does not fit on
    the device, each slab of it that does costs a pass over `x`.

    >>> scatter(dpl.par, [7, 8], [2, 0], out=np.zeros(3, int))
    array([8, 0, 7])
    """
    source, positions, target = ranges.as_input(x), ranges.as_input(indices, "indices"), ranges.as_output(out)
    same_length(x=source, indices=positions)
    slabs.scatter(policy, source, positions, target)
    return results.Output(policy, target, out).result()


def _copy_parts(policy: Executor, *moves: tuple[Range, Range]) -> None:
    """Make several copies, as if every source were read first."""
    sinks = [sink for _, sink in moves]
    sources = [workspace.isolated(policy, source, *sinks[:done]) for done, (source, _) in enumerate(moves)]
    for source, sink in moves:
        primitives.for_each(policy, source.part(0, 0), sink)  # Raises now whatever the copy would for types and places.
    for source, sink in zip(sources, sinks, strict=True):
        primitives.copy(policy, source, sink)


@algorithm()
def adjacent_difference(policy: Policy, x: Operand, op: Operator = operator.sub, *, out: Out | None = None) -> Elements:
    """Return the first element, and then `op(x[i], x[i - 1])` for each later one, in order. n reads and n writes.

    >>> adjacent_difference(dpl.par, [1, 4, 9])
    array([1, 3, 5])
    """
    source = ranges.as_input(x)
    steps = pairwise(*neighbours(source)[::-1], binary(op))
    if out is None:
        try:
            element = join(source.element, NEVER if steps.element is NEVER else ranges.stored_type(steps.element))
        except NoCommonTypeError as mismatch:
            raise TypeError(
                f"One array must hold the first element and the differences, but {mismatch}. "
                "For the differences alone, use transform on (x[1:], x[:-1])."
            ) from None
        output = new_like(policy, steps, ranges.stored_type(element), source.shape)
    else:
        output = results.given_output(policy, out, source.size, source)
    _copy_parts(policy, (steps, output.range[1:]), (source[:1], output.range[:1]))
    return output.result()


@algorithm()
def reverse_copy(policy: Policy, x: Operand, *, out: Out | None = None) -> Elements:
    """Return the elements from last to first, in the shape of `x`. n reads and n writes.

    >>> reverse_copy(dpl.par, [1, 2, 3])
    array([3, 2, 1])
    """
    source = ranges.as_input(x)
    backwards = source[::-1]
    backwards.shape = source.shape
    return materialise(policy, backwards, out)


def _rotate(policy: Executor, source: Range, middle: int, sink: Range) -> None:
    rest = source.size - middle
    _copy_parts(policy, (source[middle:], sink[:rest]), (source[:middle], sink[rest:]))


@algorithm()
def rotate_copy(policy: Policy, x: Operand, middle: Count, *, out: Out | None = None) -> Elements:
    """Return the elements from `middle` on, and then those before it. n reads and n writes.

    >>> rotate_copy(dpl.par, [1, 2, 3, 4], 1)
    array([2, 3, 4, 1])
    """
    source = ranges.as_input(x)
    middle, output = position_in(source.size, middle, "middle"), output_for(policy, source, out)
    _rotate(policy, source, middle, output.range)
    return output.result()


def _swap(policy: Executor, one: Range, other: Range) -> None:
    primitives.for_each(policy, ranges.zipped([one, other]), ranges.zipped([other, one]))


@algorithm("x", "y")
def swap_ranges(policy: Policy, x: Operand, y: Operand) -> None:
    """Exchange the elements at each position. 2n reads, 2n writes and no scratch memory.

    >>> x, y = np.array([1, 2]), np.array([8, 9])
    >>> swap_ranges(dpl.par, x, y)
    >>> x, y
    (array([8, 9]), array([1, 2]))
    """
    one, other = in_place(x), in_place(y, "y")
    same_length(x=one, y=other)
    _swap(policy, one, other)


@algorithm("x")
def reverse(policy: Policy, x: Operand) -> None:
    """Reverse the order of the elements in place. n reads, n writes and no scratch memory.

    >>> x = np.array([1, 2, 3])
    >>> reverse(dpl.par, x)
    >>> x
    array([3, 2, 1])
    """
    data = in_place(x)
    half = data.size // 2
    if possibly(half > 0) and data.part(0, half).type is not data.type:
        primitives.for_each(policy, data[::-1], data)  # Its halves are not arrays, so a swap would copy it twice.
    else:
        _swap(policy, data.part(0, half), data[::-1].part(0, half))


@algorithm("x")
def rotate(policy: Policy, x: Operand, middle: Count) -> None:
    """Move the elements from `middle` on to the front, keeping their order, through one scratch copy.

    >>> x = np.array([1, 2, 3, 4])
    >>> rotate(dpl.par, x, 1)
    >>> x
    array([2, 3, 4, 1])
    """
    data = in_place(x)
    _rotate(policy, data, position_in(data.size, middle, "middle"), data)


def _ends(x: Operand, k: Count) -> tuple[Range, Range]:
    """Return all but the last `k` elements, and all but the first `k`."""
    data = in_place(x)
    moved = larger(0, data.size - not_negative(k, "k"))
    return data.part(0, moved), data.part(between(data.size - moved, 0, data.size), moved)


@algorithm("x")
def shift_left(policy: Policy, x: Operand, k: Count) -> None:
    """Move each element `k` places toward the front, through at most one scratch copy. The last `k` keep their values.

    >>> x = np.array([1, 2, 3, 4])
    >>> shift_left(dpl.par, x, 1)
    >>> x
    array([2, 3, 4, 4])
    """
    front, back = _ends(x, k)
    primitives.for_each(policy, back, front)


@algorithm("x")
def shift_right(policy: Policy, x: Operand, k: Count) -> None:
    """Move each element `k` places toward the back, through at most one scratch copy. The first `k` keep their values.

    >>> x = np.array([1, 2, 3, 4])
    >>> shift_right(dpl.par, x, 1)
    >>> x
    array([1, 1, 2, 3])
    """
    primitives.for_each(policy, *_ends(x, k))
