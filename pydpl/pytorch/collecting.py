"""Takes the tensors and numbers out of a call's functions and `init`, and makes a recipe of what is left."""

import functools
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..algorithms.maps import copy
from ..policies.calls.auto import auto
from ..policies.calls.policy import Policy, par
from ..policies.calls.results import user_array
from ..policies.compiler.code import code_of
from ..policies.compiler.types import PY_FLOAT, PY_INT, Function, Tuple, Type, field_names, scalar_type
from ..policies.interop import tensors
from ..policies.interop.containers import refuse_gradients
from ..policies.interop.foreign import is_array
from ..policies.memory.buffer import Buffer
from ..policies.operands import ranges
from ..policies.operands.capture import Captured, walk
from ..policies.operands.reading import Reading, resolved
from ..policies.support.errors import AccessError
from . import inference, operators
from .memory import Shape, Tensor, empty, from_numpy, numpy_type, same_shape, torch_type
from .recipes import (
    CONSTANT,
    INTEGER,
    RANGE,
    REAL,
    TENSOR,
    Field,
    Recipe,
    Snapshot,
    Values,
    fields_of,
    is_one_field,
    nested,
)

if TYPE_CHECKING:
    from .sources import Source


class _Capturing(Reading):
    def __init__(self) -> None:
        super().__init__(lambda future: future.result())
        self.whole: list[Buffer] = []
        """Those that stand for a tensor, and not for some view of it."""

    def array(self, at: str, array: Any, label: str) -> Buffer:
        if not isinstance(array, torch.Tensor):
            return super().array(at, array, label)
        refuse_gradients(array, label)
        if tensors.is_tracked(array):
            ones = (1,) * array.dim()
            buffer = Buffer(0, ones, ones, tensors.dtype_of_dense(array, label), array, label=label)
        else:
            buffer = super().array(at, array, label)
        self.whole.append(buffer)
        return buffer


def as_captured(number: Any) -> Any:
    """Return a symbolic number as something that a function may capture, and anything else as it is."""
    if isinstance(number, torch.SymInt | torch.SymFloat):
        return Captured(PY_INT if isinstance(number, torch.SymInt) else PY_FLOAT, [number])
    return number


def _without_symbols(init: Any) -> Any:
    return tuple(map(_without_symbols, init)) if type(init) is tuple else as_captured(init)


def _has_arrays(init: Any) -> bool:
    return any(map(_has_arrays, init)) if isinstance(init, tuple) else is_array(init)


@functools.cache
def _untyped(*fields: Any, **options: Any) -> tuple[Recipe, bool]:
    """Return it, and whether the size of some small array depends on what its functions capture."""
    recipe = Recipe(*fields, **options).changed()
    return recipe, inference.with_sizes(recipe, inference.example_values(recipe)) is not recipe


@functools.cache
def _typed(recipe: Recipe, init: Type | None, out: Type | None) -> Recipe:
    return recipe.changed(result=inference.result_type(recipe, init, out))


def _policy_for(policy: Policy, device: Any) -> Policy | None:
    """Return the blocking policy that runs the kernels, or None for the current stream of the tensors' GPU."""
    if policy._follows_data:
        return None if device.type == "cuda" else par
    is_own = not policy._queue.is_team and policy._queue.place.name == str(device)
    return None if is_own else policy._variant(policy._is_strict, False)


