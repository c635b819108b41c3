"""Notices when what a recording was made from has changed."""

import contextlib
import functools
import types
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..compiler.code import Usage, code_of
from ..memory.buffer import Buffer
from ..memory.overlap import same_view
from ..memory.place import HOST
from ..operands.arguments import read_function
from ..operands.capture import Captured
from ..operands.ranges import Range, Snapshot
from ..operands.reading import MISSING, UnusualError
from ..operands.transcript import Transcript
from ..support.script import ARGUMENT, Script, function_of, indented
from ..support.sizes import Size

_PACKAGE = __name__.partition(".")[0]
_MOST_HELPERS = 256
_MOST_VARYING = 32


def _check_of(lines: list[str], script: Script) -> Callable[[], bool]:
    body = ["try:", *indented(lines), "except Exception:", "    return False", "return True"]
    return function_of([], body, script.constants | {"MISSED": False})


class _Names:
    """The globals, closure variables and attributes that a body names, and those of the helpers that it calls."""

    def __init__(self, kernels: Collection[int]) -> None:
        self.script, self.lines, self._seen = Script(), list[str](), set(kernels)

    def watch(self, expression: str, value: Any, usage: Usage) -> None:
        self.lines.append(f"if {expression} is not {self.script.constant(value)}: return False")
        self.enter(value, usage)

    def enter(self, value: Any, usage: Usage) -> None:
        if str(getattr(value, "__name__" if type(value) is types.ModuleType else "__module__", "")).startswith(
            _PACKAGE + "."
        ):
            return
        for name, inner in usage.attributes.items():
            # Only stored attributes: a property or a method may give a new object each time.
            if name in getattr(value, "__dict__", ()) or isinstance(
                getattr(type(value), name, None), types.MemberDescriptorType
            ):
                if (found := getattr(value, name, MISSING)) is not MISSING and not isinstance(found, types.MethodType):
                    self.watch(f"{self.script.constant(value)}.{name}", found, inner)
            elif isinstance(method := getattr(type(value), name, None), types.FunctionType):
                self._function(method, value)
        if isinstance(value, types.FunctionType):
            self._function(value)
        elif isinstance(value, types.MethodType):
            self._function(value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            self.enter(value.func, Usage())
        elif isinstance(method := type(value).__call__, types.FunctionType):
            self._function(method, value)

    def _function(self, function: Any, owner: Any = None) -> None:
        identity = id(function) if owner is None else id(function) ^ id(owner) << 64
        if identity in self._seen or len(self._seen) > _MOST_HELPERS or not isinstance(function, types.FunctionType):
            return
        self._seen.add(identity)
        code, constant = code_of(function.__code__), self.script.constant
        for name, usage in code.globals.items():
            where = f"{constant(function.__globals__)}.get({name!r}, {constant(MISSING)})"
            self.watch(where, function.__globals__.get(name, MISSING), usage)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                self.watch(f"{constant(cell)}.cell_contents", cell.cell_contents, code.variables.get(name, Usage()))
        if owner is not None and code.parameters:
            self.enter(owner, code.variables.get(code.parameters[0], Usage()))


def watch_names(body: Any, kernels: Collection[int]) -> Callable[[], bool]:
    """Return whether nothing that `body` names has been rebound. `kernels` has the ids of functions not to enter."""
    names = _Names(kernels)
    names.enter(body, Usage())
    return _check_of(names.lines, names.script)


class _Watching(Transcript):
    def future(self, at: str, future: Any) -> tuple[str | None, Any]:
        self.require(at, "{0} is {1}", future)
        return None, future


class Varying(NamedTuple):
    """A number that a recorded function has captured."""

    call: Any
    name: str
    position: int
    """Among the function's leaves."""
    code: str


def _code_of(leaf: Any) -> str | None:
    return "q" if type(leaf) is Size else "d" if type(getattr(leaf, "example", None)) is float else None


def watch_arguments(calls: Iterable[Any], may_vary: Collection[Any]) -> tuple[Callable[[], Any], list[Varying]]:
    """Return a quick check of the calls' arguments, and the numbers that the functions of some of them capture.

    The check returns those numbers, as a tuple, if nothing else has changed. It may return False in error.
    """
    transcript, varying, numbers, seen = _Watching(None), [], [], set()
    source = transcript.script.source
    try:
        for call, name, argument in ((each, *item) for each in calls for item in each.given.items()):
            role = call.algorithm.roles[name]
            if role is not read_function and id(argument) in seen:
                continue
            seen.add(id(argument))
            found = role(transcript, transcript.script.constant(argument), argument, name)
            leaves = found.leaves if role is read_function and found is not None and call in may_vary else ()
            for position, leaf in enumerate(leaves[:_MOST_VARYING]):
                if code := _code_of(leaf):
                    varying.append(Varying(call, name, position, code))
                    numbers.append(source(leaf))
    except UnusualError:
        return bool, []
    lines = [*transcript.lines, *transcript.script.lines[ARGUMENT]]
    for name, variable in transcript.values.items():
        was, cls = transcript.script.constant(variable.example), type(variable.example)
        if name not in numbers and (cls in (int, float, bool) or isinstance(variable.example, type)):
            is_equal = f"repr({name}) == repr({was})" if cls is float else f"{name} == {was}"
            lines.append(f"if not ({name} is {was} or {is_equal}): return False")
    return _check_of([*lines, f"return ({''.join(f'{each}, ' for each in numbers)})"], transcript.script), varying


def are_alike(one: Any, other: Any) -> bool:
    """Whether two frozen arguments mean the same."""
    cls = type(one)
    if one is other or cls is not type(other):
        return one is other
    if cls is Snapshot:
        return are_alike(one.contents, other.contents)
    if cls is Captured or cls is Range:
        return one.type is other.type and are_alike(one.leaves, other.leaves)
    if cls is Buffer:
        are_copies = one.place is other.place is HOST and not (one.writable or other.writable)  # Of a list, say.
        return same_view(one, other) or (are_copies and are_alike(one.as_numpy(), other.as_numpy()))
    if isinstance(one, Buffer):
        return are_alike(one.held(), other.held())
    if cls is dict:
        return are_alike([*one.values()], [*other.values()])
    if isinstance(one, tuple | list):
        return len(one) == len(other) and all(map(are_alike, one, other))
    if hasattr(cls, "_pydpl_frozen"):
        return one._kind is other._kind and are_alike(one._parts, other._parts)
    if isinstance(one, np.ndarray | np.generic):
        return (one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes())
    return cls in (int, float, complex, str, range) and repr(one) == repr(other)
