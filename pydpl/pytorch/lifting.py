"""Finds the tensors and symbolic numbers in a call that `torch.compile` is tracing, and in what its functions capture.

A function that was made while tracing has no Python object, and PyTorch offers no public way to look into it. So this
file, alone in pydpl, uses the tracer's own classes. Everything is read through the tracer, which therefore guards it.
"""

import argparse
import copy
import enum
import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo import variables
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.types import FrameAction, FrameExecStrategy

from ..policies.calls.policy import Policy
from ..policies.compiler.code import Usage, code_of
from ..policies.operands.capture import WHOLE, Captured
from .collecting import as_captured

Remake = Callable[[Sequence[Any]], Any]
"""Makes a value again, from the inputs of the graph's node."""
_OBJECTS = variables.UserDefinedObjectVariable, variables.UserDefinedClassVariable, variables.PythonModuleVariable
_SYMBOLS: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float}
_AS_OWNER = Usage(whole=True)
"""Of an object that its own method uses whole."""
_LIBRARIES = frozenset((*sys.stdlib_module_names, "ml_dtypes", "numba", "numpy", "pandas", "pydpl", "torch"))


def _from_library(value: Any) -> bool:
    named = value if isinstance(value, type | types.FunctionType) else type(value)
    name = value.__name__ if isinstance(value, types.ModuleType) else named.__module__
    return (name or "").lstrip("_").partition(".")[0] in _LIBRARIES


@functools.cache
def _reader(cells: tuple[str, ...], outer: tuple[str, ...]) -> types.CodeType:
    """Return the code of a function that has these cells, and returns their values and those of some globals."""
    scope: dict[str, Any] = {}
    exec(f"def make({', '.join(cells)}): return lambda: ({''.join(f'{each}, ' for each in (*cells, *outer))})", scope)
    return scope["make"](*cells).__code__


def _is_data(owner: Any, name: str) -> bool:
    found = inspect.getattr_static(owner, name)
    return name in getattr(owner, "__dict__", ()) or inspect.ismemberdescriptor(found) or not hasattr(found, "__get__")


def _plain_list(items: list[Any]) -> list[Any]:
    """A list becomes a constant tensor, so its numbers cannot stay symbols."""
    numbers = (each.leaves[0] if type(each) is Captured else each for each in items)
    return [_SYMBOLS[type(each)](each) if type(each) in _SYMBOLS else each for each in numbers]


def _is_real_view(cls: type) -> bool:
    return hasattr(cls, "_pydpl_frozen")


