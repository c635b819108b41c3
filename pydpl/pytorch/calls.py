"""Takes a call that has met a tensor which PyTorch differentiates, traces or captures. It is run, or else refused."""

import operator
from collections.abc import Callable
from typing import Any

import torch

from ..algorithms.lines import axes_of
from ..algorithms.operands import axis_of
from ..policies.calls.dispatch import Algorithm, Arguments
from ..policies.calls.future import Future
from ..policies.calls.policy import Policy
from ..policies.operands.closures import closure
from ..policies.operands.reading import resolved
from . import refusals
from .memory import Tensor
from .recipes import Map, Snapshot
from .sources import Source, Sources, flattened, tensors_in, zipped


def _differs(eq: Any, pair: Any) -> bool:
    return not eq(pair[0], pair[1])


class _Algorithms(Sources):
    """A method for each algorithm that has a gradient, with that algorithm's parameters."""

    def copy(self, x: Any, out: Any = None) -> Any:
        return self.apply("copy", self.source(x, "`x`"))

    def transform(self, x: Any, f: Any, out: Any = None) -> Any:
        return self.apply("copy", self.mapped(self.source(x, "`x`"), f))

    def gather(self, x: Any, indices: Any, out: Any = None) -> Any:
        return self.evaluated(self.gathered(self.source(x, "`x`"), self.positions(indices, "`indices`")))

    def _transformed(self, x: Any, f: Any) -> Source:
        source = self.source(x, "`x`")
        return source if f is None else self.mapped(source, f)

    def reduce(
        self, x: Any, f: Any = None, op: Any = operator.add, axis: Any = None, keepdims: bool = False, **options: Any
    ) -> Any:
        source = self._transformed(x, f)
        axes = tuple(axes_of(source.shape, resolved(axis)))
        lines = tuple(extent for at, extent in enumerate(source.shape) if at not in axes)
        kept = tuple(1 if at in axes else extent for at, extent in enumerate(source.shape))
        result = self.apply("reduce", source, op=op, axis=axes, lines=lines, kept=kept * bool(keepdims), **options)
        return (
            _each(result, lambda tensor: tensor.reshape((*kept, *tensor.shape[len(lines) :]))) if keepdims else result
        )

    def inclusive_scan(
        self, x: Any, f: Any = None, op: Any = operator.add, axis: Any = None, reverse: bool = False, **options: Any
    ) -> Any:
        source = self._transformed(x, f)
        source, axis = (source.flat(), 0) if axis is None else (source, axis_of(source.shape, resolved(axis)))
        name = "exclusive_scan" if options.get("is_exclusive") else "inclusive_scan"
        lines = source.shape[:axis] + source.shape[axis + 1 :]
        return self.apply(name, source, op=op, axis=axis, is_reversed=bool(reverse), lines=lines, **options)

    def exclusive_scan(self, **arguments: Any) -> Any:
        return self.inclusive_scan(is_exclusive=True, **arguments)

    transform_reduce, transform_inclusive_scan, transform_exclusive_scan = reduce, inclusive_scan, exclusive_scan

    def _offsets(self, offsets: Any) -> Tensor:
        bounds = self.positions(offsets, "`offsets`").reshape(-1).long()
        if bounds.shape[0] == 0:
            raise ValueError("`offsets` is empty, but m segments have m + 1 offsets.")
        return bounds

    def segmented_reduce(self, x: Any, offsets: Any, op: Any = operator.add, **options: Any) -> Any:
        return self.apply("segmented_reduce", self.source(x, "`x`").flat(), self._offsets(offsets), op=op, **options)

    def segmented_scan(
        self, x: Any, offsets: Any, op: Any = operator.add, exclusive: bool = False, **options: Any
    ) -> Any:
        source, bounds = self.source(x, "`x`").flat(), self._offsets(offsets)
        return self.apply("segmented_scan", source, bounds, op=op, is_exclusive=bool(exclusive), **options)

    def _same_length(self, name: str, length: int, values: Any) -> Source:
        items = self.source(values, "`values`").flat()
        if length != items.shape[0]:
            raise ValueError(
                f"These need the same number of elements, but `{name}` has {length} and `values` has {items.shape[0]}."
            )
        return items

    def reduce_by_index(
        self, indices: Any, values: Any, op: Any = operator.add, size: Any = None, out: Any = None, **options: Any
    ) -> Any:
        chosen = self.positions(indices, "`indices`").reshape(-1)
        items, size = self._same_length("indices", chosen.shape[0], values), resolved(size)
        if size is None and out is not None:
            size = flattened(out)[0].shape[0]
        elif size is None:
            refusals.require_waiting("reduce_by_index", chosen, "Pass `size`.")
            size = max(int(chosen.max()) + 1, 0) if len(chosen) else 0
        if (size := size if isinstance(size, torch.SymInt) else operator.index(size)) < 0:
            raise ValueError(f"`size` is {size}, but it cannot be negative.")
        return self.apply("reduce_by_index", items, chosen, op=op, size=size, out=out, **options)

    def _runs(self, keys: Source, eq: Any) -> Tensor:
        """Return the number of each element's run."""
        with torch.no_grad():
            earlier, later = keys.sliced(slice(-1)), keys.sliced(slice(1, None))
            pairs = zipped([earlier, later], later.shape, "flat")
            kind, leaves = self.function(eq, "eq")
            differs = Snapshot(closure(_differs, kind).type, leaves)
            starts = self.apply("copy", pairs._replace(tree=Map(pairs.tree, differs)))
            return torch.nn.functional.pad(starts.cumsum(0), (1, 0))[: keys.shape[0]]

    def inclusive_scan_by_segment(
        self, keys: Any, values: Any, op: Any = operator.add, eq: Any = operator.eq, **options: Any
    ) -> Any:
        labels = self.source(keys, "`keys`").flat()
        items = self._same_length("keys", labels.shape[0], values)
        offsets = torch.searchsorted(self._runs(labels, eq), torch.arange(items.shape[0] + 1, device=self.device))
        return self.apply("segmented_scan", items, offsets, op=op, **options)

    def exclusive_scan_by_segment(self, **arguments: Any) -> Any:
        return self.inclusive_scan_by_segment(is_exclusive=True, **arguments)

    def reduce_by_segment(
        self, keys: Any, values: Any, op: Any = operator.add, eq: Any = operator.eq, out: Any = None, **options: Any
    ) -> Any:
        labels = self.source(keys, "`keys`").flat()
        items, runs = self._same_length("keys", labels.shape[0], values), self._runs(labels, eq)
        refusals.require_waiting("reduce_by_segment", runs, "Use segmented_reduce, or reduce_by_index with a `size`.")
        offsets = torch.searchsorted(runs, torch.arange(int(runs[-1]) + 2 if len(runs) else 1, device=self.device))
        firsts = self.evaluated(self.gathered(labels, offsets[:-1]))
        return firsts, self.apply("segmented_reduce", items, offsets, op=op, **options)


