"""Folds and scans by short runs, each worked out apart from the carry, so that a processor can overlap them.

Loops over a run are written as recursion, which the compiler unrolls.
"""

from typing import Any

from ..compiler.builder import Builder, Intrinsic
from ..compiler.ir import Constant, Value
from ..compiler.types import PY_BOOL
from .serial import fold_range, scan_range

RUN = 8


@Intrinsic
def is_integral(builder: Builder, element: Value) -> Value:
    return Value(PY_BOOL, (Constant("bool", all("int" in part for part in element.type.value.parts)),))


def fold_strided(fold: Any, source: Any, start: int, count: int, stride: int) -> Any:
    """`count` is a constant."""
    if count == 1:
        return source.load(start)
    return fold.combine(fold_strided(fold, source, start, count - 1, stride), source.load(start + (count - 1) * stride))


def fold_run(job: Any, start: int) -> Any:
    return fold_strided(job.fold, job, start, RUN, 1)


def _scan_steps(job: Any, i: int, count: int, before_run: Any, before: Any, within_run: Any) -> Any:
    after = job.fold.combine(before_run, within_run)
    job.store(i, before if job.exclusive else after)
    if count == 1:
        return within_run
    return _scan_steps(job, i + 1, count - 1, before_run, after, job.fold.combine(within_run, job.load(i + 1)))


def _scan_directly(job: Any, i: int, count: int, before: Any) -> Any:
    after = job.fold.combine(before, job.load(i))
    job.store(i, before if job.exclusive else after)
    return after if count == 1 else _scan_directly(job, i + 1, count - 1, after)


def scan_run(job: Any, start: int, carry: Any) -> Any:
    fold, before = job.fold, job.fold.narrow(carry)
    if fold.commutes and is_integral(fold.carry):
        # Such an operator tends to take one cycle, so there is no wait to hide by applying it twice.
        return _scan_directly(job, start, RUN, carry)
    return fold.chain(carry, fold.widen(_scan_steps(job, start, RUN, before, before, job.load(start))))


def _start_of_runs(start: int, stop: int) -> int:
    """At least one element comes before them, so that there is a carry by then."""
    return stop - ((stop - start - 1) & -RUN)


def fold_in_runs(job: Any, start: int, stop: int, carry: Any, has_carry: bool) -> Any:
    fold, rest = job.fold, _start_of_runs(start, stop)
    carry = fold_range(job, start, rest, carry, has_carry)
    for run in range((stop - rest) // RUN):
        carry = fold.chain(carry, fold.widen(fold_run(job, rest + run * RUN)))
    return carry


def scan_in_runs(job: Any, start: int, stop: int, carry: Any, has_carry: bool) -> Any:
    rest = _start_of_runs(start, stop)
    carry = scan_range(job, start, rest, carry, has_carry)
    for run in range((stop - rest) // RUN):
        carry = scan_run(job, rest + run * RUN, carry)
    return carry
