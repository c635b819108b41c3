"""Sends a blocking call down a shortcut if there is one, and otherwise to its algorithm."""

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any

from ..calls.freezing import FUNCTIONS
from ..compiler.types import is_element
from ..memory import ordering
from ..operands.capture import Captured, capture
from ..operands.glance import UnusualError, glance
from . import recording
from .express import Express, express_for
from .origins import UntraceableError, marked
from .shortcut import UNSUITED, Shortcut
from .signature import ELEMENTS, NUMBERS, Signature

_MOST_KEYS = 2048
_MOST_PER_KEY = 4
# A look that finds nothing adds a quarter to a call. So an algorithm whose calls keep differing looks less often.
_PATIENCE, _PERIOD, _LOOKS_IN_A_PERIOD = 64, 31, 4
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def _changed(parameters: list[str], arguments: Arguments, change: Callable[[str, Any], Any]) -> Arguments:
    args, kwargs = arguments
    positional = (*map(change, parameters, args), *args[len(parameters) :])
    return positional, {name: change(name, argument) for name, argument in kwargs.items()}


def _snapshot_if_unusual(name: str, argument: Any) -> Any:
    """The snapshot stands in for the function from here on, so that what it refers to is read only once."""
    if name in FUNCTIONS and callable(argument):
        try:
            glance(argument, [], [])
        except UnusualError:
            return capture(argument, name)
    return argument


def _with_marks(parameters: list[str], arguments: Arguments, sources: list[Any]) -> Arguments:
    """Replace functions and elements by snapshots whose numbers know their places among the sources."""
    numbers = [(index, each) for index, each in enumerate(sources) if type(each) in NUMBERS]

    def mark(leaf: Any) -> Any:
        if type(leaf) not in NUMBERS:
            return leaf
        if not numbers or repr(numbers[0][1]) != repr(leaf):
            raise UntraceableError  # Another thread has just changed it.
        return marked(*numbers.pop(0))

    def snapshot(name: str, argument: Any) -> Any:
        if argument is None or not (name in FUNCTIONS or name in ELEMENTS):
            return argument
        kind, leaves = capture(argument, name)
        if not (is_element(kind) if name in ELEMENTS else callable(argument) or type(argument) is Captured):
            raise UntraceableError
        return Captured(kind, list(map(mark, leaves)))

    with_marks = _changed(parameters, arguments, snapshot)
    if numbers:
        raise UntraceableError  # The snapshots left some out, so a mark may have gone to an equal neighbour.
    return with_marks


def _is_worth_watching(misses: dict[Any, int], key: Any) -> bool:
    """At the second, fourth, eighth... miss, so that calls that never repeat or never fit pay next to nothing."""
    if len(misses) > _MOST_KEYS:
        misses.clear()
    count = misses[key] = misses.get(key, 0) + 1
    return count > 1 and count.bit_count() == 1


def _watch(signature: Signature, arguments: Arguments, key: Any, sources: list[Any]) -> Any:
    """Make the call, and from it a shortcut if there can be one."""
    args, kwargs = arguments
    queue, seen = args[0]._queue, recording.Recording()
    try:
        args, kwargs = _with_marks(list(signature.readers), arguments, sources)
        seen.is_complete = signature.still_has(key, *arguments)
    except UntraceableError:
        seen.is_complete = False
    result = recording.watching(seen, functools.partial(signature.function, *args, **kwargs))
    with contextlib.suppress(UntraceableError):
        shortcut = Shortcut(queue, seen, sources, kwargs.get("out"), result)
        if len(queue.shortcuts) > _MOST_KEYS:
            queue.shortcuts.clear()
        queue.shortcuts[key] = (shortcut, *queue.shortcuts.get(key, ())[: _MOST_PER_KEY - 1])
    return result


def _express_of(shortcut: Shortcut, signature: Signature, arguments: Arguments, key: Any) -> Express | None:
    if shortcut.express is UNSUITED:
        with contextlib.suppress(UnusualError):
            express = express_for(shortcut, signature.readers, *arguments)
            if signature.still_has(key, *arguments):
                shortcut.express = express
    return None if shortcut.express is UNSUITED else shortcut.express


def replaying(
    function: Callable[..., Any], parameters: list[str], blocking: Any, takes_snapshots: bool = False
) -> Callable[..., Any]:
    """Return an algorithm that takes shortcuts under policies of the class `blocking`, while no work is pending."""
    signature = Signature(function, parameters, takes_snapshots)
    with_snapshots = None if takes_snapshots else replaying(function, parameters, blocking, True)
    watched, pending = recording.current.get, ordering.pending
    express: Express | None = None
    since_last_replay = 0

    def call(*args: Any, **kwargs: Any) -> Any:
        if not args or type(policy := args[0]) is not blocking or policy._is_nowait or pending or watched():
            return function(*args, **kwargs)
        if express is not None and (result := express(args, kwargs)) is not UNSUITED:
            return result
        return look_up(args, kwargs)

    def look_up(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nonlocal express, since_last_replay
        since_last_replay += 1
        if since_last_replay > _PATIENCE and since_last_replay % _PERIOD >= _LOOKS_IN_A_PERIOD:
            return function(*args, **kwargs)
        queue = args[0]._queue
        key: Any
        try:
            key, values, sources = signature.read(args, kwargs)
            known = queue.shortcuts.get(key, ())
        except Exception:
            key = None  # If the call is at fault, its algorithm says so best.
        if key is None:
            return without_key(args, kwargs)
        for shortcut in known:
            if (result := shortcut.run(values, sources, kwargs)) is not UNSUITED:
                since_last_replay = 0
                express = shortcut.express and _express_of(shortcut, signature, (args, kwargs), key)
                return result
        if _is_worth_watching(queue.misses, key):
            return _watch(signature, (args, kwargs), key, sources)
        return function(*args, **kwargs)

    def without_key(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nonlocal since_last_replay
        if with_snapshots is not None:
            positional, keywords = _changed(parameters, (args, kwargs), _snapshot_if_unusual)
            if any(map(operator.is_not, (*args, *kwargs.values()), (*positional, *keywords.values()))):
                since_last_replay = 0  # That one keeps a count of its own.
                return with_snapshots(*positional, **keywords)
        return function(*args, **kwargs)

    return call
