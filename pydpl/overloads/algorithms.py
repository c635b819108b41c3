"""The overloads that `signatures.algorithm` gives an algorithm.

The first that matches is taken. arguments.py has the kinds of argument, and says why they are type variables. A real
`out` does not match `Out`, which leaves it to the one overload that is meant for it.
"""

# mypy: disable-error-code="overload-overlap"

from collections.abc import Callable, Sized
from typing import Any, Concatenate, Protocol, SupportsIndex, TypedDict, TypeVar, Unpack, overload

import numpy as np

from ..algorithms.lines import OrAlongAxis
from ..algorithms.operands import Operator
from ..algorithms.signatures import (
    ByFunction,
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
    Scalar,
    T,
    Total,
    TotalByFunction,
)
from ..distributed import DistributedArray
from ..policies.calls.array import Array, PlacedArray
from ..policies.calls.future import Future
from ..policies.calls.policy import NowaitPolicy, Policy
from ..policies.execution.executor import Executor
from ..policies.memory.buffer import NDArray
from .arguments import (
    AnyDtype,
    Complex128,
    Device,
    DevicePair,
    Floats32,
    Floats64,
    FromDevice,
    FromHost,
    FromKnown,
    FromNowhere,
    FromPlaced,
    FromTeam,
    FromUntyped,
    Function,
    Host,
    HostPair,
    Number,
    OnlyAny,
    Placed,
    Plain,
    Scalars,
    Several,
    Signed,
    ToArrays,
    ToNumber,
    ToTuple,
    ToUntyped,
    Unsigned,
    Unsure,
    Untyped,
    Vague,
    VagueDevice,
    VagueHost,
    VaguePlaced,
)

Keys = TypeVar("Keys")
Fixed = TypeVar("Fixed", bound=int | tuple[int, int] | None)
Given = TypeVar("Given", bound=Sized)
Chosen = TypeVar("Chosen", bound=np.generic)


class _Whole(TypedDict, total=False):
    """The options that leave the reduction of numbers one number."""

    init: Number | Future[Any] | None
    dtype: Any


class _AlongAxes(TypedDict, total=False):
    init: Any
    dtype: Any
    keepdims: bool


_Axes = SupportsIndex | tuple[SupportsIndex, ...]


class Deferrable(Protocol[P, R]):
    __name__: str

    @overload
    def __call__(self, policy: OnlyAny, *a: Any, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: P.args, **k: P.kwargs) -> Future[R]: ...
    @overload
    def __call__(self, policy: Executor, *a: P.args, **k: P.kwargs) -> R: ...


class _ByInput(Protocol[P, ForHost, ForDevice, ForPlaced, ForHostPair, ForDevicePair, ForTuple, Otherwise]):
    __name__: str

    @overload
    def __call__(self, policy: OnlyAny, *a: Any, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: Any, out: Given | Future[Given], **k: Any) -> Future[Given]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Untyped, *a: P.args, **k: P.kwargs) -> Future[Otherwise]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: VaguePlaced, *a: P.args, **k: P.kwargs) -> Future[ForPlaced | Any]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: VagueHost, *a: P.args, **k: P.kwargs) -> Future[ForHost | Any]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: VagueDevice, *a: P.args, **k: P.kwargs) -> Future[ForDevice | Any]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Vague, *a: P.args, **k: P.kwargs) -> Future[Otherwise]: ...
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
    def __call__(self, policy: Executor, x: VaguePlaced, *a: P.args, **k: P.kwargs) -> ForPlaced | Any: ...
    @overload
    def __call__(self, policy: Executor, x: VagueHost, *a: P.args, **k: P.kwargs) -> ForHost | Any: ...
    @overload
    def __call__(self, policy: Executor, x: VagueDevice, *a: P.args, **k: P.kwargs) -> ForDevice | Any: ...
    @overload
    def __call__(self, policy: Executor, x: Vague, *a: P.args, **k: P.kwargs) -> Otherwise: ...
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
    def __call__(self, policy: OnlyAny, *a: Any, **k: Any) -> Any: ...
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
    def __call__(self, policy: NowaitPolicy, *, indices: Any, values: Any, **k: Any) -> Future[Otherwise]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: Any, right: Any, **k: Any) -> Future[Otherwise]: ...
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
    @overload
    def __call__(self, policy: Executor, *, indices: Any, values: Any, **k: Any) -> Otherwise: ...
    @overload
    def __call__(self, policy: Executor, *a: Any, right: Any, **k: Any) -> Otherwise: ...


