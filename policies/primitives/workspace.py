"""Memory for work that takes several kernels.

Binding stages operands and resolves overlap for one kernel at a time. Work that takes several brings its
inputs within reach first, so that nothing is sent twice, and a later kernel never reads what an earlier one wrote.
"""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from ..compiler.types import Instance, LongRow, Scalar, Stream, Tuple, Type, scalars, strong
from ..execution import binding
from ..execution.executor import Executor
from ..memory import ordering
from ..memory.buffer import Buffer, NDArray, address_of
from ..memory.copies import copied_to, fetched
from ..memory.device_place import DevicePlace
from ..memory.overlap import overlap, same_view
from ..operands import ranges, rows
from ..operands.capture import Captured, may_write
from ..operands.forms import itself
from ..operands.nodes import Scratch, Zipped
from ..operands.ranges import Range, stored_type
from ..operands.row_nodes import TOO_LONG
from ..operands.slots import slots_of
from ..support.errors import CompileError, DeviceError
from ..support.sizes import possibly, surely
from . import basic
from .restoring import put_back

Operand = TypeVar("Operand", Range, Captured)
_FEWEST_AT_ONCE = 256


def scratch(policy: Executor, element: Type, size: int) -> Range:
    """Return new memory where the policy runs, with an array for each field."""
    if isinstance(element, LongRow):
        row_shape = [extent for extent in element.shape if extent is not None]
        if len(row_shape) < len(element.shape):
            raise CompileError(f"{TOO_LONG}.")
        return rows.of_buffer(binding.scratch(policy, (size, *row_shape), element.element.dtype), len(row_shape))
    element = element if isinstance(element, Tuple) else stored_type(element)
    if isinstance(element, Tuple):
        return ranges.zipped([scratch(policy, item, size) for item in element.items], element.names, element.record)
    if not isinstance(element, Scalar):
        raise CompileError(f"{TOO_LONG}.")
    return _own_array(policy, binding.scratch(policy, (size,), element.dtype))


def _own_array(policy: Executor, buffer: Buffer) -> Range:
    array = ranges.of_buffer(buffer)
    if not policy._queue.place.has_float64 and "float64" in array.element.parts:
        array.type = Scratch.of(array.type)
    return array


def scratch_copy(policy: Executor, source: Range) -> Range:
    copy = scratch(policy, source.element, source.size)
    basic.copy(policy, source, copy)
    return copy


def uploaded(policy: Executor, table: Any, size: int, dtype: np.dtype[Any]) -> Range:
    """Return a small, dense NumPy array where the policy runs. It is no operand, so a strict policy takes it too."""
    place, planner = policy._queue.place, policy._planner
    if planner is None:
        buffer = Buffer.of_numpy(table, "a table")
        return _own_array(policy, buffer if place.reaches(buffer) else copied_to(place, buffer))
    table = planner.allocated(itself, table)
    if isinstance(place, DevicePlace):
        planner.step("upload", buffer := binding.scratch(policy, (size,), dtype), table)
    else:
        buffer = Buffer(planner.address_of(address_of, table), (size,), (dtype.itemsize,), dtype, table)
    return _own_array(policy, buffer)


def downloaded(table: Range) -> NDArray:
    """Return one plain array of scratch memory on the host."""
    (buffer,) = table.leaves
    return fetched(buffer)


def _arrays(operand: Range) -> list[Buffer]:
    """Its own arrays, leaving out what its functions have captured."""
    leaves = (operand.leaves[slot.position] for slot in slots_of(operand.type) if not slot.captured)
    return [leaf for leaf in leaves if isinstance(leaf, Buffer) and possibly(leaf.size > 0)]


def _is_distant(policy: Executor, buffer: Buffer) -> bool:
    place = policy._queue.place
    if place.reaches(buffer):
        return False
    if policy._is_strict:
        raise binding.unreachable(buffer, place)
    policy._refuse_planning()
    return True


def is_local(policy: Executor, operand: Range) -> bool:
    """Whether the policy reaches all of an operand. If not, a strict one raises."""
    return not (policy._queue.is_team or any(_is_distant(policy, buffer) for buffer in _arrays(operand)))


