"""Operands as tensors of one shape, and a tree that makes an element of them.

Whatever only moves or repeats elements is left to PyTorch, which knows its gradient.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..policies.compiler.types import field_names
from ..policies.interop import tensors
from ..policies.operands import ranges
from ..policies.operands.capture import Captured
from ..policies.operands.reading import resolved
from ..policies.support.dtypes import dtype_of
from ..views import View
from .collecting import Collector, as_captured
from .memory import Shape, Tensor, same_shape, torch_type
from .recipes import Field, Map, Tree, Zip, fields_in


class Source(NamedTuple):
    tree: Tree
    tensors: list[Tensor]
    """Each has `shape`, and then the axes of its field."""
    shape: Shape
    kind: str = "array"
    """Or "flat" or "shaped", for a view. A flat one has its shape only for want of another."""

    def changed(self, shape: Shape, change: Callable[[Tensor, Shape], Tensor]) -> "Source":
        """`change` takes a tensor and the shape that it is to have."""
        pairs = zip(self.tensors, fields_in(self.tree), strict=True)
        return Source(self.tree, [change(tensor, (*shape, *field.row)) for tensor, field in pairs], shape, self.kind)

    def reshaped(self, shape: Shape) -> "Source":
        return self if same_shape(shape, self.shape) else self.changed(shape, torch.reshape)

    def flat(self) -> "Source":
        return self.reshaped((math.prod(self.shape),))._replace(kind="flat")

    def sliced(self, key: slice) -> "Source":
        flat = self.flat()
        if (key.step or 1) < 0:
            start, stop, step = key.indices(int(flat.shape[0]))
            backwards = slice(flat.shape[0] - 1 - start, flat.shape[0] - 1 - stop, -step)
            return flat.changed(flat.shape, lambda tensor, _: tensor.flip(0)).sliced(backwards)
        shape = tuple(torch.empty(flat.shape, device="meta")[key].shape)
        return flat.changed(shape, lambda tensor, _: tensor[key])


def zipped(parts: Sequence[Source], shape: Shape, kind: str, names: Any = None) -> Source:
    tree = Zip(tuple(part.tree for part in parts), names)
    return Source(tree, [tensor for part in parts for tensor in part.tensors], shape, kind)


def of_tensor(tensor: Tensor, label: str, row_rank: int = 0) -> Source:
    if not 0 <= row_rank <= tensor.dim():
        raise ValueError(f"`ndim` is {row_rank}, but {label} has {tensor.dim()} axes.")
    rank = tensor.dim() - row_rank
    field = Field(tensors.dtype_of_dense(tensor, label), tuple(map(int, tensor.shape[rank:])))
    return Source(field, [tensor], tuple(tensor.shape[:rank]))


def _is_plain(tree: Tree) -> bool:
    return all(map(_is_plain, tree.items)) if isinstance(tree, Zip) else isinstance(tree, Field)


def is_view(operand: Any) -> bool:
    return hasattr(type(operand), "_pydpl_frozen")


def tensors_in(argument: Any) -> list[Tensor]:
    if isinstance(argument, torch.Tensor):
        return [argument]
    if is_view(argument):
        argument = (*argument._call, *getattr(argument, "keywords", {}).values())
    return [tensor for item in argument for tensor in tensors_in(item)] if isinstance(argument, tuple) else []


def _has_only_known_views(operand: Any) -> bool:
    if is_view(operand):
        return operand._call[0] in _KNOWN_VIEWS and _has_only_known_views(operand._call[1:])
    return not isinstance(operand, tuple) or all(map(_has_only_known_views, operand))


def flattened(result: Any) -> list[Tensor]:
    return [each for item in result for each in flattened(item)] if isinstance(result, tuple) else [result]


class Sources(Collector):
    def source(self, operand: Any, label: str) -> Source:
        operand = resolved(operand)
        if isinstance(operand, torch.Tensor):
            return of_tensor(self.here(operand, label), label)
        if isinstance(operand, tuple) and not ranges.is_numbers(operand):
            return self._of_one_shape([self.source(each, label) for each in operand], label, field_names(type(operand)))
        if isinstance(operand, range):
            return self._iota(label, operand.start, operand.stop, operand.step)
        if not is_view(operand):
            return self.source(self.copied(operand, label), label)
        name, *arguments = operand._call
        if type(operand) is View and name in ("iota", "repeat"):  # Their parts are what they read when they were made.
            arguments = [*[*arguments, 1][:3], operand._parts[1]] if name == "iota" else [*operand._parts]
        is_tracked = any(map(tensors.is_tracked, tensors_in(operand)))
        if name in _KNOWN_VIEWS and (is_tracked or _has_only_known_views(operand)):
            return getattr(self, f"_{name}")(label, *arguments, **getattr(operand, "keywords", {}))
        if is_tracked or name not in _KNOWN_VIEWS:
            raise TypeError(
                f"PyTorch cannot differentiate, trace or capture a call on `views.{name}`. Pass slices of a tensor "
                "instead, or pass `tensor.detach()` or make the call under torch.no_grad() and outside any graph."
            )
        found = self.source(self.copied(operand, label), label)
        return found._replace(kind="shaped" if hasattr(operand, "shape") else "flat")

    def mapped(self, source: Source, f: Any) -> Source:
        return source._replace(tree=Map(source.tree, self.function(f, "f")))

    def evaluated(self, source: Source) -> Any:
        """Return a tensor, or tuples of them, which are the source's own if it has no functions."""
        remaining = iter(source.tensors)

        def arranged(tree: Tree) -> Any:
            return tuple(map(arranged, tree.items)) if isinstance(tree, Zip) else next(remaining)

        return arranged(source.tree) if _is_plain(source.tree) else self.apply("copy", source)

    def positions(self, operand: Any, label: str) -> Tensor:
        """Return indices or offsets as one tensor."""
        source = self.source(operand, label)
        tensor = self.evaluated(source)
        if isinstance(tensor, tuple) or tensor.is_floating_point() or tensor.is_complex() or tensor.dtype is torch.bool:
            if math.prod(source.shape):
                raise TypeError(f"{label} must be integers.")
            return torch.zeros(source.shape, dtype=torch.int64, device=self.device)
        return tensor

    def gathered(self, source: Source, indices: Tensor) -> Source:
        """Its functions are left until afterwards, so that they see only the elements that are chosen."""
        flat = source.flat()
        plain = flat._replace(tree=Zip(tuple(fields_in(flat.tree)), None))
        chosen = flattened(self.apply("gather", plain, indices)) if flat.tensors else []
        return Source(source.tree, chosen, tuple(indices.shape))

    def _of_one_shape(self, parts: Sequence[Source], label: str, names: Any) -> Source:
        if all(part.kind == "array" and part.shape == parts[0].shape for part in parts):
            return zipped(parts, parts[0].shape, "array", names)
        shaped = [part for part in parts if part.kind != "flat"] or parts
        shape = shaped[0].shape
        sizes_agree = all(math.prod(part.shape) == math.prod(shape) for part in parts)
        if not sizes_agree or not all(same_shape(part.shape, shape) for part in shaped):
            shapes = ", ".join(str(part.shape) for part in parts)
            raise ValueError(f"The arrays in {label} must have one shape, but they have {shapes}.")
        kind = "shaped" if any(part.kind == "shaped" for part in parts) else "array"
        return zipped([part.reshaped(shape) for part in parts], shape, kind, names)

    # The views, by their names.

    def _zip(self, label: str, *xs: Any) -> Source:
        parts = [self.source(x, label) for x in xs]
        shape = next((part.shape for part in parts if part.kind == "shaped"), None)
        if shape is None:
            parts = [part.flat() for part in parts]
        elif not all(part.kind == "flat" or same_shape(part.shape, shape) for part in parts):
            raise ValueError(f"`zip` needs ranges of one shape, but has {[part.shape for part in parts]}.")
        if not all(math.prod(part.shape) == math.prod(parts[0].shape) for part in parts):
            raise ValueError(f"`zip` needs ranges of one length, but has {[math.prod(part.shape) for part in parts]}.")
        if shape is None:
            return zipped(parts, parts[0].shape, "flat")
        return zipped([part.reshaped(shape) for part in parts], shape, "shaped")

    def _transform(self, label: str, x: Any, f: Any) -> Source:
        source = self.source(x, label)
        return self.mapped(source if source.kind == "shaped" else source.flat(), f)

    def _broadcast(self, label: str, *xs: Any) -> Source:
        xs = tuple(map(as_captured, xs))
        is_number = (type(x) is Captured or (not isinstance(x, tuple) and ranges.is_numbers(x)) for x in xs)
        parts = [
            Source(self.snapshot(x, "xs"), [], ()) if is_it else self.source(x, label)
            for x, is_it in zip(xs, is_number, strict=True)
        ]
        try:
            shape = tuple(torch.broadcast_shapes(*(part.shape for part in parts)))
        except RuntimeError:
            raise ValueError(f"The shapes {[part.shape for part in parts]} cannot be broadcast together.") from None
        return zipped([part.changed(shape, torch.Tensor.expand) for part in parts], shape, "shaped")

    def _rows(self, label: str, x: Any, ndim: int = 1) -> Source:
        if isinstance(x := resolved(x), tuple) and not ranges.is_numbers(x):
            rows = [self._rows(label, each, ndim) for each in x]
            return self._of_one_shape(rows, label, field_names(type(x)))
        tensor = self.here(x, label) if isinstance(x, torch.Tensor) else self.copied(x, label)
        return of_tensor(tensor, label, int(ndim))._replace(kind="shaped")

    def _iota(self, label: str, start: int, stop: int | None = None, step: int = 1, dtype: Any = np.int64) -> Source:
        start, stop = (0, start) if stop is None else (start, stop)
        integers = torch.arange(start, start if (stop - start) * step < 0 else stop, step, device=self.device)
        return of_tensor(integers.to(torch_type(dtype_of(dtype))), label)._replace(kind="flat")

    def _indices(self, label: str, shape: Any) -> Source:
        extents = tuple(shape) if np.iterable(shape) else (shape,)
        grids = torch.meshgrid(*(torch.arange(each, device=self.device) for each in extents), indexing="ij")
        return zipped([of_tensor(each, label) for each in grids], extents, "shaped")

    def _repeat(self, label: str, value: Any, n: int) -> Source:
        if isinstance(value, torch.Tensor):
            return of_tensor(self.here(value, label).expand(n), label)._replace(kind="flat")
        return Source(self.snapshot(as_captured(value), "value"), [], (n,), "flat")

    def _enumerate(self, label: str, x: Any) -> Source:
        source = self.source(x, label).flat()
        return zipped([self._iota(label, 0, source.shape[0]), source], source.shape, "flat")

    def _reverse(self, label: str, x: Any) -> Source:
        source = self.source(x, label).flat()
        return source.changed(source.shape, lambda tensor, _: tensor.flip(0))

    def _slice(self, label: str, x: Any, key: slice) -> Source:
        return self.source(x, label).sliced(key)

    def _permute(self, label: str, x: Any, indices: Any) -> Source:
        return self.gathered(self.source(x, label), self.positions(indices, "`indices`")).flat()


_KNOWN_VIEWS = (
    *("zip", "transform", "broadcast", "rows", "iota", "indices", "repeat", "enumerate", "reverse", "slice", "permute"),
)
