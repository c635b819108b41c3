"""The routines of one kernel: each function is compiled once for each list of argument types it is called with."""

import builtins
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..support.caches import Table, remembered
from ..support.lazy import LazyModule
from . import journals, library, messages, objects
from .builder import Builder, Intrinsic, UnreachableError, compose, tuple_of
from .code import Code, Location, code_of
from .constants import literal
from .conversion import narrowed, present
from .diagnostics import AssignedFieldError, NestingError, RefusalError
from .ir import Constant, Routine, Value, Variable, copy_of, inlined_size
from .origins import SizeNeededError, parameters_behind, same_as_parameters
from .types import (
    NONE,
    Builtin,
    ClassNames,
    ExceptionClass,
    Function,
    Instance,
    Mapping,
    Member,
    Namespace,
    Partial,
    Scalar,
    Static,
    Tuple,
    TupleClass,
    Type,
)

if TYPE_CHECKING:
    from . import builtin_calls, classes, heap, lending, lowering
else:  # A run with a warm cache needs none of them.
    builtin_calls, classes, heap, lending, lowering = (
        LazyModule(f"{__package__}.{name}") for name in ("builtin_calls", "classes", "heap", "lending", "lowering")
    )

MOST_FIELDS = 256
MOST_STATEMENTS = 400_000
MOST_INSTRUCTIONS = 50_000
_OF_WHOLE_ELEMENTS = ("len", *(f"operator.{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge")))
"""To an algorithm, arrays are equal or ordered as tuples are."""
_DEEPEST_CALL = 64
_MOST_INLINED = 1000
"""Kernels use a function in dozens of places, and the time to optimise them grows faster than their size."""


_WORTH_KEEPING = 200
_costly: dict[Any, Routine] = Table()
"""One call has a function in many programs, to find its types and for each kernel. A long one is typed only once."""


