"""The kinds of argument that the overloads of algorithms and views tell apart.

mypy gives up on a call if an argument that contains Any, as arrays and lambdas do, matches overloads with
different parameter types. So arguments are matched by type variables, which all come out as the argument's own type.
For the same reason a view's type names its place with a string, and has `Unknown` where one would write Any.
"""

import array
import mmap
from collections.abc import Callable
from typing import Any, Literal, Never, TypeVar

import numpy as np

from ..algorithms.signatures import Scalar
from ..distributed import DistributedArray
from ..policies.calls.array import Array, PlacedArray
from ..policies.calls.future import Future
from ..policies.memory.buffer import NDArray
from ..views import View


class OnlyAny:
    """Has no instances, so only a value of type Any matches it, which would otherwise take the first overload."""


class Row(NDArray):
    """The element of `views.rows`."""


Number = complex | np.generic

# Where a view's first array is. "either" is for a `PlacedArray`, and "nowhere" for a view that has no array.
InHost = Literal["host"]
InDevice = Literal["device"]
InEither = Literal["either"]
InTeam = Literal["team"]
Nowhere = Literal["nowhere"]

_UntypedArray = OnlyAny | Future[OnlyAny] | View[OnlyAny, object]
_PlacedArray = PlacedArray | Future[PlacedArray]
_HostArray = (
    NDArray | Future[NDArray] | list[Any] | range | tuple[complex, ...]
    | bytes | bytearray | memoryview | mmap.mmap | array.array  # type: ignore[type-arg]
)  # fmt: skip
_DeviceArray = Array | Future[Array]
_TeamArray = DistributedArray | Future[DistributedArray]
_Array = _HostArray | _DeviceArray

# One array, or a view that gives one.
Untyped = TypeVar("Untyped", bound=_UntypedArray | tuple[OnlyAny | PlacedArray, *tuple[object, ...]])
Unsure = TypeVar("Unsure", bound=_UntypedArray | _PlacedArray | View[InEither, object] | View[object, OnlyAny])
Placed = TypeVar("Placed", bound=_PlacedArray | View[InEither, Scalar | Row])
Host = TypeVar("Host", bound=_HostArray | View[InHost, Scalar | Row])
Device = TypeVar("Device", bound=_DeviceArray | View[InDevice, Scalar | Row])
Plain = TypeVar("Plain", bound=_Array)
Vague = TypeVar("Vague", bound=View[object, OnlyAny])
VaguePlaced = TypeVar("VaguePlaced", bound=View[InEither | Nowhere, OnlyAny] | View[Nowhere, Scalar])
VagueHost = TypeVar("VagueHost", bound=View[InHost, OnlyAny])
VagueDevice = TypeVar("VagueDevice", bound=View[InDevice, OnlyAny])
Scalars = TypeVar("Scalars", bound=_Array | _TeamArray | View[InHost | InDevice | InEither | InTeam | Nowhere, Scalar])

# NumPy arrays, by the type of their sum.
AnyDtype = TypeVar("AnyDtype", bound=np.ndarray[Any, np.dtype[Never]])
Signed = TypeVar("Signed", bound=np.ndarray[Any, np.dtype[np.signedinteger[Any] | np.bool_]])
Unsigned = TypeVar("Unsigned", bound=np.ndarray[Any, np.dtype[np.unsignedinteger[Any]]])
Floats32 = TypeVar("Floats32", bound=np.ndarray[Any, np.dtype[np.float32]])
Floats64 = TypeVar("Floats64", bound=np.ndarray[Any, np.dtype[np.float64]])
Complex128 = TypeVar("Complex128", bound=np.ndarray[Any, np.dtype[np.complex128]])

# Tuples.
HostPair = TypeVar("HostPair", bound=tuple[_HostArray, _Array])
DevicePair = TypeVar("DevicePair", bound=tuple[_DeviceArray, _Array])
Several = TypeVar("Several", bound=tuple[object, ...] | View[object, tuple[object, ...]])

# Any operand, by where its first array is.
_FromPlaced = _PlacedArray | View[InEither, object]
_FromHost = _HostArray | View[InHost, object]
_FromDevice = _DeviceArray | View[InDevice, object]
_FromTeam = _TeamArray | View[InTeam, object]
FromUntyped = TypeVar("FromUntyped", bound=_UntypedArray | tuple[_UntypedArray, *tuple[object, ...]])
FromPlaced = TypeVar("FromPlaced", bound=_FromPlaced | tuple[_FromPlaced, *tuple[object, ...]])
FromHost = TypeVar("FromHost", bound=_FromHost | tuple[_FromHost, *tuple[object, ...]])
FromDevice = TypeVar("FromDevice", bound=_FromDevice | tuple[_FromDevice, *tuple[object, ...]])
FromTeam = TypeVar("FromTeam", bound=_FromTeam | tuple[_FromTeam, *tuple[object, ...]])
FromNowhere = TypeVar("FromNowhere", bound=View[Nowhere, object])
_FromKnown = _FromHost | _FromDevice | _FromPlaced | _FromTeam | View[Nowhere, object]
FromKnown = TypeVar(
    "FromKnown", bound=_FromKnown | tuple[_FromHost | _FromDevice | _FromPlaced | _FromTeam, *tuple[object, ...]]
)

# Functions, by what they return.
ToUntyped = TypeVar("ToUntyped", bound=Callable[..., OnlyAny])
ToNumber = TypeVar("ToNumber", bound=Callable[..., Number])
ToArrays = TypeVar("ToArrays", bound=Callable[..., Number | NDArray])
ToTuple = TypeVar("ToTuple", bound=Callable[..., tuple[object, ...]])
Function = TypeVar("Function", bound=Callable[..., object])
