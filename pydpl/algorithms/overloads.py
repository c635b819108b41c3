"""The overloads that `signatures.algorithm` gives an algorithm. Only type checkers import this.

mypy gives up on a call if an argument that contains Any, as arrays and lambdas do, matches overloads with
different parameter types. So inputs are matched by type variables, which all come out as the argument's own type,
and a real `out` does not match `Out`, which leaves it to the one overload that is meant for it.
"""

# mypy: disable-error-code="overload-overlap"

import array
import mmap
from collections.abc import Callable, Sized
from typing import Any, Concatenate, Protocol, SupportsIndex, TypeVar, overload

import numpy as np

from ..policies.calls.array import Array, PlacedArray
from ..policies.calls.future import Future
from ..policies.calls.policy import NowaitPolicy, Policy
from ..policies.execution.executor import Executor
from ..policies.memory.buffer import NDArray
from .lines import OrAlongAxis
from .signatures import (
    ByInput,
    ByKeys,
    ForDevice,
    ForDevicePair,
    ForHost,
    ForHostPair,
    ForPlaced,
    ForTuple,
    Otherwise,
    P,
    R,
    T,
    Total,
)

Keys = TypeVar("Keys")


class _Untyped:
    """Has no instances, so only a value of type Any matches it, which would otherwise take the first overload."""


_OnHost = (
    NDArray | Future[NDArray] | list[Any] | range | tuple[complex, ...]
    | bytes | bytearray | memoryview | mmap.mmap
)  # fmt: skip
_OnDevice = Array | Future[Array]

Fixed = TypeVar("Fixed", bound=int | tuple[int, int] | None)
Given = TypeVar("Given", bound=Sized)
Untyped = TypeVar("Untyped", bound=_Untyped | Future[_Untyped] | tuple[_Untyped | PlacedArray, *tuple[object, ...]])
Placed = TypeVar("Placed", bound=PlacedArray | Future[PlacedArray])
Unsure = TypeVar("Unsure", bound=_Untyped | PlacedArray | Future[PlacedArray])
Host = TypeVar("Host", bound="_OnHost | array.array[Any]")
Device = TypeVar("Device", bound=_OnDevice)
Plain = TypeVar("Plain", bound="_OnHost | array.array[Any] | _OnDevice")
HostPair = TypeVar("HostPair", bound=tuple[_OnHost, _OnHost | _OnDevice])
DevicePair = TypeVar("DevicePair", bound=tuple[_OnDevice, _OnHost | _OnDevice])
Several = TypeVar("Several", bound=tuple[object, ...])
Shape = TypeVar("Shape", bound=tuple[Any, ...])
Summed = TypeVar("Summed", bound=np.inexact[Any] | np.int64 | np.uint64)


class Deferrable(Protocol[P, R]):
    __name__: str

    @overload
    def __call__(self, policy: _Untyped, *a: Any, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: P.args, **k: P.kwargs) -> Future[R]: ...
    @overload
    def __call__(self, policy: Executor, *a: P.args, **k: P.kwargs) -> R: ...


class _ByInput(Protocol[P, ForHost, ForDevice, ForPlaced, ForHostPair, ForDevicePair, ForTuple, Otherwise]):
    __name__: str

    @overload
    def __call__(self, policy: _Untyped, *a: Any, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: Any, out: Given | Future[Given], **k: Any) -> Future[Given]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Untyped, *a: P.args, **k: P.kwargs) -> Future[Otherwise]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Placed, *a: P.args, **k: P.kwargs) -> Future[ForPlaced]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Host, *a: P.args, **k: P.kwargs) -> Future[ForHost]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Device, *a: P.args, **k: P.kwargs) -> Future[ForDevice]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: HostPair, *a: P.args, **k: P.kwargs) -> Future[ForHostPair]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: DevicePair, *a: P.args, **k: P.kwargs) -> Future[ForDevicePair]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Several, *a: P.args, **k: P.kwargs) -> Future[ForTuple]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: T, *a: P.args, **k: P.kwargs) -> Future[Otherwise]: ...
    @overload
    def __call__(self, policy: Executor, *a: Any, out: Given | Future[Given], **k: Any) -> Given: ...
    @overload
    def __call__(self, policy: Executor, x: Untyped, *a: P.args, **k: P.kwargs) -> Otherwise: ...
    @overload
    def __call__(self, policy: Executor, x: Placed, *a: P.args, **k: P.kwargs) -> ForPlaced: ...
    @overload
    def __call__(self, policy: Executor, x: Host, *a: P.args, **k: P.kwargs) -> ForHost: ...
    @overload
    def __call__(self, policy: Executor, x: Device, *a: P.args, **k: P.kwargs) -> ForDevice: ...
    @overload
    def __call__(self, policy: Executor, x: HostPair, *a: P.args, **k: P.kwargs) -> ForHostPair: ...
    @overload
    def __call__(self, policy: Executor, x: DevicePair, *a: P.args, **k: P.kwargs) -> ForDevicePair: ...
    @overload
    def __call__(self, policy: Executor, x: Several, *a: P.args, **k: P.kwargs) -> ForTuple: ...
    @overload
    def __call__(self, policy: Executor, x: T, *a: P.args, **k: P.kwargs) -> Otherwise: ...