class Lifting:
    def __init__(self, context: Any, view_class: type) -> None:
        self._tracer = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
        self._view_class, self._inputs, self._open = view_class, list[Any](), list[Any]()

    @staticmethod
    def leave_alone(code: types.CodeType) -> None:
        """Keep the tracer out of a function, and of all that it calls, where it runs outside a graph."""
        torch._C._dynamo.eval_frame.set_code_exec_strategy(code, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))

    def of_local(self, name: str) -> Remake:
        return self._lift(self._tracer.symbolic_locals[name], WHOLE)

    @property
    def has_tensors(self) -> bool:
        """NumPy's arrays, which the tracer also takes for tensors, do not count."""
        arrays = [each for each in self._inputs if isinstance(each, variables.TensorVariable)]
        return not all(isinstance(each, variables.NumpyNdarrayVariable) for each in arrays)

    def example_inputs(self) -> list[Any]:
        """For what has no tensors. The graph then holds for these numbers alone."""
        return [each.evaluate_expr() for each in self._inputs]

    def set_local(self, name: str, first: Any, with_inputs: bool) -> None:
        """Make a variable of the traced function a tuple, which starts with a constant."""
        items = [variables.ConstantVariable.create(first), *self._inputs * with_inputs]
        self._tracer.symbolic_locals[name] = variables.TupleVariable(items)

    def _attribute(self, owner: Any, name: str) -> Any:
        return owner.var_getattr(self._tracer, name)

    def _all(self, items: Sequence[Any], make: Callable[[list[Any]], Any]) -> Remake:
        remakes = [self._lift(item, WHOLE) for item in items]
        return lambda inputs: make([each(inputs) for each in remakes])

    def _named(self, items: dict[Any, Any], usages: Callable[[Any], Usage] = lambda name: WHOLE) -> Remake:
        remakes = {name: self._lift(item, usages(name)) for name, item in items.items()}
        return lambda inputs: {name: each(inputs) for name, each in remakes.items()}

    def _lift(self, traced: Any, usage: Usage) -> Remake:
        traced = traced.realize()
        if isinstance(traced, variables.TensorVariable | variables.SymNodeVariable):
            return self._input(traced)
        if isinstance(traced, variables.UserMethodVariable):
            return self._method(traced)
        if isinstance(traced, variables.NestedUserFunctionVariable | variables.UserFunctionVariable):
            return self._function(traced)
        if isinstance(traced, variables.FunctoolsPartialVariable):
            leading, keywords = self._all([traced.func, *traced.args], list), self._named(traced.keywords)
            return lambda inputs: functools.partial(*leading(inputs), **keywords(inputs))
        cls = _class_of(traced)
        if cls is slice and hasattr(traced, "items"):
            return self._all(traced.items, lambda bounds: slice(*bounds))
        if issubclass(cls, tuple | list):
            make = (lambda items: cls(*items)) if hasattr(cls, "_fields") else _plain_list if cls is list else tuple
            return self._all(traced.unpack_var_sequence(self._tracer), make)
        if cls is dict:
            return self._named(traced.keys_as_python_constant())
        if _is_real_view(cls):
            return self._view(traced, cls)
        if isinstance(traced, _OBJECTS):
            return self._object(traced, traced.value, usage)
        # For NumPy's dtypes and functions, the tracer's own constant would be one of PyTorch's.
        value = traced.value if isinstance(traced, variables.NumpyVariable) else traced.as_python_constant()
        return lambda inputs: value

    def _input(self, traced: Any) -> Remake:
        self._inputs.append(traced)
        position, is_captured = len(self._inputs) - 1, bool(self._open)

        def remake(inputs: Sequence[Any]) -> Any:
            value = inputs[position]
            return bool(value) if isinstance(value, torch.SymBool) else as_captured(value) if is_captured else value

        return remake

    def _view(self, traced: Any, cls: type) -> Remake:
        call = self._lift(self._attribute(traced, "_call"), WHOLE)
        if cls is self._view_class:
            keywords = self._lift(self._attribute(traced, "keywords"), WHOLE)
        elif traced.value._call[0] in ("iota", "stencil"):  # Its `_call` does not tell all.
            return self._constant(traced, traced.value)
        else:
            keywords = self._named({})
        return lambda inputs: self._view_class(call(inputs), keywords(inputs))

    def _constant(self, traced: Any, value: Any) -> Remake:
        if traced.source is not None:
            install_guard(traced.source.make_guard(GuardBuilder.ID_MATCH))
        return lambda inputs: value

    def _object(self, traced: Any, value: Any, usage: Usage) -> Remake:
        is_layer = isinstance(value, torch.nn.Module)
        is_settings = is_layer or isinstance(value, types.SimpleNamespace | argparse.Namespace)
        if isinstance(value, Policy | enum.Enum) or (_from_library(value) and not is_settings):
            return self._constant(traced, value)
        if not usage.whole:
            items = {name: self._attribute(traced, name) for name in usage.attributes}
            attributes = self._named(items, usage.attributes.__getitem__)
            return lambda inputs: types.SimpleNamespace(**attributes(inputs))
        if isinstance(value, type | types.ModuleType) or is_layer:
            return self._constant(traced, value)
        if callable(value) and usage is not _AS_OWNER:
            return self._lift(self._attribute(traced, "__call__"), WHOLE)
        names = [name for name in dir(value) if not name.startswith("__") and _is_data(value, name)]
        names += self._tracer.output.side_effects.store_attr_mutations.get(traced, ())
        fields = self._named({name: self._attribute(traced, name) for name in names})

        def remake(inputs: Sequence[Any]) -> Any:
            made = object.__new__(type(value))
            for name, field in fields(inputs).items():
                object.__setattr__(made, name, field)
            return made

        return remake if names else self._constant(traced, value)

    def _method(self, traced: Any) -> Remake:
        code = code_of(traced.fn.__code__)
        source = getattr(traced, "source_fn", None)
        function = self._function(variables.UserFunctionVariable(traced.fn, source=source))
        self._open.append(None)
        usage = code.variables.get(code.parameters[0], Usage())
        owner = self._lift(traced.obj, _AS_OWNER if usage.whole else usage)
        self._open.pop()
        return lambda inputs: types.MethodType(function(inputs), owner(inputs))

    def _function(self, traced: Any) -> Remake:
        source, scope = traced.get_code(), traced.get_globals()
        if not isinstance(traced, variables.NestedUserFunctionVariable) and _from_library(traced.fn):
            return self._constant(traced, traced.fn)
        if self._open.count(source) > 8:
            raise TypeError(f"`{source.co_name}` refers to itself, and recursion is not supported. Use a loop.")
        code = code_of(source)
        outer = tuple(name for name in code.globals if name in scope)
        if isinstance(traced, variables.NestedUserFunctionVariable):
            reader = copy.copy(traced)
            reader.code = variables.ConstantVariable.create(_reader(source.co_freevars, outer))
            reader.defaults = reader.kwdefaults = None
            given = [each or variables.ConstantVariable.create(None) for each in (traced.defaults, traced.kwdefaults)]
        else:
            function = types.FunctionType(_reader(source.co_freevars, outer), scope, closure=traced.fn.__closure__)
            reader = variables.UserFunctionVariable(function, source=traced.source)
            given = [self._attribute(traced, name) for name in ("__defaults__", "__kwdefaults__")]
        found = reader.call_function(self._tracer, [], {}).unpack_var_sequence(self._tracer)
        self._open.append(source)
        usages = {name: code.variables.get(name, WHOLE) for name in source.co_freevars} | code.globals
        captures = self._named(dict(zip((*source.co_freevars, *outer), found, strict=True)), usages.__getitem__)
        defaults = self._all(given, list)
        self._open.pop()

        def remake(inputs: Sequence[Any]) -> Any:
            values = captures(inputs)
            cells = tuple(types.CellType(values.pop(name)) for name in source.co_freevars)
            made = types.FunctionType(source, values, closure=cells)
            made.__defaults__, made.__kwdefaults__ = defaults(inputs)
            return made

        return remake


def _class_of(traced: Any) -> type:
    try:
        return traced.python_type()
    except NotImplementedError:
        return object
