"""Brings lists, buffers, pandas and Arrow data to NumPy, without a copy where they allow it.

NumPy's own conversions turn nulls into NaN and drop masks, so those are looked for first. A copy comes back
read-only, since what was written to it would be lost.
"""

import array
import ctypes
import datetime
import itertools
import mmap
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..compiler import python_times, time_units
from ..compiler.types import AWARE, COLUMNS, LABELS, NAIVE, POSITIONS
from ..memory import ordering
from ..memory.buffer import Buffer, NDArray, address_of
from ..support.errors import GradientError

SCALARS = (int, float, complex, np.generic, *python_times.CLASSES)
"""The classes of what is one element, and not a range of them."""
MOST_AXES = 64
_MOST_ITEMS = 2**40
_TIMES = (*python_times.CLASSES, np.datetime64, np.timedelta64)
_INTEGERS = (int, np.integer, np.bool_)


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
        for inner in _nested_columns(container):
            refuse_missing_values(inner, label)


def _nested_columns(container: Any) -> list[Any]:
    """Polars counts only the nulls at the top, and makes NaN of those inside a struct or an array."""
    if type(container).__module__.partition(".")[0] != "polars":
        return []
    if hasattr(container, "get_columns"):
        return list(container.get_columns())
    if hasattr(container.dtype, "fields"):
        return [container.struct.unnest()]
    return [container.explode()] if hasattr(container.dtype, "size") and len(container) else []


def refuse_mask(interface: dict[str, Any], label: str) -> None:
    if interface.get("mask") is not None:
        raise TypeError(f"{label} has a mask, which would be ignored. Fill or drop the masked elements first.")


def _refuse_nulls(has_nulls: Any, label: str) -> None:
    if has_nulls:
        raise TypeError(f"{label} has nulls, which kernels cannot represent. Fill them or drop them first.")


def _refuse_own_order(categories: NDArray, label: str) -> None:
    if categories.dtype.kind in "biufmM" and not np.all(categories[:-1] <= categories[1:]):
        raise TypeError(
            f"{label} has ordered categories that do not ascend, and kernels order elements by value. "
            "Pass its codes to keep the order, or `np.asarray` of it for the values."
        )


def _written(values: NDArray) -> NDArray:
    """Return an array that is about to be copied, once the pending calls that write it have finished."""
    if ordering.busy:
        ordering.wait_for_access(Buffer.of_numpy(values), writing=False)
    return values


def _read_only(values: NDArray) -> NDArray:
    view = values.view()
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
    if is_copy and ordering.wait_for_all_writes():
        converted = np.asarray(container)
    return _read_only(converted) if is_copy else converted


def of_list(items: Sequence[Any], label: str, dtype: Any = None) -> NDArray:
    """Convert as `np.array` does, except that no integer is rounded for its sign's sake, and no time wraps."""
    kinds = _leaf_kinds(items, label)
    try:
        if any(issubclass(kind, _TIMES) for kind in kinds) and (dtype is None or np.dtype(dtype).kind in "mM"):
            return _of_times(items, label, dtype)
        converted = np.array(items, dtype)
    except ValueError as error:
        if "sequence" not in str(error):
            raise
        raise TypeError(f"{label} is a ragged list. Pass its values flat, with offsets for its rows.") from None
    if dtype is None and converted.dtype.kind == "f" and kinds and all(issubclass(kind, _INTEGERS) for kind in kinds):
        return _of_integers(items, label).reshape(converted.shape)
    return converted


def _leaf_kinds(items: Sequence[Any], label: str) -> set[type]:
    """Return the classes of the numbers in nested lists, or in the arrays among them, after looking for nulls."""
    found: set[type] = set()
    level, size = items, len(items)
    for _ in range(MOST_AXES):
        kinds = set(map(type, level))
        found |= {kind for kind in kinds if issubclass(kind, SCALARS)}
        if kinds <= found:
            return found
        rows = {}  # By identity, because a list may hold itself.
        for item in (each for each in level if type(each) not in found):
            if item is None or type(item).__name__ == "NAType":
                raise TypeError(
                    f"{label} holds {item}, and kernels cannot represent nulls. Fill them or drop them first."
                )
            if hasattr(item, "__array__"):
                refuse_gradients(item, f"an item of {label}")
                row = _written(to_numpy(item, f"an item of {label}"))
                if row.dtype.kind == "O":
                    rows[id(item)] = row.ravel().tolist()
                found.add(row.dtype.type)
            elif _is_nested(item):
                rows[id(item)] = item
        size *= min(map(len, rows.values()), default=0)
        if size > _MOST_ITEMS:
            break
        level = list(itertools.chain.from_iterable(rows.values()))
    raise ValueError(f"{label} is nested more than {MOST_AXES} deep, or holds itself. Pass an array, or flatten it.")


