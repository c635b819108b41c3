"""The backward pass of each algorithm, as that of a map or that of a scan.

The elements of a sum each get their result's gradient, as a map's do. Any other reduction is the end of a scan, which
is run now, so that the forward pass has nothing to keep.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..policies.compiler.types import Builtin, scalar_type
from . import gradients, line_starts
from .gradients import Flags
from .memory import Tensor
from .recipes import Field, Recipe, Snapshot, Values
from .running import forward, launch, start_of

_DENSE = torch.contiguous_format
_WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32}


class Found(NamedTuple):
    """The gradients of the source's wanted tensors, and of each field of `init`, for each line or segment."""

    of_source: list[Tensor]
    of_init: Sequence[Tensor | None] = ()


@dataclasses.dataclass
class Backward:
    recipe: Recipe
    values: Values
    given: Flags
    wanted: Flags
    wants_init: bool

    def run(self, results: list[Tensor], seeds: list[Tensor]) -> Found:
        """`seeds` are the gradients of the result's `given` fields."""
        match self.recipe.algorithm:
            case "copy":
                return Found(self._of_map(seeds))
            case "gather":
                return Found(self._of_gather(seeds))
            case "reduce":
                return self._of_reduce(seeds)
            case "segmented_reduce":
                return self._of_segmented_reduce(seeds)
            case "reduce_by_index":
                return self._of_reduce_by_index(seeds)
        return self._of_scan(results, seeds)

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.recipe.source_shape(self.values)

    @property
    def _guide(self) -> Tensor:
        return self.values.tensors[self.recipe.of_source.stop]

    @property
    def _is_sum(self) -> bool:
        return gradients.settings_of(self.recipe, self.given, self.wanted).is_sum

    def _changed(
        self, shape: Sequence[int], change: Callable[[Tensor], Tensor], guide: Tensor = None, **options: object
    ) -> "Backward":
        """Return this for another recipe, and a rearranged source."""
        recipe, (tensors, integers, reals) = self.recipe, self.values
        tensors = list(tensors)
        tensors[recipe.of_source] = map(change, tensors[recipe.of_source])
        if guide is not None:
            tensors[recipe.of_source.stop] = guide
        values = Values(tensors, [*integers, *shape], reals)
        return dataclasses.replace(self, recipe=recipe.changed(rank=len(shape), **options), values=values)

    def _prepared(self) -> tuple[Values, list[Tensor]]:
        """Return the values, and room for the gradients. A row is made dense, so that it is laid out as its own is."""
        tensors, out = list(self.values.tensors), []
        rows = enumerate(gradients.rows_in_memory(self.recipe), self.recipe.of_source.start)
        for at, is_row in itertools.compress(rows, self.wanted):
            tensor = tensors[at] = tensors[at].contiguous() if is_row else tensors[at]
            out.append(_wide_zeros(tensor, tensor.shape) if is_row else torch.empty_like(tensor, memory_format=_DENSE))
        return self.values._replace(tensors=tensors), out

    def _for_all_fields(self, seeds: list[Tensor]) -> list[Tensor | None]:
        remaining = iter(seeds)
        return [next(remaining) if has_one else None for has_one in self.given]

    def _of_map(self, seeds: list[Tensor]) -> list[Tensor]:
        values, out = self._prepared()
        if out:
            launch(gradients.of_map(self.recipe, self.given, self.wanted), self.recipe, *values, seeds, out)
        return out

    def _of_scan(self, results: list[Tensor], seeds: list[Tensor]) -> Found:
        recipe, shape, (values, out) = self.recipe, self._shape, self._prepared()
        size, axis = math.prod(shape), recipe.axis
        lines = shape[:axis] + shape[axis + 1 :] if isinstance(axis, int) else (len(self._guide) - 1,)
        of_init = [_wide_zeros(result, (*lines, *result.shape[len(shape) :])) for result in results * self.wants_init]
        if size:
            kernel = gradients.of_scan(recipe, self.given, self.wanted, size < line_starts.MOST_WITHOUT_DIVISION)
            layout = (
                [*line_starts.geometry_of(shape, axis, recipe.is_reversed)] if isinstance(axis, int) else self._marks()
            )
            launch(kernel, recipe, *values, start_of(recipe, values), seeds, out, results, of_init, layout)
        return Found(out, of_init)

    def _segments(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return each position's segment, whether it is in one at all, and whether it is the last there."""
        offsets, positions = self._guide.contiguous(), torch.arange(self._shape[0] + 1, device=self._guide.device)
        following = torch.searchsorted(offsets, positions, right=True)
        is_inside = (following[:-1] > 0) & (following[:-1] < len(offsets))
        is_last = (following[1:] != following[:-1]) | (positions[1:] == self._shape[0])
        return (following[:-1] - 1).clamp(0, max(len(offsets) - 2, 0)), is_inside, is_last

    def _marks(self) -> list[Tensor]:
        """A position outside all segments is copied to the result, as a bare one is."""
        segments, is_inside, is_last = self._segments()
        is_last = is_last | ~is_inside
        is_first = is_last.roll(1)
        has_init = self.recipe.init is not None or self.recipe.is_exclusive
        return [is_first, ~is_inside if has_init else is_first, segments, is_last]

    def _of_reduce(self, seeds: list[Tensor]) -> Found:
        shape, axes = self._shape, list(self.recipe.axis)  # type: ignore[arg-type]
        others = [at for at in range(len(shape)) if at not in axes]
        lines, length = [shape[at] for at in others], math.prod(shape[at] for at in axes)
        if self._is_sum or not length:
            kept = [1 if at in axes else extent for at, extent in enumerate(shape)]
            rows = [each.shape[len(lines) :] for each in seeds]
            spread = [each.reshape((*kept, *row)).expand((*shape, *row)) for each, row in zip(seeds, rows, strict=True)]
            return Found(self._of_map(spread), self._for_all_fields(seeds))
        order, last = others + axes, len(lines)

        def along_last(tensor: Tensor) -> Tensor:
            return tensor.movedim(order, [*range(len(shape))]).reshape((*lines, length, *tensor.shape[len(shape) :]))

        def restored(tensor: Tensor) -> Tensor:
            moved = tensor.reshape((*(shape[at] for at in order), *tensor.shape[last + 1 :]))
            return moved.movedim([*range(len(shape))], order)

        scan = self._changed((*lines, length), along_last, algorithm="inclusive_scan", axis=last)
        at_ends = [each.new_zeros((*lines, length, *each.shape[last:])) for each in seeds]
        for whole, seed in zip(at_ends, seeds, strict=True):
            whole.select(last, -1).copy_(seed)
        found = scan._of_scan(forward(scan.recipe, scan.values), at_ends)
        return found._replace(of_source=[*map(restored, found.of_source)])

    def _of_segmented_reduce(self, seeds: list[Tensor]) -> Found:
        segments, is_inside, is_last = self._segments()
        if self._is_sum:
            return Found(
                self._of_map([_taken(each, segments, is_inside) for each in seeds]), self._for_all_fields(seeds)
            )
        scan = self._changed(self._shape, lambda tensor: tensor, algorithm="segmented_scan")
        at_ends = [_taken(each, segments, is_inside & is_last) for each in seeds]
        found, is_empty = scan._of_scan(forward(scan.recipe, scan.values), at_ends), self._guide.diff() == 0
        for total, seed in zip(found.of_init, self._for_all_fields(seeds), strict=False):
            if total is not None and seed is not None:
                total.add_(_only_where(is_empty, seed))
        return found

    def _of_reduce_by_index(self, seeds: list[Tensor]) -> Found:
        indices, size = self._guide.long(), self.recipe.result_shape(self.values)[0]
        if self._is_sum:
            chosen = indices.clamp(0, max(size - 1, 0))  # A wrong one is the forward pass's error.
            return Found(self._of_map([_taken(each, chosen, None) for each in seeds]), self._for_all_fields(seeds))
        ascending, order = indices.sort(stable=True)
        offsets = torch.searchsorted(ascending, torch.arange(size + 1, device=indices.device))
        by_segment = self._changed(self._shape, lambda tensor: tensor[order], offsets, algorithm="segmented_reduce")
        found = by_segment._of_segmented_reduce(seeds)
        return found._replace(
            of_source=[torch.empty_like(each).index_copy_(0, order, each) for each in found.of_source]
        )

    def _of_gather(self, seeds: list[Tensor]) -> list[Tensor]:
        (size,), indices, found = self._shape, self._guide.reshape(-1).long(), []
        indices = torch.where(indices < 0, indices + size, indices)
        tensors = self.values.tensors[self.recipe.of_source]
        for tensor, field, seed, is_wanted in zip(
            tensors, self.recipe.inputs, self._for_all_fields(seeds), self.wanted, strict=True
        ):
            if is_wanted and seed is None:
                found.append(tensor.new_zeros(tensor.shape))
            elif is_wanted and seed is not None:
                width = math.prod(field.row)
                cells = indices[:, None] * width + torch.arange(width, device=indices.device) if field.row else indices
                summing = _summing_by_index(self.recipe.policy, field.dtype)
                values = Values([seed.reshape(-1), cells.reshape(-1)], [size * width, cells.numel()], [])
                found.append(forward(summing, values)[0].reshape(tensor.shape))
        return found


@functools.cache
def _summing_by_index(policy: object, dtype: np.dtype[Any]) -> Recipe:
    addition = Snapshot(Builtin("np.add"), ())
    return Recipe("reduce_by_index", policy, (), Field(dtype), 1, addition, result=scalar_type(dtype))


def _wide_zeros(like: Tensor, shape: Sequence[int]) -> Tensor:
    return like.new_zeros(shape, dtype=_WIDER.get(like.dtype))


def _only_where(condition: Tensor, tensor: Tensor) -> Tensor:
    return torch.where(condition.reshape(-1, *[1] * (tensor.dim() - 1)), tensor, 0)


def _taken(seed: Tensor, positions: Tensor, condition: Tensor | None) -> Tensor:
    if not len(seed):
        return seed.new_zeros((len(positions), *seed.shape[1:]))
    return seed[positions] if condition is None else _only_where(condition, seed[positions])