class _ByKeys(Protocol[P, ForHost, ForDevice, Otherwise]):
    __name__: str

    @overload
    def __call__(self, policy: _Untyped, *a: Any, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: Any, out: Given | Future[Given], **k: Any) -> Future[Given]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, keys: Unsure, values: T, *a: P.args, **k: P.kwargs
    ) -> Future[Otherwise]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, keys: Host, values: Plain, *a: P.args, **k: P.kwargs
    ) -> Future[ForHost]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, keys: Device, values: Plain, *a: P.args, **k: P.kwargs
    ) -> Future[ForDevice]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, keys: Keys, values: T, *a: P.args, **k: P.kwargs) -> Future[Otherwise]: ...
    @overload
    def __call__(self, policy: Executor, *a: Any, out: Given | Future[Given], **k: Any) -> Given: ...
    @overload
    def __call__(self, policy: Executor, keys: Unsure, values: T, *a: P.args, **k: P.kwargs) -> Otherwise: ...
    @overload
    def __call__(self, policy: Executor, keys: Host, values: Plain, *a: P.args, **k: P.kwargs) -> ForHost: ...
    @overload
    def __call__(self, policy: Executor, keys: Device, values: Plain, *a: P.args, **k: P.kwargs) -> ForDevice: ...
    @overload
    def __call__(self, policy: Executor, keys: Keys, values: T, *a: P.args, **k: P.kwargs) -> Otherwise: ...


class _Total(Protocol[P]):
    __name__: str

    @overload
    def __call__(self, policy: _Untyped, *a: Any, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: Any, out: Given | Future[Given], **k: Any) -> Future[Given]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: np.ndarray[Shape, np.dtype[Summed]]) -> Future[Summed]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Plain, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Several, *a: P.args, **k: P.kwargs) -> Future[tuple[Any, ...]]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: T, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(self, policy: Executor, *a: Any, out: Given | Future[Given], **k: Any) -> Given: ...
    @overload
    def __call__(self, policy: Executor, x: np.ndarray[Shape, np.dtype[Summed]]) -> Summed: ...
    @overload
    def __call__(self, policy: Executor, x: Plain, *a: P.args, **k: P.kwargs) -> Any: ...
    @overload
    def __call__(self, policy: Executor, x: Several, *a: P.args, **k: P.kwargs) -> tuple[Any, ...]: ...
    @overload
    def __call__(self, policy: Executor, x: T, *a: P.args, **k: P.kwargs) -> Any: ...


class _OrAlongAxis(Protocol[P, R]):
    __name__: str

    @overload
    def __call__(self, policy: _Untyped, *a: Any, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: T, *, axis: SupportsIndex, **k: Any) -> Future[Any]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: P.args, **k: P.kwargs) -> Future[R]: ...
    @overload
    def __call__(self, policy: Executor, x: T, *, axis: SupportsIndex, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: Executor, *a: P.args, **k: P.kwargs) -> R: ...


class Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[Policy, P], OrAlongAxis[R]]) -> _OrAlongAxis[P, R]: ...
    @overload
    def __call__(
        self,
        function: Callable[
            Concatenate[Policy, Any, P],
            ByInput[ForHost, ForDevice, ForPlaced, ForHostPair, ForDevicePair, ForTuple, Otherwise],
        ],
    ) -> _ByInput[P, ForHost, ForDevice, ForPlaced, ForHostPair, ForDevicePair, ForTuple, Otherwise]: ...
    @overload
    def __call__(
        self, function: Callable[Concatenate[Policy, Any, Any, P], ByKeys[ForHost, ForDevice, Otherwise]]
    ) -> _ByKeys[P, ForHost, ForDevice, Otherwise]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Policy, Any, P], Total]) -> _Total[P]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Policy, P], Fixed]) -> Deferrable[P, Fixed]: ...
