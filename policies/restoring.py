"""The last step of rearranging data through scratch memory, during which the data is no permutation."""

from . import primitives
from .policy import Policy
from .ranges import Range


def put_back(policy: Policy, *copies: tuple[Range, Range]) -> None:
    """Copy each source to its sink. If that is interrupted, it is finished before the interruption is raised."""

    def copy_all() -> None:
        for source, sink in copies:
            primitives.copy(policy, source, sink)

    try:
        copy_all()
    except BaseException:
        while True:
            try:
                copy_all()
                break
            except KeyboardInterrupt:
                continue
        raise
