"""Straight-line Python that is written while a call is planned, and the variables that stand for its values."""

import functools
import re
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

ARGUMENT, ALLOCATED, DEVICE = range(3)
"""When a value is known: from the arguments, once the call's memory is allocated, or once its kernels have run."""

_VARIABLE = re.compile(r"\bv\d+\b")


class NotKnownError(Exception):
    """Planning needs a value that exists only when the call runs. The call then runs as one step of host work."""


class Operation(NamedTuple):
    """A pure function, with the Python that spells it and a function from its operands to its least and most."""

    function: Callable[..., Any]
    template: str | None = None
    bounds: Callable[..., tuple[Any, Any]] | None = None


class Variable:
    """A value that differs between the calls of one plan. `example` is that of the call being planned."""

    __slots__ = ("alignment", "example", "is_address", "operands", "operation", "script", "stage", "text")

    def __init__(self, script: "Script", text: str, stage: int, example: Any = None) -> None:
        self.script, self.text, self.stage, self.example = script, text, stage, example
        self.alignment, self.is_address = 1, False
        self.operation: Operation | None = None
        self.operands: tuple[Any, ...] = ()

    def __bool__(self) -> bool:
        if self.stage != ARGUMENT:
            raise NotKnownError
        return self.script.guard(self.text, bool(self.example))

    def _pydpl_source(self, script: "Script") -> str:
        return self.text


class Script:
    def __init__(self) -> None:
        self.constants: dict[str, Any] = {}
        self.lines: tuple[list[str], list[str]] = [], []
        """By stage. Among the first are the guards: the conditions under which the plan holds."""
        self._names: dict[int, str] = {}
        self._variables: dict[str, Variable] = {}
        self._guards: set[str] = set()
        self._count = 0

    def new_name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def constant(self, value: Any) -> str:
        if id(value) not in self._names:
            name = self._names[id(value)] = f"k{len(self._names)}"
            self.constants[name] = value
        return self._names[id(value)]

    def source(self, value: Any) -> str:
        """Return an expression for a value, which may have variables anywhere inside it."""
        cls = type(value)
        if cls is int or cls is bool or cls is str or value is None:
            return repr(value)
        if cls is tuple or cls is list:
            items = "".join(f"{self.source(item)}, " for item in value)
            return f"({items})" if cls is tuple else f"[{items}]"
        if cls is dict:
            return f"{{{', '.join(f'{self.source(key)}: {self.source(item)}' for key, item in value.items())}}}"
        written: str = value._pydpl_source(self) if hasattr(cls, "_pydpl_source") else self.constant(value)
        return written

    def call(self, function: Callable[..., Any], *arguments: Any) -> str:
        return f"{self.source(function)}({', '.join(map(self.source, arguments))})"

    def define(self, text: str, stage: int, example: Any = None, *, inline: bool = False) -> Variable:
        """Return the variable for a pure expression, which is the same one each time."""
        if text not in self._variables:
            is_named = not inline and stage != DEVICE
            self._variables[text] = Variable(self, self.new_name() if is_named else text, stage, example)
            if is_named:
                self.lines[stage].append(f"{self._variables[text].text} = {text}")
        return self._variables[text]

    def allocated(self, text: str) -> Variable:
        """Return a new variable for an expression that makes something."""
        variable = Variable(self, self.new_name(), ALLOCATED)
        self.lines[ALLOCATED].append(f"{variable.text} = {text}")
        return variable

    def guard(self, text: str, outcome: bool) -> bool:
        if text not in self._guards:
            self._guards.add(text)
            self.lines[ARGUMENT].append(f"if {'not ' * outcome}{text}: return MISSED")
        return outcome


def variables_in(lines: Iterable[str]) -> set[str]:
    return {name for line in lines for name in _VARIABLE.findall(line)}


def without_unused(lines: list[str], used: set[str]) -> list[str]:
    """Drop the assignments that neither a guard nor anything in `used` needs, and add what the others use to it."""
    kept = []
    for line in reversed(lines):
        name = line.partition(" = ")[0]
        if name in used or not _VARIABLE.fullmatch(name):
            kept.append(line)
            used |= variables_in([line])
    return kept[::-1]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines] or ["    pass"]


@functools.lru_cache(maxsize=1024)
def _compiled(source: str) -> types.CodeType:
    return next(each for each in compile(source, "<pydpl plan>", "exec").co_consts if type(each) is types.CodeType)


def function_of(parameters: Iterable[str], lines: Iterable[str], constants: dict[str, Any]) -> Callable[..., Any]:
    source = "\n".join([f"def plan({', '.join(parameters)}):", *indented(lines)])
    # A copy of the code, because the interpreter tunes each to one set of globals.
    return types.FunctionType(_compiled(source).replace(), constants)
