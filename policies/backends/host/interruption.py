"""Lets Ctrl-C end a loop in a user's function, which may never return to Python by itself.

Loops burn fuel, which is a register. When it runs out, the kernel stops if another thread's block has failed. Ten
times a second a thread of Python's also lets signal handlers run, and stops if one raises.

Loops that are bounded and short burn none. A `for` loop pays before it starts, and in each round only if it is very
long, so that LLVM can still vectorise a version for the other case.
"""

import functools
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...compiler.builder import Builder, Intrinsic, index
from ...compiler.diagnostics import Failure
from ...compiler.ir import Constant, Instruction, Operand, Routine, Value, Variable, callees_first
from ...compiler.memory_access import advance
from ...compiler.objects import python_int
from ...compiler.program import Program
from ...compiler.types import ADDRESS, POINTER, PY_INT, Type
from ...support import threads
from .native import MONOTONIC, acquire, as_address, call_c
from .thread_pool import FAILURE

_FULL_TANK = 1 << 16
_FREE_ROUNDS = 1 << 10
_PREPAID_ROUNDS = 1 << 18
_COST_OF_YIELDING = _FULL_TANK // 4
_NANOSECONDS_BETWEEN_CHECKS = 100_000_000
# The words of a block's state.
_FUEL, _DUE, _TEAM, _WORDS = range(4)
_STATE = Variable(POINTER, "interruption")
_TEAM_PARAMETER = -3

checkpoint = threads.checkpoint
raised = threading.local()
"""Kernels find these two by name."""


class _Interruption(Failure):
    def instance(self, operands: Sequence[Any]) -> BaseException:
        error: BaseException = vars(raised).pop("error", None) or KeyboardInterrupt()
        return error


@Intrinsic
def _stop_if(builder: Builder, condition: Value) -> None:
    builder.routine.can_fail = True
    builder.append("require", (), [builder.negate(condition.parts[0])], _Interruption("", (), None))


@Intrinsic
def _get(builder: Builder, memory: Value, word: Value) -> Value:
    return python_int(
        builder.emit("load", "int64", builder.offset(memory.parts[0], index(8 * word.known)), detail=True)
    )


@Intrinsic
def _set(builder: Builder, memory: Value, word: Value, number: Value) -> None:
    at = builder.offset(memory.parts[0], index(8 * word.known))
    builder.append("store", (), (at, builder.cast(number.parts[0], "int64")), True)


@Intrinsic
def _three_words(builder: Builder) -> Value:
    return Value(ADDRESS, (builder.emit("stack", POINTER, detail=24),))


@Intrinsic
def _python(builder: Builder, name: Value, *arguments: Value) -> Value:
    """Call a function of Python's C interface. Objects are integers here."""
    operands = [
        each.parts[0] if each.parts else builder.emit("table", POINTER, detail=each.type.value.encode() + b"\0")
        for each in arguments
    ]
    return python_int(builder.emit("foreign", "int64", *operands, detail=name.type.value))


def _handler_raises(scratch: Any) -> bool:
    lock_state = _python("PyGILState_Ensure")
    module = _python("PyImport_AddModule", __name__)
    result = _python("PyObject_CallMethod", module, "checkpoint", 0)
    _python("Py_DecRef", result)
    if not result:
        _python("PyErr_Fetch", scratch, advance(scratch, 8), advance(scratch, 16))
        _python("PyErr_NormalizeException", scratch, advance(scratch, 8), advance(scratch, 16))
        keeper = _python("PyObject_GetAttrString", module, "raised")
        _python("PyObject_SetAttrString", keeper, "error", _get(scratch, 1))
        for reference in (keeper, _get(scratch, 0), _get(scratch, 1), _get(scratch, 2)):
            _python("Py_DecRef", reference)
    _python("PyGILState_Release", lock_state)
    return not result


def _fill_up(state: Any, team: Any) -> None:
    _set(state, _FUEL, _FULL_TANK)
    _set(state, _DUE, 0)
    _set(state, _TEAM, team)


