"""Brings lists, buffers, pandas and Arrow data to NumPy, without a copy where they allow it.

NumPy's own conversions turn nulls into NaN and drop masks, so those are looked for first. A copy comes back
read-only, since what was written to it would be lost.
"""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..memory.buffer import NDArray, address_of

_NUMBERS = (int, float, complex, np.generic)
_MOST_AXES = 64


def to_numpy(container: Any, label: str) -> NDArray:
    if isinstance(container, list | tuple):
        return _read_only(of_list(container, label))
    if (pandas := sys.modules.get("pandas")) and isinstance(
        container, pandas.DataFrame | pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        return _of_pandas(pandas, container, label)
    if (arrow := sys.modules.get("pyarrow")) and isinstance(
        container, arrow.Array | arrow.ChunkedArray | arrow.Table | arrow.RecordBatch
    ):
        return _read_only(_of_arrow(arrow, container, label))
    if hasattr(container, "__array__") or hasattr(container, "__array_interface__"):
        return _of_array_like(container, label)
    memory = memoryview(container)
    return np.asarray(memory).view(np.uint8) if memory.format.lstrip("<>=@") == "c" else np.asarray(memory)


def refuse_missing_values(container: Any, label: str) -> None:
    if isinstance(container, np.ndarray):
        if hasattr(type(container), "mask"):
            raise TypeError(f"{label} is a masked array, and its mask would be ignored. Use `filled` or `compressed`.")
    elif (count := getattr(container, "null_count", None)) is not None:
        _refuse_nulls(np.any(np.asarray(count() if callable(count) else count)), label)


def refuse_mask(interface: dict[str, Any], label: str) -> None:
    if interface.get("mask") is not None:
        raise TypeError(f"{label} has a mask, which would be ignored. Fill or drop the masked elements first.")


def _refuse_nulls(has_nulls: Any, label: str) -> None:
    if has_nulls:
        raise TypeError(f"{label} has nulls, which kernels cannot represent. Fill them or drop them first.")


def _read_only(array: NDArray) -> NDArray:
    view = array.view()
    view.flags.writeable = False
    return view


def _of_array_like(container: Any, label: str) -> NDArray:
    refuse_missing_values(container, label)
    if isinstance(container, np.ndarray):
        return np.asarray(container)
    refuse_mask(getattr(container, "__array_interface__", {}), label)
    converted = np.asanyarray(container)
    refuse_missing_values(converted, label)
    converted = np.asarray(converted)
    # A conversion that copies gives new memory each time.
    is_copy = converted.flags.writeable and address_of(np.asarray(container)) != address_of(converted)
    return _read_only(converted) if is_copy else converted


def of_list(items: Sequence[Any], label: str, dtype: Any = None) -> NDArray:
    level = items
    for _ in range(_MOST_AXES):
        kinds = set(map(type, level))
        if all(issubclass(kind, _NUMBERS) for kind in kinds):
            break
        if type(None) in kinds:
            raise TypeError(f"{label} holds None, and kernels cannot represent nulls. Fill them or drop them first.")
        for item in level:
            if not isinstance(item, (list, tuple, *_NUMBERS)) and hasattr(item, "__array__"):
                refuse_gradients(item, f"an item of {label}")
                to_numpy(item, f"an item of {label}")
        level = list(itertools.chain.from_iterable(item for item in level if isinstance(item, list | tuple)))
    try:
        return np.array(items, dtype)
    except ValueError as error:
        if "sequence" not in str(error):
            raise
        raise TypeError(f"{label} is a ragged list. Pass its values flat, with offsets for its rows.") from None


def refuse_gradients(tensor: Any, label: str) -> None:
    if getattr(tensor, "requires_grad", False) is True:
        raise TypeError(f"{label} requires gradients, which pydpl does not record. Pass `tensor.detach()`.")


def _of_pandas(pandas: Any, data: Any, label: str) -> NDArray:
    if isinstance(data, pandas.DataFrame):
        return _of_frame(pandas, data, label)
    dtype = data.dtype
    if isinstance(dtype, pandas.ArrowDtype):
        return to_numpy(getattr(data, "array", data).__arrow_array__(), label)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return _read_only(np.asarray(data, dtype.base))
    # In the other types what pandas calls missing is NaN or NaT, and those are values.
    if isinstance(dtype, pandas.CategoricalDtype) or getattr(dtype, "na_value", None) is pandas.NA:
        _refuse_nulls(data.isna().any(), label)
    if isinstance(dtype, pandas.CategoricalDtype):
        values = getattr(data, "array", data)
        return _read_only(to_numpy(dtype.categories, label)[values.codes])
    converted = np.asarray(data, getattr(dtype, "numpy_dtype", None))
    is_own = isinstance(dtype, np.dtype) or hasattr(dtype, "numpy_dtype")
    return converted if is_own and not isinstance(data, pandas.Index) else _read_only(converted)


def _of_frame(pandas: Any, frame: Any, label: str) -> NDArray:
    dtypes = set(frame.dtypes)
    if len(dtypes) > 1 or not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        columns = [_of_pandas(pandas, column, f"column {name!r} of {label}") for name, column in frame.items()]
        return _read_only(_side_by_side(columns, label))
    converted = np.asarray(frame)
    is_own = converted.size and converted.flags.writeable and np.may_share_memory(converted, frame.iloc[:, 0])
    return converted if is_own else _read_only(converted)


def _of_arrow(arrow: Any, data: Any, label: str) -> NDArray:
    if isinstance(data, arrow.Table | arrow.RecordBatch):
        named = zip(data.column_names, data.columns, strict=True)
        columns = [_of_arrow(arrow, column, f"column {name!r} of {label}") for name, column in named]
        return _side_by_side(columns, label) if columns else np.empty((data.num_rows, 0))
    # `null_count` overlooks nulls among encoded values.
    if arrow.types.is_dictionary(data.type):
        return _of_arrow(arrow, data.cast(data.type.value_type), label)
    if arrow.types.is_run_end_encoded(data.type):
        from pyarrow import compute  # type: ignore[import-untyped,import-not-found,unused-ignore]

        return _of_arrow(arrow, compute.run_end_decode(data), label)
    _refuse_nulls(data.null_count, label)
    if isinstance(data, arrow.ChunkedArray) and data.num_chunks == 1:
        data = data.chunk(0)
    return np.asarray(data)


def _side_by_side(columns: list[NDArray], label: str) -> NDArray:
    kinds = {"number" if column.dtype.kind in "biufc" else column.dtype.kind for column in columns}
    if len(kinds) > 1 and "O" not in kinds:
        raise TypeError(f"The columns of {label} have no common type. Pass a tuple of them, for a range of tuples.")
    return np.stack(columns, axis=1)
