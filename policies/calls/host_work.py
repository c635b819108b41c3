"""A `nowait` call that has no plan. It is made as a blocking call, once its turn has come."""

from collections.abc import Callable, Sequence
from typing import Any

from ..execution.call import Call
from ..memory.buffer import Buffer
from ..memory.ordering import Access, access
from ..memory.place import Place
from ..operands.arguments import read_range
from ..operands.reading import Reading, is_future


def after_producers() -> Reading:
    """Return a reading that takes futures for their results, but leaves their errors to be collected."""
    return Reading(lambda future: future._pydpl_call.value())


def _accesses(touched: Sequence[tuple[Any, bool]]) -> list[Access]:
    buffers = [(leaf, is_written) for leaf, is_written in touched if isinstance(leaf, Buffer)]
    return [access(held, is_written and leaf.writable) for leaf, is_written in buffers for held in leaf.held()]


def _memory_of_pending(producer: Call) -> list[Access]:
    """Return what its result may lie in. Other memory is new, and nobody can reach it before it is done."""
    gives_view = getattr(producer.work, "gives_view", False)
    return [each for each in producer.accesses() if each[2] or gives_view]


def _memory_of_result(result: Any) -> list[Access]:
    reading = Reading()
    try:
        read_range(reading, "", result, "a future's result")
    except (TypeError, ValueError):
        return []  # The call will raise this itself, before it touches anything.
    return _accesses(reading.touched)


class HostWork:
    """`touched` is that of the reading that froze the arguments."""

    is_brief = False

    def __init__(
        self, run: Callable[[], Any], touched: Sequence[tuple[Any, bool]], stream: Any, gives_view: bool = False
    ) -> None:
        self.run, self.gives_view, self._touched = run, gives_view, touched
        self.writes_operands = any(is_written for _, is_written in touched)
        self.dependants: list[Any] = []
        """The streams with calls that will know more of their memory once this one has a result."""
        self._futures = []
        for future, is_written in touched:
            if is_future(future):
                producer = future._pydpl_call
                getattr(producer.work, "dependants", []).append(stream)
                self._futures.append((producer, is_written, _memory_of_pending(producer)))

    def is_within_reach(self, place: Place) -> bool:
        buffers = (leaf for leaf, _ in self._touched if isinstance(leaf, Buffer))
        return all(type(each) is Buffer and place.reaches(each) for each in buffers)

    def prerequisites(self) -> tuple[Sequence[Call], Sequence[Any]]:
        return [producer for producer, _, _ in self._futures], ()

    def accesses(self) -> list[Access]:
        found = _accesses(self._touched)
        for producer, is_written, pending in self._futures:
            memory = _memory_of_result(producer.result) if producer.has_result else pending
            found += [(low, high, is_written, which) for low, high, _, which in memory]
        return found

    def mailboxes(self) -> Sequence[Any]:
        return ()
