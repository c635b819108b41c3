"""The last step of rearranging data through scratch memory, during which the data is no permutation."""

from collections.abc import Callable

from ..execution.executor import Executor
from ..operands.ranges import Range
from . import basic


def finish(step: Callable[[], None]) -> None:
    """Take a step that may be repeated. If it fails or is interrupted, it is taken again before that is raised."""
    try:
        step()
    except BaseException:
        while True:
            try:
                step()
                break
            except KeyboardInterrupt:
                continue
        raise


def put_back(policy: Executor, *copies: tuple[Range, Range]) -> None:
    """Copy each source to its sink, to the end."""

    def copy_all() -> None:
        for source, sink in copies:
            basic.copy(policy, source, sink)

    finish(copy_all)
