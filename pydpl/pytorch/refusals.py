"""What is refused so that no gradient is dropped, and what no graph can hold."""

import torch

from ..policies.calls.dispatch import Algorithm, Arguments
from ..policies.interop import tensors
from ..policies.operands.arguments import read_function
from ..policies.operands.capture import walk
from ..policies.operands.reading import Reading
from .memory import Tensor
from .sources import tensors_in

_WAY_OUT = "or, if no gradient is wanted, pass `tensor.detach()` or make the call under torch.no_grad()"
_GIVING_POSITIONS = frozenset(
    """adjacent_find all_of any_of argsort binary_search count count_if equal find find_end find_first_of find_if
    find_if_not histogram includes indices_if is_heap is_heap_until is_partitioned is_sorted is_sorted_until join
    lexicographical_compare lower_bound max_element min_element minmax_element mismatch none_of partition_point search
    search_n upper_bound""".split()  # noqa: SIM905
)
"""These return positions, counts or truths, which have no gradient."""


def _needing_gradients(arguments: Arguments) -> list[str]:
    return [name for name, each in arguments.items() if any(tensor.requires_grad for tensor in tensors_in(each))]


def refuse_writing(algorithm: str, arguments: Arguments) -> None:
    if torch.is_grad_enabled() and (names := _needing_gradients(arguments)):
        raise TypeError(
            f"{algorithm}: `{names[0]}` requires gradients, which cannot be recorded with `out=`. Leave `out` out, "
            f"{_WAY_OUT}."
        )


def require_waiting(algorithm: str, tensor: Tensor, advice: str) -> None:
    """For a result whose length depends on the data."""
    if tensors.is_in_graph(tensor):
        raise RuntimeError(f"The length of {algorithm}'s result is not known to a graph that PyTorch makes. {advice}")


def require_no_values(algorithm: Algorithm, arguments: Arguments, tensor: Tensor, label: str) -> None:
    """Raise unless an algorithm that has no gradient can run without dropping one."""
    name = algorithm.body.__name__.lstrip("_")
    if tensors.is_in_graph(tensor):
        raise RuntimeError(
            f"PyTorch cannot trace or capture {name}, as it can maps, reductions and scans. Call it outside the graph."
        )
    needing = _needing_gradients(arguments)
    if not algorithm.written.isdisjoint(needing):
        raise TypeError(
            f"{name} would write to a tensor that requires gradients, which cannot be recorded. Use an algorithm that "
            f"returns a new tensor, such as transform or gather, {_WAY_OUT}."
        )
    if name not in _GIVING_POSITIONS or "weights" in needing:
        raise TypeError(
            f"{label} requires gradients, and {name} has none. Find positions, as with argsort or indices_if, and "
            f"gather the values, {_WAY_OUT}."
        )
    for parameter, argument in arguments.items():  # They are read here, while grad mode still refuses their captures.
        if algorithm.roles[parameter] is read_function and argument is not None:
            arguments[parameter] = walk(argument, parameter, Reading(), "")