class _ByFunction(Protocol[P]):
    """With no array in `x`, the result is like the first that `f` captures, which may be of any library."""

    __name__: str

    @overload
    def __call__(self, policy: OnlyAny, *a: Any, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: Any, out: Given | Future[Given], **k: Any) -> Future[Given]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: FromUntyped, f: Function, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromPlaced, f: ToUntyped, *a: P.args, **k: P.kwargs
    ) -> Future[PlacedArray | Any]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromPlaced, f: ToArrays, *a: P.args, **k: P.kwargs
    ) -> Future[PlacedArray]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromHost, f: ToUntyped, *a: P.args, **k: P.kwargs
    ) -> Future[NDArray | Any]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromHost, f: ToArrays, *a: P.args, **k: P.kwargs
    ) -> Future[NDArray]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromDevice, f: ToUntyped, *a: P.args, **k: P.kwargs
    ) -> Future[Array | Any]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromDevice, f: ToArrays, *a: P.args, **k: P.kwargs
    ) -> Future[Array]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromTeam, f: ToUntyped, *a: P.args, **k: P.kwargs
    ) -> Future[DistributedArray | Any]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromTeam, f: ToArrays, *a: P.args, **k: P.kwargs
    ) -> Future[DistributedArray]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromNowhere, f: ToArrays, *a: P.args, **k: P.kwargs
    ) -> Future[PlacedArray | Any]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: T, f: ToUntyped, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: T, f: ToTuple, *a: P.args, **k: P.kwargs
    ) -> Future[tuple[Any, ...]]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: T, f: Function, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(self, policy: Executor, *a: Any, out: Given | Future[Given], **k: Any) -> Given: ...
    @overload
    def __call__(self, policy: Executor, x: FromUntyped, f: Function, *a: P.args, **k: P.kwargs) -> Any: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromPlaced, f: ToUntyped, *a: P.args, **k: P.kwargs
    ) -> PlacedArray | Any: ...
    @overload
    def __call__(self, policy: Executor, x: FromPlaced, f: ToArrays, *a: P.args, **k: P.kwargs) -> PlacedArray: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromPlaced, f: ToTuple, *a: P.args, **k: P.kwargs
    ) -> tuple[PlacedArray | Any, ...]: ...
    @overload
    def __call__(self, policy: Executor, x: FromHost, f: ToUntyped, *a: P.args, **k: P.kwargs) -> NDArray | Any: ...
    @overload
    def __call__(self, policy: Executor, x: FromHost, f: ToArrays, *a: P.args, **k: P.kwargs) -> NDArray: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromHost, f: ToTuple, *a: P.args, **k: P.kwargs
    ) -> tuple[NDArray | Any, ...]: ...
    @overload
    def __call__(self, policy: Executor, x: FromDevice, f: ToUntyped, *a: P.args, **k: P.kwargs) -> Array | Any: ...
    @overload
    def __call__(self, policy: Executor, x: FromDevice, f: ToArrays, *a: P.args, **k: P.kwargs) -> Array: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromDevice, f: ToTuple, *a: P.args, **k: P.kwargs
    ) -> tuple[Array | Any, ...]: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromTeam, f: ToUntyped, *a: P.args, **k: P.kwargs
    ) -> DistributedArray | Any: ...
    @overload
    def __call__(self, policy: Executor, x: FromTeam, f: ToArrays, *a: P.args, **k: P.kwargs) -> DistributedArray: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromTeam, f: ToTuple, *a: P.args, **k: P.kwargs
    ) -> tuple[DistributedArray | Any, ...]: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromNowhere, f: ToArrays, *a: P.args, **k: P.kwargs
    ) -> PlacedArray | Any: ...
    @overload
    def __call__(self, policy: Executor, x: T, f: ToUntyped, *a: P.args, **k: P.kwargs) -> Any: ...
    @overload
    def __call__(self, policy: Executor, x: T, f: ToTuple, *a: P.args, **k: P.kwargs) -> tuple[Any, ...]: ...
    @overload
    def __call__(self, policy: Executor, x: T, f: Function, *a: P.args, **k: P.kwargs) -> Any: ...