class Program:
    is_differentiating = False
    """If so, no small array goes to memory, because stores cannot be differentiated."""

    def __init__(self) -> None:
        self.assigned_attributes: set[str] = set()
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
        except AssignedFieldError as field:
            self.assigned_attributes.update(field.args)
            self._routines.clear()
            return self.entry(function, *parameters)
        except RefusalError as refusal:
            error = refusal.for_user()
            if isinstance(refusal, SizeNeededError):
                error.needed_parts = parameters_behind(routine, refusal.operands)  # type: ignore[attr-defined]
            raise error from None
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
        if builder.is_kernel and _needs_heap(function.type, arguments) and not keywords:
            return self._call(builder, Value(Static(library.arrays.apply)), [function, *arguments], {})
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
            case Static(value=Member() as enum) if len(arguments) == 1 and not keywords:
                return classes.member_with(builder, enum, arguments[0])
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
                if cls is journals.Journal:
                    arguments = [objects.shown(builder, each) for each in arguments]
                return builder.call(vars(cls)["__call__"], function, *arguments, keywords=keywords)
            case Namespace(names=("__call__", *_)):
                return self.call(builder, function.items[0], arguments, keywords)
            case TupleClass(names=names):
                arguments = objects.spread(arguments, len(names) - len(function.items))
                return classes.construct(builder, function, arguments, keywords)
            case Tuple(names=ClassNames()) if (method := classes.special(builder, function, "call")) is not None:
                return self.call(builder, method, arguments, keywords)
            case ExceptionClass(slot=slot):
                return messages.raisable(slot, arguments, keywords)
        raise RefusalError(f"{function.type} cannot be called with these arguments")

    def _key_anywhere(self, key: Any) -> Any:
        return key, self.is_differentiating, frozenset(self.assigned_attributes)

    def _call_python(
        self, builder: Builder, code: Code, arguments: dict[str, Value], own: types.FunctionType | None
    ) -> Value:
        lent: dict[str, str] = {}
        if not builder.is_kernel and lending.has_homes(arguments.values()):
            arguments, lent = lending.lend(builder, arguments)
        is_users = own is None or own is library.arrays.apply
        is_exact = own is None or getattr(own, "is_exact", False)
        manner = lowering.Manner(
            builder.where, is_exact, builder.is_kernel and not is_users, builder.is_kernel and is_users
        )
        shapes = tuple(
            (name, value.type, tuple(part if isinstance(part, Constant) else None for part in value.parts))
            for name, value in arguments.items()
        )
        # A failure in pydpl's own code is reported at the user's line, so that line is part of its identity.
        key = (own, manner, shapes) if own else (code, builder.is_kernel, shapes)
        passed = [part for value in arguments.values() for part in value.parts if isinstance(part, Variable)]
        routine = self._routines.get(key)
        if routine is None and manner.is_called_by_kernel and (known := _costly.get(self._key_anywhere(key))):
            routine = self._routines[key] = copy_of(known, {})
        if routine is None:
            statements = self._statements
            if len(self._callers) >= _DEEPEST_CALL:
                raise RefusalError(
                    "recursion is not supported, nor calls or views nested this deeply. Use a loop", error=NestingError
                )
            self._callers.append(code)
            try:
                outside = own and (lambda name: _global_of(own, name))
                routine = self._routines[key] = lowering.Lowering(self, code, arguments, outside, manner).run()
            except SizeNeededError as need:
                need.operands = {passed[position] for position in need.positions}
                raise
            except heap.ReplanError as need:
                raise heap.ReplanError(lent[need.home], **need.change) from None
            finally:
                self._callers.pop()
            size = inlined_size(routine) if is_users else 0
            routine.is_called = size > _MOST_INLINED
            if size > MOST_INSTRUCTIONS:
                reason = f"it is too large: with its calls expanded it has more than {MOST_INSTRUCTIONS} operations"
                raise RefusalError(reason, Location(code.digest, 0))
            routine.origin = (own, tuple(arguments.values())) if own else None
            routine.independent = getattr(own, "independent", False)
            routine.is_rare = getattr(own, "is_rare", False)
            if manner.is_called_by_kernel and self._statements - statements > _WORTH_KEEPING:
                _costly[self._key_anywhere(key)] = copy_of(routine, {})
        result = builder.invoke(routine, passed)
        if routine.wishes:
            wished = same_as_parameters(routine, routine.wishes)
            builder.routine.wishes.update(passed[position] for position in wished)
        if builder.is_kernel:
            return result
        if routine.steering:
            pairs = zip(routine.parameters, passed, strict=True)
            builder.heap.prefer_constant([given for parameter, given in pairs if parameter in routine.steering])
        is_plain = not lent and not heap.homes_in(result.type)
        return result if is_plain else lending.take_back(builder, result, lent)


def _needs_heap(function: Type, arguments: list[Value]) -> bool:
    """Whether a kernel's call of something that is not a user's Python function may make small arrays."""
    if isinstance(function, TupleClass):
        return isinstance(function.names, ClassNames)
    if isinstance(function, Builtin):
        if function.name in _OF_WHOLE_ELEMENTS or (function.name in ("min", "max") and len(arguments) > 1):
            return False
        return function.name in builtin_calls.MAKE_ARRAYS or any(_has_arrays(each.type) for each in arguments)
    is_cast = isinstance(function, Static) and isinstance(function.value, Scalar)
    return is_cast and any(_has_arrays(each.type) for each in arguments)


@remembered
def _has_arrays(kind: Type) -> bool:
    return objects.is_array(kind) or (isinstance(kind, Tuple) and any(map(_has_arrays, kind.items)))


@remembered
def _field_count(held: Type) -> int:
    return max(1, sum(map(_field_count, held.items))) if isinstance(held, Tuple) and not objects.is_array(held) else 1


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
    if code.is_generator:
        return {**captured, positional[0]: arguments[0], **keywords}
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
        collected = compose(Mapping((), tuple(map(literal, others))), list(others.values()))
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
