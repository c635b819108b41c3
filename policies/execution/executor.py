"""What an algorithm's body is given in place of the caller's policy."""

from typing import TYPE_CHECKING, Any

from ..support.script import NotKnownError
from .queue import Queue
from .steps import Immediate, Steps

if TYPE_CHECKING:
    from .plan import Planner


class Executor:
    """With a planner, primitives write their steps into a plan. Without one, each step is taken at once."""

    __slots__ = ("__weakref__", "_is_strict", "_planner", "_queue")
    _queue: Queue[Any]
    _is_strict: bool
    _planner: "Planner | None"
    _plans: dict[Any, Any] = {}  # noqa: RUF012
    _follows_data = False
    """If so, `_chosen_for` gives the policy that takes a call."""

    def __init__(self, queue: Queue[Any], strict: bool = False, planner: "Planner | None" = None) -> None:
        for name, value in (("_queue", queue), ("_is_strict", strict), ("_planner", planner)):
            object.__setattr__(self, name, value)

    def _call(self, algorithm: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Take a call for which `_plans` has nothing. This one is from within another algorithm."""
        return algorithm.body(*args, **kwargs)

    def _refuse_planning(self) -> None:
        """What follows needs the host between its steps."""
        if self._planner is not None:
            raise NotKnownError

    def _steps(self) -> Steps:
        return self._planner or Immediate(self._queue.stream)
