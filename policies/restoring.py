"""The last step of rearranging data through scratch memory, during which the data is no permutation."""

from collections.abc import Callable

from . import primitives
from .policy import Policy
from .ranges import Range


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


def put_back(policy: Policy, *copies: tuple[Range, Range]) -> None:
    """Copy each source to its sink, to the end."""

    def copy_all() -> None:
        for source, sink in copies:
            primitives.copy(policy, source, sink)

    finish(copy_all)