def _is_nested(item: Any) -> bool:
    return isinstance(item, Sequence) and not isinstance(item, str | bytes)


def _leaves(items: Any) -> Iterator[Any]:
    for item in items:
        if _is_nested(item):
            yield from _leaves(item)
        else:
            yield item


def _of_integers(items: Sequence[Any], label: str) -> NDArray:
    """For those that NumPy takes for a mix of int64 and uint64."""
    numbers = [int(number) for leaf in _leaves(items) for number in np.ravel(leaf)]
    if min(numbers, default=0) < 0 and max(numbers) >= 2**63:
        raise OverflowError(f"{label} holds {min(numbers)} and {max(numbers)}, and no dtype holds both. Use floats.")
    return np.array(numbers, np.int64 if max(numbers, default=0) < 2**63 else np.uint64)


def _of_times(items: Sequence[Any], label: str, dtype: Any) -> NDArray:
    _zone_of_list(items, label)
    are_spans = any(isinstance(leaf, datetime.timedelta | np.timedelta64) for leaf in _leaves(items))
    items = _in_numpy(items, label, np.timedelta64("NaT", "W") if are_spans else python_times.NOT_A_TIME)
    by_unit: dict[Any, list[Any]] = {}
    for leaf in _leaves(items):
        by_unit.setdefault(getattr(leaf, "dtype", np.dtype(object)), []).append(leaf)
    kinds = {each.kind for each in by_unit}
    if kinds == {"m", "M"}:
        raise TypeError(f"{label} holds both times and spans of time. Pass two lists.")
    if not kinds <= {"m", "M"}:
        return np.array(items, dtype)
    exact = np.array(items, time_units.in_one_unit([np.array(each) for each in by_unit.values()])[0].dtype)
    # A dtype that was asked for may cut the times, as `astype` does, but must not wrap them.
    return exact if dtype is None else time_units.cast(exact, np.dtype(dtype))


def _in_numpy(item: Any, label: str, missing: Any) -> Any:
    if _is_nested(item):
        return [_in_numpy(each, label, missing) for each in item]
    if isinstance(item, python_times.CLASSES):
        return missing if item != item else python_times.as_numpy(item)
    return to_numpy(item, label) if hasattr(item, "__array__") and not isinstance(item, np.generic) else item


def _zone_of_list(items: Sequence[Any], label: str) -> str:
    zones = {
        python_times.in_numpy(leaf).zone if isinstance(leaf, python_times.CLASSES) else zone_of(leaf, label)
        for leaf in _leaves(items)
    }
    return _only_zone(zones, label)


def _only_zone(zones: set[str], label: str) -> str:
    if {AWARE, NAIVE} <= zones:
        raise TypeError(f"{label} holds times with a time zone and times without one. Give them all a zone.")
    return max(zones, default="")


def zone_of(container: Any, label: str) -> str:
    """Return whether the times in a container are AWARE of a zone or NAIVE, or "" if it does not say."""
    if isinstance(container, list | tuple):
        return _zone_of_list(container, label)
    library = type(container).__module__.partition(".")[0]
    if isinstance(container, SCALARS) or library not in ("pandas", "pyarrow", "polars"):
        return ""
    if hasattr(type(container), "columns"):
        declared = container.schema.types if library == "pyarrow" else container.dtypes
    else:
        declared = [container.type if library == "pyarrow" else container.dtype]
    return _only_zone(set(map(_zone_of_type, declared)), label)


def _zone_of_type(declared: Any) -> str:
    for inner in ("categories", "pyarrow_dtype", "value_type", "dtype"):
        if hasattr(declared, inner):
            return _zone_of_type(getattr(declared, inner))
    return AWARE if getattr(declared, "tz", None) or getattr(declared, "time_zone", None) else NAIVE


def conventions_of(container: Any, values: Buffer) -> tuple[bool, str, str]:
    """Return how Python would read a captured container: the `weak`, `zone` and `keys` of its `Array` type."""
    if type(container) is np.ndarray:
        return False, "", ""
    zone = zone_of(container, values.label) if values.dtype.kind == "M" else ""
    return values.dtype.kind in "biufc" and _gives_python_numbers(container, values), zone, _keys_of(container)


def _gives_python_numbers(container: Any, values: Buffer) -> bool:
    if not isinstance(container, list):
        return isinstance(container, bytes | bytearray | memoryview | array.array | mmap.mmap | ctypes.Array)
    kinds = _leaf_kinds(container, values.label)
    if values.dtype.kind in "fc" and int in kinds:
        rounded = next((leaf for leaf in _leaves(container) if type(leaf) is int and float(leaf) != leaf), None)
        if rounded is not None:
            raise TypeError(f"{values.label} holds floats, and {rounded}, which no float equals. Use two lists.")
    return not any(issubclass(kind, np.generic) for kind in kinds)


