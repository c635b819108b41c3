"""A rough estimate of what an element of a job takes, which decides how many threads the job is worth."""

from ...compiler.cache import cached
from ...compiler.ir import Instruction, Routine, callees_first
from ...compiler.program import Program
from ...compiler.types import PY_INT
from ...execution.jobs import JobInfo
from ...operands.slots import specialise
from ...support.caches import remembered
from . import vector_math

_NANOSECONDS = {"math": 5.0, "atomic": 5.0, "div": 1.0, "rem": 1.0, "require": 0.5, "branch": 0.2, "fail": 0.5}
"""The last three may keep a loop from being vectorised."""
_IN_A_VECTOR = 0.02
_VECTOR_MATH = 1.0
_FREE = ("copy", "jump", "return")
_AROUND_AN_ELEMENT = {"scan": 0.2, "select": 0.2}


def _nanoseconds(step: Instruction) -> float:
    if step.operation == "math" and step.detail in vector_math.NAMES:
        return _VECTOR_MATH
    return _NANOSECONDS.get(step.operation, _IN_A_VECTOR)


@remembered
def nanoseconds_per_element(info: JobInfo) -> float:
    """For a job with no loops."""

    def estimate() -> float:
        entry = Program().entry(info.type.cls.run, specialise(info.type, {}), PY_INT)  # type: ignore[attr-defined]
        totals: dict[Routine, float] = {}
        for routine in callees_first([entry]):
            totals[routine] = sum(
                totals[each.detail] if each.operation == "call" else _nanoseconds(each)
                for each in routine.instructions()
                if each.operation not in _FREE
            )
        return max(totals[entry], 5 * _IN_A_VECTOR) + _AROUND_AN_ELEMENT.get(info.primitive, 0)

    return cached(("cost", info.type), estimate)
