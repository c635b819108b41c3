"""`select`, `partition` and `first_true` for the back ends that have kernels of their own for them."""

from typing import Any, cast

from ..compiler.types import INT32, INT64, Builtin, Instance, Static
from ..execution import binding
from ..execution.executor import Executor
from ..execution.jobs import Find, Job, Select, job_info
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import node
from ..operands.folds import Fold, as_operator
from ..operands.ranges import Range
from ..support.sizes import between, possibly
from . import workspace
from .restoring import put_back

_COUNTING = Fold.of(as_operator(Builtin("np.add")), Static(INT32), Static(INT64), Static(True))
_LONGEST_FIND = 1 << 40


def run(policy: Executor, job: Captured, size: int) -> Any:
    return binding.run(policy, Job(job_info(cast(Instance, job.type)), job.leaves, size))


def counted(policy: Executor, job: Captured, size: int) -> int:
    """Run a job whose result starts with a number from 0 to its size."""
    return between((run(policy, job, size) or (0,))[0], 0, size)


def select(policy: Executor, judged: Range, kept: Range, dropped: Range) -> int:
    start, positions = Captured(INT64, [0]), ranges.counting(judged.size)
    job = node(Select, True, start, judged, _COUNTING, positions, kept, kept.size, dropped, dropped.size)
    return counted(policy, job, judged.size)


def partition(policy: Executor, judged: Range, data: Range) -> int:
    spare = workspace.scratch(policy, data.element, data.size)
    count = select(policy, judged, spare, spare[::-1])
    rest = between(data.size - count, 0, data.size)
    put_back(policy, (spare.part(0, count), data.part(0, count)), (spare[::-1].part(0, rest), data.part(count, rest)))
    return count


def first_true(policy: Executor, tests: Range) -> Any:
    if possibly(tests.size > _LONGEST_FIND) or not workspace.is_local(policy, tests):
        return NotImplemented
    return between(tests.size - counted(policy, node(Find, tests), tests.size), 0, tests.size)
