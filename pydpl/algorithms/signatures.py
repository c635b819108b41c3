"""The types of the algorithms' arguments and results. An argument's type also says how a call reads it.

An algorithm is annotated as it blocks, with a plain result such as `int`, or with a row of the table below. Its
decorator's type then adds the overloads: for `out`, for each kind of input, and for `nowait`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, Generic, ParamSpec, SupportsIndex, TypeVar, cast

import numpy as np

from ..policies.calls import dispatch
from ..policies.calls.array import Array, PlacedArray
from ..policies.calls.future import Future
from ..policies.calls.policy import Policy
from ..policies.memory.buffer import NDArray
from ..policies.operands.arguments import read_count, read_range

if TYPE_CHECKING:
    from ..overloads.algorithms import Decorator, Deferrable

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
T = TypeVar("T")

Count = Annotated[SupportsIndex | Future[Any], read_count]


class Out:
    """Stands for whatever can be written: an array of any library, a view, or a tuple of those."""

    _pydpl_role = staticmethod(read_range)


ForHost = TypeVar("ForHost", covariant=True)
ForDevice = TypeVar("ForDevice", covariant=True)
ForPlaced = TypeVar("ForPlaced", covariant=True)
ForHostPair = TypeVar("ForHostPair", covariant=True)
ForDevicePair = TypeVar("ForDevicePair", covariant=True)
ForTuple = TypeVar("ForTuple", covariant=True)
Otherwise = TypeVar("Otherwise", covariant=True)


class ByInput(Generic[ForHost, ForDevice, ForPlaced, ForHostPair, ForDevicePair, ForTuple, Otherwise]):
    """A result that is `out` if there is one, and else depends on `x`."""


class ByKeys(Generic[ForHost, ForDevice, Otherwise]):
    """A result that is `out` if there is one, and else depends on `keys`, provided `values` is one array."""


class ByFunction:
    """A result that is `out` if there is one. Otherwise `x` says where it is, and `f` whether it is a tuple."""


class Total:
    """A NumPy scalar or a tuple of them; along an axis, an array."""


class TotalByFunction:
    """A `Total` of what `f` returns."""


if TYPE_CHECKING:

    class Scalar(np.generic[Any], float):
        """A NumPy scalar whose dtype the types do not show. So it passes for a float, an index or a record."""

        def __index__(self) -> int: ...
        def __getitem__(self, field: Any, /) -> Any: ...
        def __invert__(self) -> "Scalar": ...
        def _operator(self, other: Any, /) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __and__ = __or__ = __xor__ = _operator
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rand__ = __ror__ = _operator
        __rxor__ = __lshift__ = __rshift__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _operator

    class Unknown(Any):  # type: ignore[misc]
        """The element of a view, where the types do not show what it is."""

else:
    Scalar, Unknown = np.generic, Any

Fields = tuple[Unknown, ...]


Two = tuple[T, T]
Elements = ByInput[NDArray, Array, PlacedArray, Two[NDArray], Two[Array], tuple[Any, ...], Any]
"""An array for each array of `x`."""
Numbers = ByInput[NDArray, Array, PlacedArray, NDArray, Array, Any, Any]
"""One array, whatever the elements of `x` are."""
ElementsOrComputed = ByInput[NDArray | Any, Array | Any, PlacedArray | Any, Any, Any, Any, Any]
"""`Elements`, unless a function is given, which may return tuples."""
GivenOut = ByInput[Any, Any, Any, Any, Any, Any, Any]
"""`out`, which cannot be left out."""
TwoParts = ByInput[
    Two[NDArray], Two[Array], Two[PlacedArray], Two[Two[NDArray]], Two[Two[Array]], Two[tuple[Any, ...]], Two[Any]
]
ElementsAndNumbers = ByInput[
    Two[NDArray],
    Two[Array],
    Two[PlacedArray],
    tuple[Two[NDArray], NDArray],
    tuple[Two[Array], Array],
    Two[Any],
    Two[Any],
]
Values = ByKeys[NDArray, Array, Any]
KeysAndValues = ByKeys[Two[NDArray], Two[Array], Two[Any]]


algorithm = cast("Callable[..., Decorator]", dispatch.algorithm)


def deferrable(function: Callable[Concatenate[Policy, P], R]) -> "Deferrable[P, R]":
    """Declare that a function, being built on algorithms, returns a future under `nowait`."""
    return cast("Deferrable[P, R]", function)


def both(first: Any, second: Any) -> Any:
    """Return two results, as a tuple that any row of the table accepts."""
    return first, second