class Collector:
    """Gathers what one call needs, on the device where it runs."""

    def __init__(self, policy: Policy, device: Any) -> None:
        self.device, self._is_strict, self._policy = device, policy._is_strict, _policy_for(policy, device)
        self._captured: list[Tensor] = []
        self._integers: list[int] = []
        self._reals: list[float] = []
        self._boxed: tuple[int, ...] = ()

    def snapshot(self, value: Any, name: str) -> Snapshot:
        kind, leaves = walk(value, name, reading := _Capturing(), "")
        return Snapshot(kind, tuple(self._reference(leaf, reading) for leaf in leaves))

    def function(self, value: Any, name: str) -> Snapshot:
        if type(value) is types.FunctionType and not (value.__closure__ or value.__defaults__ or value.__kwdefaults__):
            code = code_of(value.__code__)
            if not (code.globals or code.raises_values):
                return Snapshot(Function((), (), code), ())
        if not callable(value) and type(value) is not Captured:
            raise TypeError(f"`{name}` must be a function, not {type(value).__name__}.")
        return self.snapshot(value, name)

    def _reference(self, leaf: Any, reading: _Capturing) -> tuple[str, Any]:
        if isinstance(leaf, Buffer) and leaf.owner is not None:  # One with no owner is a journal's placeholder.
            if any(leaf is each for each in reading.whole):
                self._captured.append(self.here(leaf.owner, leaf.label))
            elif isinstance(leaf.owner, torch.Tensor) and tensors.is_tracked(leaf.owner):
                raise TypeError("A function that PyTorch traces or captures cannot capture a view. Capture its tensor.")
            else:
                self._captured.append(self.copied(user_array(leaf), leaf.label))
            return TENSOR, len(self._captured) - 1
        if isinstance(leaf, range):
            self._integers += len(leaf), leaf.start, leaf.step
            return RANGE, len(self._integers) - 3
        if isinstance(leaf, torch.SymInt) or (type(leaf) is int and leaf < 2**63):
            self._integers.append(leaf)
            return INTEGER, len(self._integers) - 1
        if isinstance(leaf, torch.SymFloat):
            self._boxed += (len(self._captured),)
            self._captured.append(torch.ones((), dtype=torch.float64, device="cpu") * leaf)
            return REAL, -len(self._boxed)
        if type(leaf) is float:
            self._reals.append(leaf)
            return REAL, len(self._reals) - 1
        return CONSTANT, leaf

    def here(self, tensor: Tensor, label: str) -> Tensor:
        if tensor.device == self.device:
            return tensor
        if self._is_strict:
            raise AccessError(f"{label} is on {tensor.device}, which a strict policy on {self.device} cannot reach.")
        return tensor.to(self.device)

    def copied(self, operand: Any, label: str) -> Any:
        """Return another library's array, or a view, as tensors. PyTorch would not notice the original's changes."""
        source = ranges.as_input(operand, label.strip("`"))
        element, home = ranges.stored_type(source.element), source.home.place.device if source.home else None
        if home is not None and home.backend == "cuda":
            made = [empty(source.shape, field, home.id) for field in fields_of(element)]
            copy(auto, operand, out=nested(element, iter(made)))
        else:  # A tensor that is made while tracing has no memory, unless it is a constant.
            arrays = [np.empty((*source.shape, *field.row), field.dtype) for field in fields_of(element)]
            copy(auto, operand, out=nested(element, iter(arrays)))
            made = list(map(from_numpy, arrays))
        return nested(element, (each.to(self.device) if home is None else self.here(each, label) for each in made))

    def _as_tensors(self, init: Any) -> Any:
        if isinstance(init, tuple):
            return ranges.tuple_like(init, [self._as_tensors(resolved(item)) for item in init])
        if isinstance(init, torch.Tensor):
            return self.here(init, "`init`") if init.dim() else init.to(self.device)
        return self.copied(init, "`init`") if is_array(init) else init

    def _type_of(self, given: Any) -> Type:
        """For an `init` or an `out`, whose shape is of no account here."""
        if isinstance(given, tuple):
            return Tuple(tuple(map(self._type_of, given)), field_names(type(given)))
        if isinstance(given, torch.Tensor):
            return scalar_type(tensors.dtype_of_dense(given, "`init` or `out`"))
        return ranges.as_element(_without_symbols(given), "init").type

    def _starts(self, init: Any, element: Any, lines: Shape, kept: Shape) -> Iterator[tuple[Tensor, Field]]:
        """Yield `init` for each field of the result, in that field's dtype."""
        if not is_one_field(element):
            items = init if isinstance(init, tuple) else [init] * len(element.items)
            for pair in zip(items, element.items, strict=True):
                yield from self._starts(*pair, lines, kept)
            return
        (field,) = fields_of(element)
        if not isinstance(init, torch.Tensor):
            number, is_symbol = init.item() if isinstance(init, np.generic) else init, isinstance(init, torch.SymFloat)
            init = torch.full((), 1 if is_symbol else number, dtype=torch_type(field.dtype), device=self.device)
            init = init * number if is_symbol else init  # `full` would hold the graph to one value.
        if kept and same_shape(init.shape, (*kept, *field.row)):
            init = init.reshape((*lines, *field.row))
        if not any(same_shape(given := tuple(init.shape), each) for each in ((), field.row, (*lines, *field.row))):
            wanted = f"one start for each line, of shape {(*lines, *field.row)}, or " * bool(lines)
            raise ValueError(f"`init` has shape {given}. Pass {wanted}one element.")
        yield init.to(torch_type(field.dtype)), field

    def apply(
        self,
        algorithm: str,
        source: "Source",
        *guides: Tensor,
        op: Any = None,
        init: Any = None,
        out: Any = None,
        lines: Shape = (),
        kept: Shape = (),
        size: Any = None,
        **options: Any,
    ) -> Any:
        """Call the operator. `guides` are indices or offsets, and an `init` may have the shape `lines` or `kept`."""
        op, init = None if op is None else self.function(op, "op"), resolved(init)
        starts = self._as_tensors(init) if init is not None and _has_arrays(init) else None
        numbers = None if init is None or starts is not None else self.snapshot(_without_symbols(init), "init")
        captured = tuple((numpy_type(each), each.dim()) for each in self._captured)
        init_type = numbers.type if numbers else None if starts is None else self._type_of(starts)
        fields = algorithm, self._policy, captured, source.tree, len(source.shape), op, numbers
        recipe, has_sizes = _untyped(*fields, boxed=self._boxed, **options)
        recipe = inference.with_sizes(recipe, Values(self._captured, self._integers, ())) if has_sizes else recipe
        recipe = _typed(recipe, init_type, None if out is None else self._type_of(out))
        given = [*self._captured, *source.tensors, *guides]
        if starts is not None:
            by_field = list(self._starts(starts, recipe.result, lines, kept))
            is_per_line = any(tensor.dim() > len(field.row) for tensor, field in by_field)
            for tensor, field in by_field:
                shape = *lines * is_per_line, *field.row
                given.append(tensor if same_shape(tensor.shape, shape) else tensor.expand(shape))
            recipe = recipe.changed(init="per line" if is_per_line else "tensors")
        if len(given) == len(self._captured):  # The last tensor tells the operator its device.
            given.append(torch.empty(0, device=self.device))
        integers = [*self._integers, *[size] * (size is not None), *source.shape]
        values = Values(given, integers, self._reals)
        return nested(recipe.result, iter(operators.run(recipe, values)))