ALGORITHMS = frozenset(name for name in vars(_Algorithms) if not name.startswith("_"))


def _each(result: Any, change: Callable[[Tensor], Tensor]) -> Any:
    return tuple(_each(item, change) for item in result) if isinstance(result, tuple) else change(result)


def _stored(result: Any, out: Any) -> Any:
    results, targets = flattened(result), flattened(out)
    if len(results) != len(targets) or not all(isinstance(each, torch.Tensor) for each in targets):
        raise TypeError(f"Where PyTorch traces or captures a call, `out` must be {len(results)} tensors here.")
    for each, target in zip(results, targets, strict=True):
        if each.numel() != target.numel():
            raise ValueError(f"`out` holds {target.numel()} elements, but the result has {each.numel()}.")
        if not torch.can_cast(each.dtype, target.dtype):
            raise TypeError(f"{each.dtype} cannot be stored in a tensor of {target.dtype}. Pass one of a wider kind.")
    for each, target in zip(results, targets, strict=True):
        target.copy_(each.reshape(target.shape))
    return out


def run(name: str, policy: Policy, arguments: Arguments, device: Any) -> Any:
    """`device` is that of some tensor that the call reads."""
    inputs = (tensor for key, each in arguments.items() if key not in ("init", "out") for tensor in tensors_in(each))
    first = next(inputs, None)
    if (out := arguments.get("out")) is not None:
        refusals.refuse_writing(name, arguments)
    result = getattr(_Algorithms(policy, device if first is None else first.device), name)(**arguments)
    return result if out is None else _stored(result, out)


def take(algorithm: Algorithm, policy: Policy, arguments: Arguments, tensor: Tensor, label: str) -> Any:
    """`tensor` is the one that was met, and `label` names it."""
    name = algorithm.body.__name__
    if name not in ALGORITHMS:
        refusals.require_no_values(algorithm, arguments, tensor, label)
        with torch.no_grad():
            return algorithm.call(policy, **arguments)
    result = run(name, policy, arguments, tensor.device)
    return Future(policy._stream.succeeded(result), policy) if policy._is_nowait else result
