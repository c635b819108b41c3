"""`dpl.Array`."""

import sys
from collections.abc import Iterator
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, overload

import numpy as np

from .. import primitives
from ..execution.executor import Executor
from ..interop.containers import of_list
from ..interop.foreign import as_buffer, is_array
from ..memory import dlpack, ordering
from ..memory.buffer import AllOf, Buffer, NDArray, dense_strides
from ..memory.copies import deliver, fetched
from ..memory.device_place import DevicePlace
from ..memory.place import HOST, Device
from ..memory.pool import Allocation, allocate
from ..operands import ranges
from ..operands.ranges import Range
from ..operands.reading import resolved
from ..primitives import converted
from ..support import lazy
from .host_copies import HostCopies

_ASSIGNED = "the assigned value"
_BASIC_INDEX = (int, np.integer, slice, type(None), type(Ellipsis))


class Array(HostCopies):
    """An n-d array in the memory of a SYCL or CUDA device. Make one with `asarray`, `empty` or `zeros`.

    Indexing with slices gives a view. `np.asarray` brings it to the host; CuPy, PyTorch and dpnp use it in place.
    """

    __slots__ = ("__weakref__", "_buffer", "_for_dpnp", "_place")

    def __init__(self, buffer: Buffer) -> None:
        assert isinstance(buffer.place, DevicePlace)
        self._buffer, self._place = buffer, buffer.place

    @property
    def shape(self) -> tuple[int, ...]:
        return self._buffer.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._buffer.dtype

    @property
    def device(self) -> Device:
        return self._place.device

    @property
    def memory(self) -> str:
        """ "device", "host" or "shared"."""
        return self._buffer.kind

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._buffer.size

    @property
    def nbytes(self) -> int:
        return self._buffer.nbytes

    @property
    def T(self) -> Self:  # noqa: N802
        return type(self)(self._buffer.view(0, self.shape[::-1], self._buffer.strides[::-1]))

    def reshape(self, *shape: Any) -> Self:
        """Return a view with another shape. Raises ValueError where NumPy would have to copy."""
        flat = self._buffer.flat()
        if len(flat.shape) > 1:
            raise ValueError("This array's strides allow no view of another shape. Make a dense one with dpl.copy.")
        wanted = np.broadcast_to(False, flat.shape).reshape(*shape).shape
        return type(self)(flat.view(0, wanted, dense_strides(wanted, flat.strides[0])))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d array has no length.")
        return self.shape[0]

    def _selected(self, key: Any) -> tuple[Buffer, bool]:
        """Return the view that `key` selects, and whether NumPy would give a scalar for it."""
        if isinstance(key, str):
            return self._buffer.rearranged(lambda array: array[key]), False
        keys = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(each, _BASIC_INDEX) and not isinstance(each, bool) for each in keys):
            raise IndexError("A dpl.Array takes integers, slices, None and `...`. For an index array, use dpl.gather.")
        has_ellipsis = any(each is Ellipsis for each in keys)
        # With an ellipsis NumPy returns a view, where it would otherwise read the element.
        view = self._buffer.rearranged(lambda array: array[keys if has_ellipsis else (*keys, ...)])
        return view, not (view.shape or has_ellipsis)

    @overload
    def __getitem__(self, key: SupportsIndex | tuple[Any, ...]) -> Any: ...
    @overload
    def __getitem__(self, key: slice | EllipsisType | str | None) -> Self: ...
    def __getitem__(self, key: Any) -> Any:
        view, is_scalar = self._selected(key)
        return Array(view).__array__(copy=True)[()] if is_scalar else Array(view)

    def __setitem__(self, key: Any, value: Any) -> None:
        target, value = Array(self._selected(key)[0]), resolved(value)
        if isinstance(value, list) or not is_array(value):
            value = of_list([value], _ASSIGNED, target.dtype)[0, ...]
        source = as_buffer(value, _ASSIGNED)
        if source.place is HOST and source.dtype != target.dtype:
            ordering.wait_for_access(source, writing=False)
            source = Buffer.of_numpy(source.as_numpy().astype(target.dtype))
        padded = (1,) * (len(source.shape) - target.ndim) + target.shape
        source = source.rearranged(lambda array: np.broadcast_to(array, padded))
        copy_converting(Executor(self._place.queue), ranges.of_buffer(source), ranges.as_output(target, "self"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        buffer = self._pydpl_buffer("a dpl.Array")
        if buffer.kind != "device" and not copy:
            ordering.wait_for_access(buffer, writing=True)
            return np.asarray(buffer.as_numpy(), dtype)
        if copy is False:
            raise ValueError(f"This array is in the memory of {self._place}, so NumPy can only have a copy.")
        return np.asarray(fetched(buffer), dtype)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__()) if self.ndim == 1 else (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def item(self) -> Any:
        """Return the only element as a Python number."""
        return self.__array__().item()

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __repr__(self) -> str:
        return f"<dpl.Array shape={self.shape} dtype={self.dtype} in {self.memory} memory of {self._place}>"

    def _pydpl_buffer(self, label: str) -> Buffer:
        return self._pydpl_current().labelled(label)

    def _pydpl_current(self) -> Buffer:
        buffer = self._buffer
        if type(buffer.owner) is not Allocation or buffer.owner.exported:
            self._place.check_usable()
            buffer = buffer.labelled(buffer.label)
            waits = [*filter(None, [buffer.pending]), *self._place.borrowers_work()]
            buffer.library, buffer.pending = "pydpl", AllOf(waits)
        return buffer

    def _exported(self) -> Buffer:
        ordering.wait_for_access(self._buffer, writing=True)
        if isinstance(self._buffer.owner, Allocation):
            self._buffer.owner.exported = True
        return self._buffer

    def _interface(self, backend: str) -> dict[str, Any]:
        if self.device.backend != backend:
            raise AttributeError(f"This array is not on a {backend} device.")
        return self._place.interface(self._exported())

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._interface("cuda")

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        return self._interface("sycl")

    @property
    def __usm_ndarray__(self) -> Any:
        interface = self._interface("sycl")
        if not hasattr(self, "_for_dpnp"):
            self._for_dpnp = lazy.backend("sycl", "arrays").as_usm_ndarray(self._buffer, interface)
        return self._for_dpnp

    @property
    def sycl_queue(self) -> Any:
        """The queue on which dpnp works with this array. It copies unless this is the very object that it expects."""
        try:
            return self.__usm_ndarray__.sycl_queue
        except (AttributeError, TypeError):
            return self._interface("sycl")["syclobj"]

    _array_obj = __usm_ndarray__  # Where numba-dpex looks for the memory of a kernel's argument.

    @property
    def _numba_type_(self) -> Any:
        if "numba_dpex" not in sys.modules:
            raise AttributeError("This is for numba-dpex, which has not been imported.")
        return sys.modules["numba"].typeof(self.__usm_ndarray__)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._place.dlpack_device(self.memory)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Export the array. pydpl's work on it is finished first, so any `stream` may use it."""
        if dl_device is not None and dl_device[0] == dlpack.CPU and not (copy is False and self.memory == "device"):
            on_host = Buffer.of_numpy(self.__array__(copy=copy))
            return dlpack.lend(on_host, (dlpack.CPU, 0), max_version, on_host.address != self._buffer.address)
        device = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != device:
            raise BufferError(f"This array is on DLPack device {device}, and cannot be exported to {dl_device}.")
        exported = Array(allocate(self._place, self.shape, self.dtype, self.memory)) if copy else self
        if copy:
            deliver(self._pydpl_buffer("a dpl.Array"), exported._buffer)
        return dlpack.lend(exported._exported(), device, max_version, bool(copy))


if TYPE_CHECKING:

    class PlacedArray(Array, NDArray):  # type: ignore[misc]
        """A `dpl.Array` or, under a host policy, a NumPy array. A policy's type does not say which, so both pass."""

        def __getitem__(self, key: Any) -> Any: ...
        def __eq__(self, other: object) -> Any: ...

else:
    PlacedArray = Array | np.ndarray


def copy_converting(policy: Executor, source: Range, sink: Range) -> None:
    primitives.copy(policy, converted(source, sink.element), sink)
