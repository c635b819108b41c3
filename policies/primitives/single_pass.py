"""`select`, `partition` and `find_first` for the back ends that have kernels of their own for them."""

import functools
from typing import Any

from ..compiler.types import INT32, INT64, Builtin, Static
from ..execution import binding
from ..execution.executor import Executor
from ..execution.jobs import Find, Job, Select, job_info
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import node
from ..operands.folds import Fold, as_operator
from ..operands.ranges import Range
from ..replay.recording import then
from . import workspace
from .restoring import put_back

_COUNTING = Fold.of(as_operator(Builtin("np.add")), Static(INT32), Static(INT64), Static(True))
_LONGEST_FIND = 1 << 40


def run(policy: Executor, job: Captured, size: int) -> Any:
    return binding.run(policy._queue, Job(job_info(job.type), job.leaves, size), policy._is_strict)


def _count_of(carry: tuple[int] | None) -> int:
    return carry[0] if carry else 0


def _position_of(size: int, carry: tuple[int] | None) -> int | None:
    from_end = _count_of(carry)
    return size - from_end if from_end else None


def select(policy: Executor, judged: Range, kept: Range, dropped: Range) -> int:
    start, positions = Captured(INT64, [0]), ranges.counting(range(judged.size))
    job = node(Select, True, start, judged, _COUNTING, positions, kept, kept.size, dropped, dropped.size)
    return then(_count_of, run(policy, job, judged.size))


def partition(policy: Executor, judged: Range, data: Range) -> int:
    spare = workspace.scratch(policy, data.element, data.size)
    count = select(policy, judged, spare, spare[::-1])
    put_back(policy, (spare[:count], data[:count]), (spare[count:][::-1], data[count:]))
    return count


def find_first(policy: Executor, tests: Range) -> Any:
    if tests.size > _LONGEST_FIND or not workspace.is_local(policy, tests):
        return NotImplemented
    return then(functools.partial(_position_of, tests.size), run(policy, node(Find, tests), tests.size))
