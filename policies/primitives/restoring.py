"""The last step of rearranging data through scratch memory, during which the data is no permutation."""

from collections.abc import Callable

from ..execution.executor import Executor
from ..operands.ranges import Range
from ..support.threads import repeat_until_uninterrupted
from . import basic

MOST_REPEATS = 3


def note_loss(error: BaseException, failure: BaseException) -> None:
    error.add_note(f"Putting the elements back failed {MOST_REPEATS} more times, so some may be lost: {failure!r}")


def _to_the_end(step: Callable[[], None]) -> None:
    try:
        step()
    except BaseException as error:
        for _ in range(MOST_REPEATS):
            try:
                repeat_until_uninterrupted(step)
                break
            except Exception as again:
                failure = again
        else:
            note_loss(error, failure)
        raise


def finish(policy: Executor, step: Callable[[], None]) -> None:
    """Take a step that may be repeated. If it fails or is interrupted, it is taken again before that is raised."""
    if policy._queue.is_team:  # Its processes have to take the step again together.
        return policy._queue.finish(step)  # type: ignore[attr-defined]
    if policy._planner is None:
        return _to_the_end(step)
    with policy._planner.wrapped_by(_to_the_end):
        step()


def put_back(policy: Executor, *copies: tuple[Range, Range]) -> None:
    """Copy each source to its sink, to the end."""

    def copy_all() -> None:
        for source, sink in copies:
            basic.copy(policy, source, sink)

    finish(policy, copy_all)