class _Total(Protocol[P]):
    """Along all of the axes, the result is a number and not an array."""

    __name__: str

    @overload
    def __call__(self, policy: OnlyAny, *a: Any, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: Any, out: Given | Future[Given], **k: Any) -> Future[Given]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Untyped, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: AnyDtype) -> Future[Scalar]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Signed) -> Future[np.int64]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Unsigned) -> Future[np.uint64]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Floats32) -> Future[np.float32]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Floats64) -> Future[np.float64]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Complex128) -> Future[np.complex128]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: Vague, op: Operator = ..., **k: Unpack[_Whole]
    ) -> Future[Scalar | Any]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Vague, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(
        self,
        policy: NowaitPolicy,
        x: Scalars,
        op: Operator = ...,
        *,
        init: Number | Future[Any] | None = ...,
        dtype: type[Chosen],
    ) -> Future[Chosen]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Scalars, op: Operator = ..., **k: Unpack[_Whole]) -> Future[Scalar]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Plain, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: Several, *a: P.args, **k: P.kwargs) -> Future[tuple[Any, ...]]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: T, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(self, policy: Executor, *a: Any, out: Given | Future[Given], **k: Any) -> Given: ...
    @overload
    def __call__(self, policy: Executor, x: Untyped, *a: P.args, **k: P.kwargs) -> Any: ...
    @overload
    def __call__(self, policy: Executor, x: AnyDtype) -> Scalar: ...
    @overload
    def __call__(self, policy: Executor, x: Signed) -> np.int64: ...
    @overload
    def __call__(self, policy: Executor, x: Unsigned) -> np.uint64: ...
    @overload
    def __call__(self, policy: Executor, x: Floats32) -> np.float32: ...
    @overload
    def __call__(self, policy: Executor, x: Floats64) -> np.float64: ...
    @overload
    def __call__(self, policy: Executor, x: Complex128) -> np.complex128: ...
    @overload
    def __call__(self, policy: Executor, x: Vague, op: Operator = ..., **k: Unpack[_Whole]) -> Scalar | Any: ...
    @overload
    def __call__(self, policy: Executor, x: Vague, *a: P.args, **k: P.kwargs) -> Any: ...
    @overload
    def __call__(
        self,
        policy: Executor,
        x: Scalars,
        op: Operator = ...,
        *,
        init: Number | Future[Any] | None = ...,
        dtype: type[Chosen],
    ) -> Chosen: ...
    @overload
    def __call__(self, policy: Executor, x: Scalars, op: Operator = ..., **k: Unpack[_Whole]) -> Scalar: ...
    @overload
    def __call__(
        self, policy: Executor, x: Placed, op: Operator = ..., *, axis: _Axes, **k: Unpack[_AlongAxes]
    ) -> PlacedArray | Any: ...
    @overload
    def __call__(
        self, policy: Executor, x: Host, op: Operator = ..., *, axis: _Axes, **k: Unpack[_AlongAxes]
    ) -> NDArray | Any: ...
    @overload
    def __call__(
        self, policy: Executor, x: Device, op: Operator = ..., *, axis: _Axes, **k: Unpack[_AlongAxes]
    ) -> Array | Any: ...
    @overload
    def __call__(self, policy: Executor, x: Plain, *a: P.args, **k: P.kwargs) -> Any: ...
    @overload
    def __call__(self, policy: Executor, x: Several, *a: P.args, **k: P.kwargs) -> tuple[Any, ...]: ...
    @overload
    def __call__(self, policy: Executor, x: T, *a: P.args, **k: P.kwargs) -> Any: ...


class _TotalByFunction(Protocol[P]):
    __name__: str

    @overload
    def __call__(self, policy: OnlyAny, *a: Any, **k: Any) -> Any: ...
    @overload
    def __call__(self, policy: NowaitPolicy, *a: Any, out: Given | Future[Given], **k: Any) -> Future[Given]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: FromUntyped, f: Function, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromKnown, f: ToUntyped, op: Operator = ..., **k: Unpack[_Whole]
    ) -> Future[Scalar | Any]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: FromKnown, f: ToNumber, op: Operator = ..., **k: Unpack[_Whole]
    ) -> Future[Scalar]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: T, f: ToUntyped, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(
        self, policy: NowaitPolicy, x: T, f: ToTuple, *a: P.args, **k: P.kwargs
    ) -> Future[tuple[Any, ...]]: ...
    @overload
    def __call__(self, policy: NowaitPolicy, x: T, f: Function, *a: P.args, **k: P.kwargs) -> Future[Any]: ...
    @overload
    def __call__(self, policy: Executor, *a: Any, out: Given | Future[Given], **k: Any) -> Given: ...
    @overload
    def __call__(self, policy: Executor, x: FromUntyped, f: Function, *a: P.args, **k: P.kwargs) -> Any: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromKnown, f: ToUntyped, op: Operator = ..., **k: Unpack[_Whole]
    ) -> Scalar | Any: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromKnown, f: ToNumber, op: Operator = ..., **k: Unpack[_Whole]
    ) -> Scalar: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromPlaced, f: ToArrays, op: Operator = ..., *, axis: _Axes, **k: Unpack[_AlongAxes]
    ) -> PlacedArray | Any: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromHost, f: ToArrays, op: Operator = ..., *, axis: _Axes, **k: Unpack[_AlongAxes]
    ) -> NDArray | Any: ...
    @overload
    def __call__(
        self, policy: Executor, x: FromDevice, f: ToArrays, op: Operator = ..., *, axis: _Axes, **k: Unpack[_AlongAxes]
    ) -> Array | Any: ...
    @overload
    def __call__(self, policy: Executor, x: T, f: ToUntyped, *a: P.args, **k: P.kwargs) -> Any: ...
    @overload
    def __call__(self, policy: Executor, x: T, f: ToTuple, *a: P.args, **k: P.kwargs) -> tuple[Any, ...]: ...
    @overload
    def __call__(self, policy: Executor, x: T, f: Function, *a: P.args, **k: P.kwargs) -> Any: ...


class _OrAlongAxis(Protocol[P, R]):
    __name__: str

    @overload
    def __call__(self, policy: OnlyAny, *a: Any, **k: Any) -> Any: ...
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
    def __call__(self, function: Callable[Concatenate[Policy, Any, Any, P], ByFunction]) -> _ByFunction[P]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Policy, Any, P], Total]) -> _Total[P]: ...
    @overload
    def __call__(
        self, function: Callable[Concatenate[Policy, Any, Any, P], TotalByFunction]
    ) -> _TotalByFunction[P]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Policy, P], Fixed]) -> Deferrable[P, Fixed]: ...
