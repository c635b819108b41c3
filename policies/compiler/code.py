"""What can be learnt from a code object without compiling it: its identity, and the outside names it uses."""

import builtins
import dataclasses
import dis
import hashlib
import inspect
import linecache
import struct
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from ..support.caches import Table
from ..support.errors import CompileError

MOST_BYTECODE = 256 << 10
_MOST_REMEMBERED = 4096
_OF_A_LITERAL_CALL = (
    "LOAD_CONST",
    "LOAD_SMALL_INT",
    "LOAD_COMMON_CONSTANT",
    "PUSH_NULL",
    "PRECALL",
    "CALL",
    "EXTENDED_ARG",
)


@dataclasses.dataclass
class Usage:
    """How a function uses one name: the attributes it takes, and whether it also uses the object whole."""

    attributes: dict[str, "Usage"] = dataclasses.field(default_factory=dict)
    whole: bool = False

    def names(self) -> set[str]:
        return set(self.attributes).union(*(inner.names() for inner in self.attributes.values()))


class Code:
    """All code objects that compute the same thing, wherever they were written.

    Kernels are cached by `digest`, so moving a function or running its cell again compiles nothing.
    `latest` is the code object seen last, and gives messages their file and line.
    """

    def __init__(self, code: CodeType, digest: str) -> None:
        self.latest = code
        self.digest = digest
        self.inner: list[Code] = []
        self.name = code.co_name
        self.parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.globals: dict[str, Usage] = {}
        self.variables: dict[str, Usage] = {}
        self._unowned: set[str] = set()
        self.stores = False
        """Whether it may change an array: by assigning to a subscript, or by an operator or method in place."""
        self.is_generator = code.co_name == "<genexpr>"
        self.is_comprehension = code.co_name.endswith(("comp>", "genexpr>"))
        self.raises_values = False
        """Whether it may raise an exception whose arguments are not literals."""
        self._collect_usage(code, frozenset((*self.parameters, *code.co_freevars)))

    def _collect_usage(self, code: CodeType, visible: frozenset[str]) -> None:
        chain: Usage | None = None
        is_literal_exception = False
        for instruction in dis.get_instructions(code):
            operation, argument = instruction.opname, instruction.argval
            self.stores |= operation in ("STORE_SUBSCR", "STORE_SLICE")
            self.stores |= operation == "BINARY_OP" and instruction.argrepr.endswith("=")
            self.stores |= operation in ("LOAD_ATTR", "LOAD_METHOD") and argument in ("fill", "sort")
            is_literal_exception &= not instruction.is_jump_target
            self.raises_values |= operation == "RAISE_VARARGS" and not is_literal_exception
            if operation not in _OF_A_LITERAL_CALL:
                is_global_class = operation == "LOAD_GLOBAL" and isinstance(vars(builtins).get(argument), type)
                is_literal_exception = is_global_class or operation == "LOAD_ASSERTION_ERROR"
            is_literal_exception |= operation == "LOAD_COMMON_CONSTANT" and instruction.argrepr.endswith("Error")
            if operation == "EXTENDED_ARG":
                continue
            if operation in ("LOAD_ATTR", "LOAD_METHOD") and (chain is None or instruction.is_jump_target):
                self._unowned.add(argument)
            if chain is not None and operation in ("LOAD_ATTR", "LOAD_METHOD"):
                # At a jump target the attribute may be another value's, as in `(a if c else b).x`.
                chain.whole |= instruction.is_jump_target
                chain = chain.attributes.setdefault(argument, Usage())
                continue
            if chain is not None:
                chain.whole = True
            chain = None
            if operation == "LOAD_GLOBAL" and not is_injected(argument):
                chain = self.globals.setdefault(argument, Usage())
            elif "LOAD_FAST" in operation or operation == "LOAD_DEREF":
                *others, last = argument if isinstance(argument, tuple) else (argument,)
                for name in visible.intersection(others):
                    self.variables.setdefault(name, Usage()).whole = True
                if last in visible:
                    chain = self.variables.setdefault(last, Usage())
        for inner in inner_code(code):
            self._collect_usage(inner, visible.intersection(inner.co_freevars))

    def attributes_of_arguments(self, skipping: int) -> set[str]:
        """Return the attributes that it may take of objects passed to it, after so many leading parameters."""
        passed = (self.variables.get(name, Usage()) for name in self.parameters[skipping:])
        return self._unowned.union(*(usage.names() for usage in passed))

    @property
    def takes_varargs(self) -> bool:
        return bool(self.latest.co_flags & inspect.CO_VARARGS)

    @property
    def takes_keywords(self) -> bool:
        return bool(self.latest.co_flags & inspect.CO_VARKEYWORDS)

    def __repr__(self) -> str:
        return self.digest


class Location(NamedTuple):
    """A line of a user's function, counted from the function's first."""

    digest: str
    offset: int

    def __str__(self) -> str:
        if (known := _by_digest.get(self.digest)) is None:
            return "In a function that pydpl no longer remembers"
        code = known.latest
        line = code.co_firstlineno + self.offset
        text = linecache.getline(code.co_filename, line).strip()
        return f'File "{code.co_filename}", line {line}, in {code.co_name}' + (f"\n    {text}" if text else "")


_by_digest: weakref.WeakValueDictionary[str, Code] = weakref.WeakValueDictionary()
_by_object: dict[CodeType, Code] = Table()
"""Bounded, because the same function at another line is another key."""


def code_of(code: CodeType) -> Code:
    known = _by_object.get(code)
    if known is None:
        if len(code.co_code) > MOST_BYTECODE:
            raise CompileError(
                f"Cannot compile this function: it is too large, with more than {MOST_BYTECODE:,} bytes of bytecode.\n"
                f'  File "{code.co_filename}", line {code.co_firstlineno}, in {code.co_name}'
            )
        if len(_by_object) >= _MOST_REMEMBERED:
            _by_object.clear()
        digest = hashlib.sha256(repr(_essence(code)).encode()).hexdigest()[:32]
        known = _by_object[code] = _by_digest.get(digest) or _by_digest.setdefault(digest, Code(code, digest))
        known.inner = list(map(code_of, inner_code(code)))
    known.latest = code
    return known


def is_injected(name: str) -> bool:
    """Whether pytest made this name while rewriting an `assert`. No Python source can spell one."""
    return name.startswith("@py")


def inner_code(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


def _essence(value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(repr(_essence(each)) for each in value)
    if isinstance(value, tuple):
        return tuple(map(_essence, value))
    if isinstance(value, float | complex):  # The text of a NaN does not show its sign.
        return [repr(value), struct.pack("dd", value.real, value.imag)]
    if not isinstance(value, CodeType):
        return value
    return (
        (value.co_name, value.co_code, value.co_exceptiontable, value.co_flags & ~inspect.CO_NESTED),
        (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount),
        (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars),
        [_essence(constant) for constant in value.co_consts],
        [(start, line and line - value.co_firstlineno) for start, _, line in value.co_lines()],
    )
