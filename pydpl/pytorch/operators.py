"""The two operators that PyTorch knows: `pydpl::run`, and its backward pass.

Going through PyTorch's dispatcher takes longer than a small kernel. So where nothing is watching the operators, and the
tensors are plain ones, the same functions are called directly.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NoReturn

import torch

from ..policies.support.errors import CompileError
from . import gradients, inference, running
from .backward import Backward
from .memory import Tensor
from .recipes import SCANS, Recipe, Values, recipe_named

_CALL = "str recipe, Tensor[] tensors, SymInt[] integers, float[] reals"
_PLAIN_CLASSES = torch.Tensor, torch.nn.Parameter
_library = torch.library.Library("pydpl", "DEF")
_library.define(f"run({_CALL}) -> Tensor[]", tags=[torch.Tag.pt2_compliant_tag])
_library.define(
    f"run_backward({_CALL}, Tensor[] results, Tensor[] gradients, bool[] given, bool[] wanted) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag],
)
_run, _run_backward = torch.ops.pydpl.run.default, torch.ops.pydpl.run_backward.default


def _is_unwatched(tensors: Sequence[Tensor]) -> bool:
    """A tensor whose memory does not hold its values as they are, such as a lazy conjugate, needs the dispatcher."""
    if torch._C._len_torch_dispatch_stack():
        return False
    for each in tensors:
        if type(each) not in _PLAIN_CLASSES or each.is_conj() or each.is_neg() or not each.data_ptr():
            return False
    return True


@functools.cache
def _require_derivatives(recipe: Recipe, wanted: tuple[bool, ...]) -> None:
    if recipe.algorithm != "gather" and any(field.is_inexact for field in recipe.outputs):
        gradients.require_derivatives(recipe, wanted[recipe.of_source])


@functools.cache
def _require_no_writes(recipe: Recipe) -> None:
    if inference.writes_operands(recipe):
        raise CompileError(
            "A function that PyTorch differentiates, traces or captures cannot write to a row or a captured array. "
            "Change a `.copy()` of it, and return that."
        )


def run(recipe: Recipe, values: Values) -> Sequence[Tensor]:
    tensors, integers, reals = values
    if torch.is_grad_enabled() and any(wanted := tuple([each.requires_grad for each in tensors])):
        _require_derivatives(recipe, wanted)
    _require_no_writes(recipe)
    if torch._C._are_functorch_transforms_active() or torch._C._get_tracing_state():
        raise RuntimeError("pydpl does not work under torch.func or torch.jit. Use torch.autograd and torch.compile.")
    if _is_unwatched(tensors):
        return Pydpl.apply((recipe, integers, reals), *tensors)
    return _run(recipe.name, tensors, integers, reals)


def _forward(name: str, tensors: list[Tensor], integers: list[int], reals: list[float]) -> list[Tensor]:
    recipe = recipe_named(name)
    return running.forward(recipe, recipe.unboxed(Values(tensors, integers, reals)))


def _forward_shapes(name: str, tensors: list[Tensor], integers: list[int], reals: list[float]) -> list[Tensor]:
    return running.new_results(recipe_named(name), Values(tensors, integers, reals))


def _gradients(
    recipe: Recipe, values: Values, results: list[Tensor], seeds: list[Tensor], given: Any, wanted: Any
) -> list[Tensor]:
    of_source, of_init = tuple(wanted[recipe.of_source]), wanted[recipe.of_init]
    found = Backward(recipe, recipe.unboxed(values), tuple(given), of_source, any(of_init)).run(results, seeds)
    totals = found.of_source
    for start, each in itertools.compress(zip(values.tensors[recipe.of_init], found.of_init, strict=False), of_init):
        totals.append(start.new_zeros(start.shape) if each is None else each.sum_to_size(start.shape).clone())
    pairs = zip(totals, itertools.compress(values.tensors, wanted), strict=True)
    return [(each if each.dtype is tensor.dtype else each.to(tensor.dtype)).contiguous() for each, tensor in pairs]


def _backward(name: str, tensors: list[Tensor], integers: list[int], reals: list[float], *rest: Any) -> list[Tensor]:
    with torch.no_grad():
        return _gradients(recipe_named(name), Values(tensors, integers, reals), *rest)


def _backward_shapes(name: str, tensors: list[Tensor], *rest: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in itertools.compress(tensors, rest[-1])]


def _keep(ctx: Any, call: tuple[Recipe, Any, Any], tensors: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    ctx.call = call
    ctx.save_for_backward(*tensors, *(results if call[0].algorithm in SCANS else ()))
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, seeds: Sequence[Tensor | None], wanted: Sequence[bool]) -> list[Tensor | None]:
    (recipe, integers, reals), saved = ctx.call, list(ctx.saved_tensors)
    given = [each is not None and field.is_inexact for each, field in zip(seeds, recipe.outputs, strict=True)]
    if not any(given):
        return [None] * len(wanted)
    values, present = Values(saved[: len(wanted)], integers, reals), list(itertools.compress(seeds, given))
    if not torch.is_grad_enabled() and _is_unwatched(saved + present):
        found = iter(_gradients(recipe, values, saved[len(wanted) :], present, given, wanted))
    else:
        found = iter(_run_backward(recipe.name, *values, saved[len(wanted) :], present, given, list(wanted)))
    return [next(found) if is_wanted else None for is_wanted in wanted]


class Pydpl(torch.autograd.Function):  # type: ignore[misc]
    """The direct way. Its name shows in a result's `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Recipe, Any, Any], *tensors: Tensor) -> tuple[Tensor, ...]:
        results = running.forward(call[0], Values(tensors, call[1], call[2]))
        _keep(ctx, call, tensors, results)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *_differentiate(ctx, seeds, ctx.needs_input_grad[1:])


def _keep_for_operator(ctx: Any, inputs: Sequence[Any], output: list[Tensor]) -> None:
    name, tensors, integers, reals = inputs
    _keep(ctx, (recipe_named(name), integers, reals), tensors, output)


def _differentiate_operator(ctx: Any, seeds: Sequence[Tensor | None]) -> tuple[Any, ...]:
    """PyTorch takes an empty list for one of tensors."""
    return None, _differentiate(ctx, seeds, ctx.needs_input_grad[1]), *(None if each else [] for each in ctx.call[1:])


def _refuse_second_derivatives(ctx: Any, seeds: Any) -> NoReturn:
    raise RuntimeError("pydpl has no second derivatives. Write this step with PyTorch's own operations, or detach it.")


for _operator, _real, _fake in ((_run, _forward, _forward_shapes), (_run_backward, _backward, _backward_shapes)):
    _library.impl(_operator, _real, "CompositeExplicitAutograd")
    torch.library.register_fake(_operator, _fake, lib=_library)
torch.library.register_autograd(_run, _differentiate_operator, setup_context=_keep_for_operator, lib=_library)
torch.library.register_autograd(_run_backward, _refuse_second_derivatives, lib=_library)
