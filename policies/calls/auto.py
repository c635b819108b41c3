"""`dpl.auto`, the policy that follows the data."""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, SupportsIndex

import numpy as np

from ..interop import tensors
from ..interop.foreign import by_class
from ..memory.buffer import Buffer
from ..memory.place import HOST
from ..operands.arguments import read_range
from ..operands.reading import Reading, is_future
from ..support import lazy
from ..support.errors import TrackedTensorError
from .array import Array
from .dispatch import Algorithm, Arguments
from .policy import NowaitPolicy, Policy, par

_MOST_REMEMBERED = 64
_used: "weakref.WeakSet[Any]" = weakref.WeakSet([par._stream])
"""The streams that it has chosen."""


def _noted(policy: Policy) -> Policy:
    _used.add(policy._stream)
    return policy


def _blocking(queue: Any) -> Policy:
    return _noted(Policy(queue))


@functools.lru_cache(_MOST_REMEMBERED)
def _on_current_stream(library: str, ordinal: int, handle: int) -> Policy:
    """The queue holds the stream, so its handle is not reused while it is remembered."""
    cuda, runtime = sys.modules[library].cuda, lazy.backend("cuda")
    stream = cuda.current_stream(ordinal) if library == "torch" else cuda.get_current_stream(ordinal)
    return _blocking(runtime.queue_on_handle(runtime.primary_place(ordinal), handle, stream))


@functools.lru_cache(_MOST_REMEMBERED)
def _on_sycl_queue(queue: Any) -> Policy:
    return _blocking(lazy.backend("sycl").queue_on(queue))


@functools.lru_cache(_MOST_REMEMBERED)
def _on_place(place: Any) -> Policy:
    return par if place is HOST else _blocking(lazy.backend(place.device.backend).new_queue(place))


def _of_buffer(buffer: Buffer) -> Policy:
    if buffer.library == "distributed":
        return _noted(buffer.team.public)  # type: ignore[attr-defined]
    device = buffer.place.device
    if buffer.library in ("cupy", "torch") and device.backend == "cuda" and buffer.place.name == device.id:
        return _on_current_stream(buffer.library, device._native, tensors.stream_finder(buffer.library)(device._native))
    if buffer.library in ("dpnp", "usm_ndarray"):
        return _on_sycl_queue(buffer.owner.sycl_queue)
    return _on_place(buffer.place)


def _following(policy: Policy) -> Policy:
    """Return the plain form of a policy that has made a future."""
    return policy._variants.get("auto") or policy._variants.setdefault("auto", _noted(policy._variant(False, False)))


def _of_future(future: Any) -> Policy | None:
    """A pending one's memory is still to be written by the call that made it, so that call's queue suits it best."""
    call = future._pydpl_call
    if call.has_result and call.pending_result is None:
        reading = Reading()
        with contextlib.suppress(TypeError):
            read_range(reading, "", call.result, "x")
        return _of_first(reading)
    return _following(future._policy._followed(future))


def _of_first(reading: Reading) -> Policy | None:
    found = (_of_future(leaf) if is_future(leaf) else _of_buffer(leaf) for leaf, _ in reading.touched)
    return next(filter(None, found), None)


@by_class
def _quick_way(cls: type) -> Callable[[Any], Policy | None]:
    """For the commonest first arguments, which need not be imported to be found."""
    if cls is np.ndarray:
        return lambda array: par
    if cls is Array:
        return lambda array: _on_place(array._place)
    if cls is tuple:
        return lambda items: _quick_way(type(items[0]))(items[0]) if items else None
    if hasattr(cls, "_pydpl_frozen"):
        return lambda view: _quick_way(type(view._parts[0]))(view._parts[0])
    if hasattr(cls, "_pydpl_call"):
        return _of_future
    if (library := tensors.library_of(cls)) not in ("cupy", "torch"):
        return lambda operand: None
    find = tensors.stream_finder(library)

    def on_gpu(array: Any) -> Policy | None:
        ordinal = array.data.device_id if library == "cupy" else array.get_device() if array.is_cuda else -1
        return _on_current_stream(library, ordinal, find(ordinal)) if ordinal >= 0 else None

    return on_gpu


def chosen_for(algorithm: Algorithm, args: tuple[Any, ...], kwargs: Arguments) -> Policy:
    """Return the blocking policy where a call's first input lives, or else the first array that it captures."""
    if len(args) > 1 and (found := _quick_way(type(args[1]))(args[1])) is not None:
        return found
    reading, arguments = Reading(), algorithm.bound(args, kwargs)
    names = sorted(
        arguments.keys() - {"out"}, key=lambda name: (algorithm.roles[name] is not read_range, [*arguments].index(name))
    )
    try:
        algorithm.frozen(reading, {name: arguments[name] for name in names})
    except TrackedTensorError as met:
        return _of_first(reading) or _quick_way(type(met.tensor))(met.tensor) or par
    return _of_first(reading) or par


class AutoPolicy(Policy):
    """Where no array decides, as for `empty` and `device`, it is `par`."""

    __slots__ = ()
    _follows_data = True

    def __init__(self, strict: bool = False, nowait: bool = False) -> None:
        super().__init__(par._queue, strict, nowait)
        object.__setattr__(self, "_plans", {})

    def _chosen_for(self, algorithm: Algorithm, args: tuple[Any, ...], kwargs: Arguments) -> Policy:
        chosen = (len(args) > 1 and _quick_way(type(args[1]))(args[1])) or chosen_for(algorithm, args, kwargs)
        if self._is_nowait or self._is_strict:
            return chosen._variants.get(key := (self._is_strict, self._is_nowait)) or chosen._variant(*key)
        return chosen

    def _new_variant(self, strict: bool, nowait: bool) -> Policy:
        return _auto(strict, nowait)

    def with_threads(self, count: SupportsIndex) -> NoReturn:
        raise ValueError(f"{self} has no thread count to set. Use dpl.par.with_threads(n).")

    def wait(self) -> None:
        """Wait for all work on the queues that it has chosen, and raise the first error that nobody has collected."""
        streams = list(_used)
        for stream in streams:
            stream.drain()
        for stream in streams:
            stream.wait()

    def _key(self) -> tuple[Any, ...]:
        return "auto", self._is_strict, self._is_nowait

    def __repr__(self) -> str:
        return f"dpl.auto{'.strict' * self._is_strict}{'.nowait' * self._is_nowait}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _auto, (self._is_strict, self._is_nowait)


class NowaitAutoPolicy(AutoPolicy, NowaitPolicy):
    __slots__ = ()


def _auto(strict: bool = False, nowait: bool = False) -> Policy:
    return (NowaitAutoPolicy if nowait else AutoPolicy)(strict, nowait)


auto = _auto()