def most_at_once(policy: Executor, carry: Type, *operands: Range) -> int:
    """Return how many elements there is room to work on, each with its distant operands and two carries."""
    place = policy._queue.place
    distant = [buffer for operand in operands for buffer in _arrays(operand) if _is_distant(policy, buffer)]
    if not distant or not isinstance(place, DevicePlace):
        return sys.maxsize
    width = sum(buffer.dtype.itemsize for buffer in distant) + 2 * sum(each.dtype.itemsize for each in scalars(carry))
    room = min(min(place.pool.room(), place.device.memory) // 2, place.largest_allocation)
    return max(_FEWEST_AT_ONCE, int(room // width))


def sliceable(source: Range) -> Range:
    """Return an input whose slices are views, by packing its arrays that have several strides where they are."""
    leaves = list(source.leaves)
    for slot in slots_of(source.type):
        leaf = leaves[slot.position]
        if slot.streamed and isinstance(leaf, Buffer) and len(leaf.shape) > 1:
            ordering.wait_for_access(leaf, writing=False)
            leaves[slot.position] = copied_to(leaf.place, leaf).flat()
    return Range(source.type, leaves, source.size, source.shape, source.home)


def is_plain(kind: Type) -> bool:
    """Whether a range is just arrays, whose loads and stores cannot fail."""
    if isinstance(kind, Instance) and kind.cls is Zipped:
        return all(map(is_plain, kind.field("ranges").items))
    return isinstance(kind, Stream) or (isinstance(kind, Instance) and kind.cls is Scratch)


def check_output(policy: Executor, element: Type, sink: Range) -> None:
    """Raise now what storing such elements in `sink` would raise later."""
    basic.check_store(policy, strong(element), sink)


def check_writable(policy: Executor, data: Range) -> None:
    """Raise now if plain arrays cannot be changed in place."""
    is_local(policy, data)
    for buffer in _arrays(data):
        binding.claim_for_writing(policy, buffer)


def _replaced(policy: Executor, operand: Operand, outputs: tuple[Range, ...], fetch_distant: bool) -> Operand:
    if policy._queue.is_team:
        return policy._queue.isolated(operand, outputs)  # type: ignore[attr-defined]
    written = [buffer for output in outputs for buffer in _arrays(output)]
    has_effects, leaves = may_write(operand.type), list(operand.leaves)
    copies: list[tuple[Buffer, Buffer]] = []
    for slot in slots_of(operand.type):
        leaf = leaves[slot.position]
        if not isinstance(leaf, Buffer) or surely(leaf.size == 0):
            continue
        is_overwritten = any(overlap(leaf, each) for each in written)
        if has_effects and slot.captured and not is_overwritten:
            continue  # It may be written, so each kernel has to deliver it.
        is_fetched = _is_distant(policy, leaf) and fetch_distant
        if is_fetched or is_overwritten:
            copy = next((copy for known, copy in copies if same_view(known, leaf)), None)
            if copy is None and is_fetched:
                ordering.wait_for_access(leaf, writing=False)
            copy = copy or (copied_to(policy._queue.place, leaf) if is_fetched else binding.snapshot(policy, leaf))
            copies.append((leaf, copy))
            leaves[slot.position] = copy
    if isinstance(operand, Captured):
        return Captured(operand.type, leaves)
    return Range(operand.type, leaves, operand.size, operand.shape, operand.home)


def within_reach(policy: Executor, operand: Operand, *outputs: Range) -> Operand:
    """Return an input or a function with its arrays within reach, and safe from what is written to `outputs`."""
    return _replaced(policy, operand, outputs, True)


def isolated(policy: Executor, operand: Operand, *outputs: Range) -> Operand:
    """Return it safe from what is written to `outputs`, but with distant arrays left to be streamed."""
    return _replaced(policy, operand, outputs, False)


@contextlib.contextmanager
def written_locally(policy: Executor, element: Type, sink: Range) -> Iterator[Range]:
    """Yield a range within reach that stands for `sink`, all of which is to be written, in any order."""
    if is_local(policy, sink):
        yield sink
        return
    check_output(policy, element, sink)
    local = scratch(policy, element, sink.size)
    yield local
    basic.copy(policy, local, sink)


@contextlib.contextmanager
def changed_locally(policy: Executor, data: Range) -> Iterator[Range]:
    """Yield plain arrays within reach that stand for `data`, to be rearranged in place."""
    if is_plain(data.type):
        check_writable(policy, data)
        if is_local(policy, data):
            yield data.flat()
            return
    else:
        check_output(policy, data.element, data)
    local = scratch_copy(policy, data)
    yield local
    try:
        put_back(policy, (local, data))
    except DeviceError as error:
        with contextlib.suppress(DeviceError):  # The policy's device may be the one that has gone.
            fields = tuple(map(fetched, local.leaves))
            error.elements = fields[0] if len(fields) == 1 else fields  # type: ignore[attr-defined]
            error.add_note("The elements may not all have got back to their array. They are in `error.elements`.")
        raise
