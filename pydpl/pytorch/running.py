"""Runs a recipe's kernels on real tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..policies.compiler.ir import code_of_machine
from ..policies.interop.foreign import as_buffer
from ..policies.memory.place import HOST
from ..policies.operands.reading import Stored
from ..policies.support import lazy
from . import kernels
from .memory import Tensor, empty
from .recipes import Recipe, Values

_streams = lazy.LazyModule(f"{__package__}.streams")


class _Start(list[Any]):
    """The parts of an `init` that kernels read from the device, and the tensors in which they find them."""

    tensors: Sequence[Tensor] = ()


def start_of(recipe: Recipe, values: Values) -> list[Any]:
    """Return the parts of an `init` that is one element in tensors. On a GPU that waits for nothing."""
    if recipe.init != "tensors":
        return []
    parts, machines = _Start(), iter(recipe.result.parts)
    for tensor in values.tensors[recipe.of_init]:
        flat = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).reshape(-1).contiguous()
        flat = flat.float() if flat.is_floating_point() and flat.itemsize == 2 else flat
        if recipe.policy is None:
            addresses = range(flat.data_ptr(), flat.data_ptr() + flat.nbytes, flat.itemsize)
            parts += [Stored(code_of_machine(next(machines)), address) for address in addresses]
            parts.tensors = [*parts.tensors, flat]
        else:
            parts += flat.tolist()
    return parts


def launch(kernel: Callable[..., None], recipe: Recipe, *lists: Sequence[Any]) -> None:
    """Call a kernel with lists of tensors or of numbers. The first has tensors, and its last tells the device."""
    if recipe.policy is None:
        return _streams.launch(kernel, lists)
    if recipe.policy._queue.place is not HOST or not lists[0][-1].is_cpu:
        with torch.no_grad():
            lists = tuple([[_with_its_stream(each) for each in items] for items in lists])
    kernel(recipe.policy, *lists)


def _with_its_stream(leaf: Any) -> Any:
    return as_buffer(leaf, "a tensor") if isinstance(leaf, torch.Tensor) else leaf


def new_results(recipe: Recipe, values: Values) -> list[Tensor]:
    shape, device = recipe.result_shape(values), values.tensors[-1].device
    return [empty(shape, field, device) for field in recipe.outputs]


def forward(recipe: Recipe, values: Values) -> list[Tensor]:
    results = new_results(recipe, values)
    launch(kernels.forward(recipe), recipe, *values, start_of(recipe, values), results)
    return results
