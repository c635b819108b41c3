"""The two operators that PyTorch knows: `pydpl::run`, and its backward pass."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NoReturn

import torch

from . import gradients, running
from .backward import Backward
from .memory import Tensor
from .recipes import SCANS, Values, recipe_named

_CALL = "str recipe, Tensor[] tensors, SymInt[] integers, float[] reals"
_library = torch.library.Library("pydpl", "DEF")
_library.define(f"run({_CALL}) -> Tensor[]", tags=[torch.Tag.pt2_compliant_tag])
_library.define(
    f"run_backward({_CALL}, Tensor[] results, Tensor[] gradients, bool[] given, bool[] wanted) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag],
)
run, _run_backward = torch.ops.pydpl.run.default, torch.ops.pydpl.run_backward.default


@functools.cache
def require_differentiable(name: str, wanted: tuple[bool, ...]) -> None:
    recipe = recipe_named(name)
    if recipe.algorithm != "gather" and any(field.is_inexact for field in recipe.outputs):
        gradients.require_derivatives(recipe, wanted[recipe.of_source])


def _forward(name: str, tensors: list[Tensor], integers: list[int], reals: list[float]) -> list[Tensor]:
    return running.forward(recipe_named(name), Values(tensors, integers, reals))


def _forward_shapes(name: str, tensors: list[Tensor], integers: list[int], reals: list[float]) -> list[Tensor]:
    return running.new_results(recipe_named(name), Values(tensors, integers, reals))


def _backward(
    name: str,
    tensors: list[Tensor],
    integers: list[int],
    reals: list[float],
    results: list[Tensor],
    seeds: list[Tensor],
    given: list[bool],
    wanted: list[bool],
) -> list[Tensor]:
    recipe = recipe_named(name)
    of_source, of_init = tuple(wanted[recipe.of_source]), wanted[recipe.of_init]
    with torch.no_grad():
        backward = Backward(recipe, Values(tensors, integers, reals), tuple(given), of_source, any(of_init))
        found = backward.run(results, seeds)
        starts = itertools.compress(zip(tensors[recipe.of_init], found.of_init, strict=False), of_init)
        totals = [
            start.new_zeros(start.shape) if each is None else each.sum_to_size(start.shape).clone()
            for start, each in starts
        ]
        pairs = zip([*found.of_source, *totals], itertools.compress(tensors, wanted), strict=True)
        return [each.to(tensor.dtype).contiguous() for each, tensor in pairs]


def _backward_shapes(name: str, tensors: list[Tensor], *rest: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in itertools.compress(tensors, rest[-1])]


def _keep(ctx: Any, inputs: Sequence[Any], output: list[Tensor]) -> None:
    ctx.name, tensors, ctx.integers, ctx.reals = inputs
    ctx.save_for_backward(*tensors, *(output if recipe_named(ctx.name).algorithm in SCANS else ()))
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, seeds: Sequence[Tensor | None]) -> tuple[Any, ...]:
    saved, wanted = ctx.saved_tensors, list(ctx.needs_input_grad[1])
    given = [each is not None and (each.is_floating_point() or each.is_complex()) for each in seeds]
    gradients_of_tensors: list[Tensor | None] = [None] * len(wanted)
    if any(given):
        tensors, results = list(saved[: len(wanted)]), list(saved[len(wanted) :])
        present = list(itertools.compress(seeds, given))
        found = iter(_run_backward(ctx.name, tensors, ctx.integers, ctx.reals, results, present, given, wanted))
        gradients_of_tensors = [next(found) if is_wanted else None for is_wanted in wanted]
    # PyTorch takes an empty list for one of tensors.
    return None, gradients_of_tensors, None if ctx.integers else [], None if ctx.reals else []


def _refuse_second_derivatives(ctx: Any, seeds: Any) -> NoReturn:
    raise RuntimeError("pydpl has no second derivatives. Write this step with PyTorch's own operations, or detach it.")


for _operator, _real, _fake in ((run, _forward, _forward_shapes), (_run_backward, _backward, _backward_shapes)):
    _library.impl(_operator, _real, "CompositeExplicitAutograd")
    torch.library.register_fake(_operator, _fake, lib=_library)
torch.library.register_autograd(run, _differentiate, setup_context=_keep, lib=_library)
torch.library.register_autograd(_run_backward, _refuse_second_derivatives, lib=_library)