def _check(team: int, due: int) -> int:
    """Return when signals are next due for a look."""
    _stop_if(team != 0 and acquire(as_address(team), FAILURE) != 0)
    scratch = _three_words()
    call_c("clock_gettime", np.int32(MONOTONIC), scratch)
    now = _get(scratch, 0) * 1_000_000_000 + _get(scratch, 1)
    if now < due:
        return due
    _stop_if(due != 0 and _python("PyGILState_GetThisThreadState") != 0 and _handler_raises(scratch))
    return now + _NANOSECONDS_BETWEEN_CHECKS


@Intrinsic
def _checked(builder: Builder, team: Value, due: Value) -> Value:
    routine = _routine(_check, PY_INT, PY_INT)
    routine.is_rare = True
    return builder.invoke(routine, [*team.parts, *due.parts])


def _burn(state: Any, fuel: int) -> None:
    _set(state, _FUEL, _get(state, _FUEL) - fuel)
    if _get(state, _FUEL) < 0:
        _set(state, _FUEL, _FULL_TANK)
        _set(state, _DUE, _checked(_get(state, _TEAM), _get(state, _DUE)))


def _burn_for_round(state: Any, rounds: int) -> None:
    if rounds > _PREPAID_ROUNDS:
        _burn(state, 1)


@functools.cache
def _routine(function: Any, *parameters: Type) -> Routine:
    return Program().entry(function, *parameters)


def _callees(routine: Routine) -> list[Routine]:
    return [each.detail for each in routine.instructions() if each.operation == "call"]


def _with_long_loops(routines: list[Routine]) -> set[Routine]:
    most_rounds: dict[Routine, float] = {}
    for routine in routines:
        own = (max(each.number, 1) if isinstance(each, Constant) else math.inf for each in routine.user_loops.values())
        most_rounds[routine] = math.prod(own) * max((most_rounds[each] for each in _callees(routine)), default=1)
    return {routine for routine in routines if routine.user_loops and most_rounds[routine] > _FREE_ROUNDS}


def _call(routine: Routine, operand: Operand) -> Instruction:
    return Instruction("call", (), (_STATE, operand), routine)


def interruptible(entry: Routine) -> Routine:
    """Add the checks to a kernel, whose last parameters are the team (or null), the block and the worker."""
    routines = callees_first([entry])
    if not (looping := _with_long_loops(routines)):
        return entry
    burn, burn_for_round = (_routine(each, ADDRESS, PY_INT) for each in (_burn, _burn_for_round))
    burning: set[Routine] = set()

    def instrumented(routine: Routine, block: int, step: Instruction) -> list[Instruction]:
        if step.operation == "call" and step.detail in burning:
            return [step._replace(operands=(*step.operands, _STATE))]
        if step.operation == "foreign" and step.detail == "sched_yield":  # For a block that may be in such a loop.
            return [_call(burn, index(_COST_OF_YIELDING)), step]
        if step.operation != "jump" or routine not in looping or step.detail[0] not in routine.user_loops:
            return [step]
        rounds = routine.user_loops[step.detail[0]]
        if block in routine.back_edges:
            return [_call(burn, index(1)) if rounds is None else _call(burn_for_round, rounds), step]
        return [step] if rounds is None else [_call(burn, rounds), step]

    for routine in routines:
        blocks = [
            [new for step in steps for new in instrumented(routine, block, step)]
            for block, steps in enumerate(routine.blocks)
        ]
        if blocks != routine.blocks:
            routine.blocks, routine.can_fail = blocks, True
            routine.parameters = [*routine.parameters, *[_STATE] * (routine is not entry)]
            burning.add(routine)
    entry.blocks[0][:0] = [
        Instruction("stack", (_STATE,), (), 8 * _WORDS),
        _call(_routine(_fill_up, ADDRESS, ADDRESS), entry.parameters[_TEAM_PARAMETER]),
    ]
    return entry
