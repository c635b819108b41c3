"""The routines of one kernel: each function is compiled once for each list of argument types it is called with."""

import builtins
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..support.caches import remembered
from ..support.lazy import LazyModule
from . import messages, objects
from .builder import Builder, Intrinsic, UnreachableError, compose, tuple_of
from .code import Code, Location, code_of
from .constants import literal
from .conversion import narrowed, present
from .diagnostics import NestingError, RefusalError
from .ir import Constant, Routine, Value, Variable, inlined_size
from .types import (
    NONE,
    Builtin,
    ExceptionClass,
    Function,
    Instance,
    Namespace,
    Partial,
    Scalar,
    Static,
    Tuple,
    TupleClass,
    Type,
)

if TYPE_CHECKING:
    from . import builtin_calls, lowering
else:  # A run with a warm cache needs neither.
    builtin_calls, lowering = (LazyModule(f"{__package__}.{name}") for name in ("builtin_calls", "lowering"))

MOST_FIELDS = 256
MOST_STATEMENTS = 400_000
MOST_INSTRUCTIONS = 50_000
_DEEPEST_CALL = 64
_MOST_INLINED = 1000
"""Kernels use a function in dozens of places, and the time to optimise them grows faster than their size."""


class Program:
    def __init__(self) -> None:
        self._routines: dict[Any, Routine] = {}
        self._callers: list[Code] = []
        self._statements = 0

    def entry(self, function: Any, *parameters: Type) -> Routine:
        """Compile one of pydpl's own functions as a routine that takes every part of `parameters`."""
        routine = Routine()
        builder = Builder(self, routine, None)
        arguments = [objects.usable(builder.fresh(parameter)) for parameter in parameters]
        routine.parameters = [part for each in arguments for part in each.parts if isinstance(part, Variable)]
        try:
            result = builder.call(function, *arguments)
        except UnreachableError:
            return routine
        except RefusalError as refusal:
            raise refusal.for_user() from None
        except RecursionError:
            raise RefusalError("A function's calls or tuples are nested too deeply to compile").for_user() from None
        routine.result = builder.fresh(result.type)
        builder.assign(routine.result.parts, result.parts)
        builder.append("return", (), routine.result.parts)
        return routine

    def count_statement(self) -> None:
        self._statements += 1
        if self._statements > MOST_STATEMENTS:
            raise RefusalError(f"it is too large: typing it takes more than {MOST_STATEMENTS} steps")

    def limited(self, value: Value) -> Value:
        if isinstance(value.type, Tuple) and (size := _field_count(value.type)) > MOST_FIELDS:
            raise RefusalError(f"a tuple may hold {MOST_FIELDS} values at most, and this has {size}")
        return value

    def call(self, builder: Builder, function: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        result = self._call(builder, objects.usable(present(builder, function)), arguments, keywords)
        return narrowed(builder, result) if builder.where is None and not builder.is_exact else result

    def _call(self, builder: Builder, function: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        match function.type:
            case Function(names=names, code=code):
                captured = dict(zip(names, function.items, strict=True))
                return self._call_python(builder, code, _bind(code, captured, arguments, keywords), None)
            case Static(value=types.FunctionType() as own):
                code = code_of(own.__code__)
                return self._call_python(builder, code, _bind(code, _defaults(own), arguments, keywords), own)
            case Static(value=Intrinsic() as intrinsic):
                return _call_intrinsic(builder, intrinsic, arguments, keywords)
            case Static(value=Scalar() as target) if not keywords:
                return builtin_calls.construct(builder, target, arguments)
            case Builtin(name=name):
                return builtin_calls.call_builtin(builder, name, arguments, keywords)
            case Partial(keywords=names):
                inner, *fixed = function.items
                leading = len(fixed) - len(names)
                if len(arguments) == 1 and not keywords:
                    arguments = objects.spread(arguments, _required(inner.type, names) - leading)
                keywords = {**dict(zip(names, fixed[leading:], strict=True)), **keywords}
                return self.call(builder, inner, fixed[:leading] + arguments, keywords)
            case Instance(cls=cls) if "__call__" in vars(cls):
                return builder.call(vars(cls)["__call__"], function, *arguments, keywords=keywords)
            case Namespace(names=("__call__", *_)):
                return self.call(builder, function.items[0], arguments, keywords)
            case TupleClass(names=names):
                return _named_tuple(function, objects.spread(arguments, len(names) - len(function.items)), keywords)
            case ExceptionClass(slot=slot):
                return messages.raisable(slot, arguments, keywords)
        raise RefusalError(f"{function.type} cannot be called with these arguments")

    def _call_python(
        self, builder: Builder, code: Code, arguments: dict[str, Value], own: types.FunctionType | None
    ) -> Value:
        shapes = tuple(
            (name, value.type, tuple(part if isinstance(part, Constant) else None for part in value.parts))
            for name, value in arguments.items()
        )
        # A failure in pydpl's own code is reported at the user's line, so that line is part of its identity.
        key = (own, builder.where, shapes) if own else (code, shapes)
        routine = self._routines.get(key)
        if routine is None:
            if len(self._callers) >= _DEEPEST_CALL:
                raise RefusalError(
                    "recursion is not supported, nor calls or views nested this deeply. Use a loop", error=NestingError
                )
            self._callers.append(code)
            try:
                outside = own and (lambda name: _global_of(own, name))
                is_exact = own is None or getattr(own, "is_exact", False)
                routine = lowering.Lowering(self, code, arguments, outside, builder.where, is_exact).run()
                self._routines[key] = routine
            finally:
                self._callers.pop()
            size = inlined_size(routine) if own is None else 0
            routine.is_called = size > _MOST_INLINED
            if size > MOST_INSTRUCTIONS:
                reason = f"it is too large: with its calls expanded it has more than {MOST_INSTRUCTIONS} operations"
                raise RefusalError(reason, Location(code.digest, 0))
            routine.origin = (own, tuple(arguments.values())) if own else None
            routine.independent = getattr(own, "independent", False)
            routine.is_rare = getattr(own, "is_rare", False)
        passed = [part for value in arguments.values() for part in value.parts if isinstance(part, Variable)]
        return builder.invoke(routine, passed)


@remembered
def _field_count(held: Type) -> int:
    return max(1, sum(map(_field_count, held.items))) if isinstance(held, Tuple) else 1


def _global_of(own: types.FunctionType, name: str) -> Value:
    return literal(own.__globals__[name] if name in own.__globals__ else getattr(builtins, name))


def _defaults(own: types.FunctionType) -> dict[str, Value]:
    positional = own.__code__.co_varnames[: own.__code__.co_argcount]
    defaults = {
        **dict(zip(positional[::-1], (own.__defaults__ or ())[::-1], strict=False)),
        **(own.__kwdefaults__ or {}),
    }
    return {name: literal(value) for name, value in defaults.items()}


def _required(function: Type, given: Sequence[str]) -> int:
    if not isinstance(function, Function):
        return 0
    positional = function.code.parameters[: function.code.latest.co_argcount]
    return sum(name not in function.names and name not in given for name in positional)


def _bind(
    code: Code, captured: dict[str, Value], arguments: list[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    """Match arguments to parameters. `captured` holds the defaults, under the parameters' names."""
    positional = code.parameters[: code.latest.co_argcount]
    arguments = objects.spread(arguments, sum(name not in captured and name not in keywords for name in positional))
    given = dict(zip(positional, arguments, strict=False))
    if code.takes_varargs:
        given[code.latest.co_varnames[len(code.parameters)]] = tuple_of(arguments[len(positional) :])
    elif len(arguments) > len(positional):
        taken = f"{len(positional)} positional argument{'s' * (len(positional) != 1)}"
        raise _wrong_call(code, f"takes {taken} but is given {len(arguments)}")
    if code.takes_keywords:
        others = {name: value for name, value in keywords.items() if name not in code.parameters}
        keywords = {name: value for name, value in keywords.items() if name not in others}
        collected = compose(Namespace((), tuple(others), "a `**` parameter"), list(others.values()))
        given[code.latest.co_varnames[len(code.parameters) + code.takes_varargs]] = collected
    for name in keywords:
        if name in given or name not in code.parameters:
            raise _wrong_call(code, f"cannot take the keyword `{name}` here")
    bound = {**captured, **given, **keywords}
    if missing := [name for name in code.parameters if name not in bound]:
        received = ", ".join(str(argument.type) for argument in arguments)
        raise _wrong_call(code, f"is given {received or 'nothing'}, which leaves out `{'`, `'.join(missing)}`")
    return bound


def _wrong_call(code: Code, problem: str) -> RefusalError:
    return RefusalError(f"`{code.name}` {problem}", Location(code.digest, 0))


def _call_intrinsic(builder: Builder, called: Intrinsic, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    try:
        called.signature.bind(builder, *arguments, **keywords)
    except TypeError as mismatch:
        raise RefusalError(f"`{called.__name__}` cannot take these arguments: {mismatch}") from None
    return called.lower(builder, *arguments, **keywords) or Value(NONE)


def _named_tuple(cls: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    names = cls.type.names
    fields = dict(zip(names[len(names) - len(cls.items) :], cls.items, strict=True))
    fields |= dict(zip(names, arguments, strict=False)) | keywords
    if len(arguments) > len(names) or set(fields) != set(names) or set(keywords) & set(names[: len(arguments)]):
        raise RefusalError(f"this named tuple takes the fields {', '.join(names)}")
    return compose(Tuple((), names), [fields[name] for name in names])