def _keys_of(container: Any) -> str:
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(container, pandas.Series | pandas.DataFrame):
        return ""
    if isinstance(container, pandas.DataFrame):
        return COLUMNS
    return POSITIONS if container.index.equals(pandas.RangeIndex(len(container))) else LABELS


def needs_gradient(tensor: Any) -> bool:
    """A `nowait` call was checked when it was made. The grad mode of the thread that goes on with it says nothing."""
    if getattr(tensor, "requires_grad", False) is not True or ordering.running.get() != sys.maxsize:
        return False
    return (torch := sys.modules.get("torch")) is None or torch.is_grad_enabled()


def refuse_gradients(tensor: Any, label: str) -> None:
    if needs_gradient(tensor):
        raise GradientError(
            f"{label} requires gradients, which are recorded only for the inputs and `init` of a map, reduction or "
            "scan on one device. Pass it as one of those, as in `views.broadcast(x, tensor)`, or else pass "
            "`tensor.detach()` or make the call under torch.no_grad().",
            tensor,
            label,
        )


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
        categories = to_numpy(dtype.categories, label)
        if dtype.ordered:
            _refuse_own_order(categories, label)
        return _read_only(_written(categories)[_written(getattr(data, "array", data).codes)])
    converted = np.asarray(data, getattr(dtype, "numpy_dtype", None))
    is_own = isinstance(dtype, np.dtype) or hasattr(dtype, "numpy_dtype")
    return converted if is_own and not isinstance(data, pandas.Index) else _read_only(converted)


def _of_frame(pandas: Any, frame: Any, label: str) -> NDArray:
    dtypes = set(frame.dtypes)
    if len(dtypes) > 1 or not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        columns = [_of_pandas(pandas, column, f"column {name!r} of {label}") for name, column in frame.items()]
        return _read_only(_side_by_side(columns, label))
    converted = np.asarray(frame)
    is_own = converted.size and np.may_share_memory(converted, frame.iloc[:, 0])
    if converted.size and not is_own and ordering.busy:
        converted = _side_by_side([np.asarray(column) for _, column in frame.items()], label)
    return converted if is_own else _read_only(converted)


def _of_arrow(arrow: Any, data: Any, label: str) -> NDArray:
    if isinstance(data, arrow.Table | arrow.RecordBatch):
        named = zip(data.column_names, data.columns, strict=True)
        columns = [_of_arrow(arrow, column, f"column {name!r} of {label}") for name, column in named]
        return _side_by_side(columns, label) if columns else np.empty((data.num_rows, 0))
    if (isinstance(data, arrow.ChunkedArray) and data.num_chunks > 1) or not arrow.types.is_primitive(data.type):
        ordering.wait_for_all_writes()  # It is about to be copied, and it may wrap a NumPy array.
    # `null_count` overlooks nulls among encoded values.
    if isinstance(data, arrow.ChunkedArray) and isinstance(data.type, arrow.BaseExtensionType):
        data = data.combine_chunks()
    if isinstance(data.type, arrow.BaseExtensionType):
        _of_arrow(arrow, data.storage, label)
    if arrow.types.is_dictionary(data.type):
        if data.type.ordered:
            whole = data.combine_chunks() if isinstance(data, arrow.ChunkedArray) else data
            _refuse_own_order(_of_arrow(arrow, whole.dictionary.drop_null(), label), label)
        return _of_arrow(arrow, data.cast(data.type.value_type), label)
    if arrow.types.is_run_end_encoded(data.type):
        from pyarrow import compute  # type: ignore[import-untyped,import-not-found,unused-ignore]

        return _of_arrow(arrow, compute.run_end_decode(data), label)
    _refuse_nulls(data.null_count, label)
    if arrow.types.is_nested(data.type):
        raise TypeError(
            f"{label} is of the nested type {data.type}. "
            "Pass a struct's fields as a tuple, and a list's values flat, with offsets for its rows."
        )
    if isinstance(data, arrow.ChunkedArray) and data.num_chunks == 1:
        data = data.chunk(0)
    return np.asarray(data)


def _side_by_side(columns: list[NDArray], label: str) -> NDArray:
    kinds = {"number" if column.dtype.kind in "biufc" else column.dtype.kind for column in columns}
    if len(kinds) > 1 and "O" not in kinds:
        raise TypeError(f"The columns of {label} have no common type. Pass a tuple of them, for a range of tuples.")
    return np.stack(list(map(_written, columns)), axis=1)
