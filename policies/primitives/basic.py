"""The three primitives that every back end supplies, as algorithms call them."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.types import (
    FLOAT32,
    FLOAT64,
    INT64,
    PY_BOOL,
    PY_INT,
    Instance,
    Node,
    Scalar,
    Static,
    Stream,
    Tuple,
    Type,
    is_element,
    is_storable,
    scalar_type,
    strong,
)
from ..execution import binding
from ..execution.executor import Executor
from ..execution.jobs import Copy, CopyLongRows, Job, JobInfo, Reduce, Scan, Update, UpdateLongRows, job_info
from ..interop.foreign import check_dtype
from ..memory.buffer import Buffer
from ..memory.transfer import as_bits
from ..operands import analysis, folds, ranges
from ..operands.capture import Captured, capture, capture_function
from ..operands.closures import tabulated
from ..operands.forms import Outcome
from ..operands.nodes import Zipped
from ..operands.pins import pinned
from ..operands.ranges import Range
from ..operands.row_nodes import TOO_LONG, Rows, has_long_rows, row_type
from ..support.caches import remembered
from ..support.dtypes import dtype_of
from ..support.errors import CompileError
from ..support.script import NotKnownError, Variable
from ..support.sizes import between, computed, is_late, possibly, size_of, surely


def for_each(policy: Executor, source: Range, sink: Range, *, skipping_none: bool = False, error: Any = None) -> None:
    """Store each element of `source` in `sink`, which has its size. Each is loaded exactly once."""
    copying, updating = (CopyLongRows, UpdateLongRows) if has_long_rows(sink.type) else (Copy, Update)
    info = job_info((updating if skipping_none else copying).of(source.type, sink.type))
    binding.run(policy, Job(info, source.leaves + sink.leaves, source.size, error))


def visit(policy: Executor, source: Range) -> None:
    """Load each element for its side effects."""
    for_each(policy, source, ranges.discarded(source.size))


def copy(policy: Executor, source: Range, sink: Range) -> None:
    """`for_each`, except that plain arrays in different places go straight from one to the other."""
    if type(source.type) is Stream and source.type is sink.type and not policy._is_strict:
        (origin,), (target,) = source.leaves, sink.leaves
        if binding.copy_by_route(policy, origin, target):
            return
        if origin.dtype.itemsize == 2 and type(origin) is type(target) is Buffer:
            # Kernels hold 16-bit floats in 32 bits, and would convert each one twice.
            source, sink = ranges.of_buffer(as_bits(origin)), ranges.of_buffer(as_bits(target))
    for_each(policy, source, sink)


def dtype_type(dtype: Any) -> Type:
    """Return the element type that a `dtype=` argument names. A tuple of dtypes names a tuple."""
    if isinstance(dtype, tuple):
        return Tuple(tuple(map(dtype_type, dtype)))
    chosen = dtype_of(dtype)
    check_dtype(chosen, "`dtype`")
    return ranges.as_range(np.empty(0, chosen), "`dtype`").element if chosen.names else scalar_type(chosen)


def declared_type(sink: Type) -> Type | None:
    """The element type of an output that is made of arrays. Others take whatever they are given."""
    if isinstance(sink, Stream):
        return scalar_type(sink.dtype)
    if isinstance(sink, Instance) and sink.cls is Rows:
        return row_type(sink)
    if isinstance(sink, Instance) and sink.cls is Zipped:
        items = [declared_type(item) for item in sink.field("ranges").items]
        return None if None in items else sink.field("ranges").with_items(tuple(items))
    return (
        declared_type(sink.field("base")) if isinstance(sink, Instance) and "indices" in sink.cls.field_names else None
    )


def _lacks_init(situation: str) -> ValueError:
    return ValueError(f"{situation} needs `init`, unless `op` is the built-in add or multiply.")


def _pinned_operator(op: Captured, element: Type) -> Captured:
    return pinned(op, analysis.call, *[strong(element)] * 2) if is_element(element) else op


class Folding:
    """An operator and an initial value, with their types worked out for one source and output."""

    __slots__ = ("has_init", "leaves", "seed", "types")

    def __init__(
        self, policy: Executor, element: Type, op: Any, init: Any = None, dtype: Any = None, out: Range | None = None
    ) -> None:
        operator, self.leaves = _pinned_operator(capture_function(op, "op"), element)
        start = None if init is None else ranges.as_element(init, "init")
        self.types = folds.fold_types(
            operator,
            element,
            start and start.type,
            None if dtype is None else dtype_type(dtype),
            None if out is None else declared_type(out.type),
            policy._queue.widens,
        )
        self.has_init = start is not None
        self.seed = [0] * len(self.types.carry.parts) if start is None else folds.encode(start, self.types.accumulator)

    def start_from_identity(self, situation: str) -> None:
        """Make sure that there is an initial value. Only the built-in add and multiply have one of their own."""
        if self.has_init:
            return
        if self.types.identity is None:
            raise _lacks_init(situation)
        self.has_init, self.seed = True, self.identity()

    def identity(self) -> list[Any]:
        return folds.encode(capture(self.types.identity), self.types.accumulator)

    def commuting(self) -> "Folding":
        """Declare that the operator commutes, though its code does not show it."""
        fold = self.types.fold
        self.types = self.types._replace(fold=fold.with_items((*fold.items[:-1], Static(True))))
        return self

    def value(self, carry: Any) -> Any:
        """Return a carry as a NumPy scalar or a tuple of them."""
        return _decoder(self.types.result)(carry)

    @property
    def operator(self) -> Captured:
        """The `Fold`, for kernels that are built on top of these."""
        return Captured(self.types.fold, self.leaves)


@remembered
def _reduce_info(source: Type, fold: Instance) -> JobInfo:
    return job_info(Reduce.of(PY_BOOL, fold.field("carry").value, source, fold))


@remembered
def _scan_info(source: Type, fold: Instance, sink: Type, exclusive: bool) -> JobInfo:
    return job_info(Scan.of(PY_BOOL, fold.field("carry").value, source, fold, sink, Static(exclusive)))


@remembered
def _decoder(element: Type) -> Callable[[Any], Any]:
    if isinstance(element, Scalar) and (element.kind in "biu" or element is FLOAT64):
        scalar = element.dtype.type
        return lambda carry: scalar(carry[0])
    if element is FLOAT32:  # Only a number out of range needs the costly care that `decode` takes.
        return lambda carry: np.float32(carry[0]) if abs(carry[0]) < 3e38 else folds.decode(element, iter(carry))
    return lambda carry: folds.decode(element, iter(carry))


def fold(policy: Executor, source: Range, folding: Folding) -> Any:
    """Return the parts of the carry after all of `source`, in order. If that is empty, they are the seed."""
    leaves = [folding.has_init, *folding.seed, *source.leaves, *folding.leaves]
    return binding.run(policy, Job(_reduce_info(source.type, folding.types.fold), leaves, source.size)) or folding.seed


def reduce(policy: Executor, source: Range, folding: Folding) -> Any:
    """Return the fold of `source` as a result for the user."""
    types = folding.types
    if not folding.has_init and types.identity is None:
        require(policy, source.size > 0, _lacks_init, "Reducing an empty range")
    elif not folding.has_init and possibly(source.size == 0):
        folding.seed = folding.identity()
    carry = tuple(fold(policy, source, folding))
    if policy._planner is None:
        return folding.value(carry)
    outcome = Outcome(_decoder(types.result), (carry,))
    with contextlib.suppress(NotKnownError):
        outcome.stand_in = Captured(types.result, folds.encode(Captured(types.carry, list(carry)), types.result))
    return outcome


def _fail_unless(condition: int, _: int) -> None:
    if not condition:
        raise ValueError


def require(policy: Executor, condition: Any, error: Callable[..., Exception], *arguments: Any) -> None:
    """Raise `error(*arguments)` unless a condition on sizes holds. If it is late, a kernel looks."""
    if not is_late(condition) and not condition:
        raise error(*arguments)
    if not surely(condition):
        for_each(policy, tabulated(1, _fail_unless, condition), ranges.discarded(1), error=Outcome(error, arguments))


def _call_with(function: Any, operands: Any, _: int) -> Any:
    return np.int64(function(*operands))


def calculated(policy: Executor, most: int, function: Callable[..., int], *operands: Any) -> int:
    """Return `function(*operands)`, from integers to one from 0 to `most`. If any is late, a kernel works it out."""
    if not any(map(is_late, operands)):
        result = computed(function, *operands)
        return size_of(result) if type(result) is Variable else result
    integers = Captured(Tuple((PY_INT,) * len(operands)), list(operands))
    (cell,) = fold(policy, tabulated(1, _call_with, Static(function), integers), Folding(policy, INT64, max))
    return between(cell, 0, most)


def scan(
    policy: Executor, source: Range, folding: Folding, sink: Range, *, exclusive: bool = False, has_total: bool = False
) -> Any:
    """Store the prefixes of `source` in `sink`. With `has_total`, return the carry after the last element."""
    if exclusive:
        folding.start_from_identity("An exclusive scan")
    leaves = [folding.has_init, *folding.seed, *source.leaves, *folding.leaves, *sink.leaves]
    job = Job(_scan_info(source.type, folding.types.fold, sink.type, exclusive), leaves, source.size, None, has_total)
    return binding.run(policy, job) or folding.seed


def check_store(policy: Executor, element: Type, sink: Range) -> None:
    """Raise now whatever storing such elements in `sink` would, so that no work is done first."""
    if is_storable(element) and not is_element(element):
        raise CompileError(f"{TOO_LONG}.")
    zero = Captured(element, [0] * len(element.parts))
    for_each(policy, ranges.repeated(zero, 0), sink)


def storable(value: Any, sink: Range, name: str) -> Captured:
    """Snapshot a value that is to be stored in `sink`, raising now if it is a Python integer that does not fit."""
    element = ranges.as_element(value, name)
    declared = declared_type(sink.type)
    if declared is not None:
        element = folds.spread_over(element, declared, name)
    return element


def fill(policy: Executor, sink: Range, value: Any) -> None:
    for_each(policy, ranges.repeated(storable(value, sink, "value"), sink.size), sink)


class Conversion(Node):
    target: Any

    def __call__(self, value: Any) -> Any:
        return folds.convert(value, self.target)


def converted(source: Range, element: Type) -> Range:
    """Return a range that casts as `astype` does."""
    return source if source.element is element else ranges.mapped(source, Captured(Conversion.of(Static(element)), []))
