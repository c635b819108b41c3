"""Notes what a call does while it is watched: its kernels, its new results, and how it gets its answer."""

import contextvars
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from ..calls.results import Output
    from ..execution.jobs import Job
    from ..memory.buffer import Buffer

T = TypeVar("T")
MakeOutput = Callable[["Buffer | None"], "Output"]
"""Allocates a result like a home."""


class Step(NamedTuple):
    function: Callable[..., Any]
    takes_output: bool


class Made(NamedTuple):
    make: MakeOutput
    home: "Buffer | None"
    output: "Output"


class Recording:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.made: list[Made] = []
        self.steps: list[Step] = []
        self.outcome: Any = None
        """What the last kernel or step gave."""
        self.is_complete = True
        """Whether all that was done with a kernel's outcome is among the steps."""


current: contextvars.ContextVar[Recording | None] = contextvars.ContextVar("recording", default=None)


def watching(recording: Recording | None, function: Callable[..., T], *arguments: Any) -> T:
    """Call it in a context of its own, so that not even an interrupt can leave the caller's thread watched."""
    context = contextvars.copy_context()
    context.run(current.set, recording)
    return context.run(function, *arguments)


def ran(job: "Job", outcome: T) -> T:
    if (recording := current.get()) is not None:
        recording.jobs.append(job)
        recording.is_complete &= not recording.steps
        recording.outcome = outcome
    return outcome


def made(make: MakeOutput, home: "Buffer | None") -> "Output":
    output = make(home)
    if (recording := current.get()) is not None:
        recording.made.append(Made(make, home, output))
    return output


def then(step: Callable[..., T], outcome: Any, *output: Any) -> T:
    """Return `step(outcome, *output)`, for what a kernel or the step before gave, and the call's whole output.

    A replayed call does the same with its own. So `step` must hold no array, and no number that the caller gave.
    """
    recording = current.get()
    if recording is None:
        return step(outcome, *output)
    recording.is_complete &= outcome is recording.outcome
    recording.steps.append(Step(step, bool(output)))
    # A step may run kernels of its own, and does so again when it is replayed.
    result = recording.outcome = watching(None, step, outcome, *output)
    return result
