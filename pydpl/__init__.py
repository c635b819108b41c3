"""Parallel algorithms that run plain Python functions on CPU cores, SYCL devices and CUDA GPUs."""

import typing as _typing

from .policies.backends.dpex.libraries import prepare_old_runtime as _prepare_old_runtime
from .policies.backends.sycl.bootstrap import announce_cpu_runtime as _announce_cpu_runtime
from .policies.support.lazy import importer as _importer

if _typing.TYPE_CHECKING:
    from . import atomic, random, stl, views
    from .algorithms.expanding import expand, join
    from .algorithms.extremes import (
        is_heap,
        is_heap_until,
        is_sorted,
        is_sorted_until,
        lexicographical_compare,
        max_element,
        min_element,
        minmax_element,
        partition_point,
    )
    from .algorithms.finding import (
        adjacent_find,
        all_of,
        any_of,
        count,
        count_if,
        equal,
        find,
        find_end,
        find_first_of,
        find_if,
        find_if_not,
        is_partitioned,
        mismatch,
        none_of,
        search,
        search_n,
    )
    from .algorithms.folds import (
        exclusive_scan,
        inclusive_scan,
        reduce,
        transform_exclusive_scan,
        transform_inclusive_scan,
        transform_reduce,
    )
    from .algorithms.grouping import reduce_by_index
    from .algorithms.histograms import histogram
    from .algorithms.maps import copy, fill, for_each, generate, transform
    from .algorithms.moves import (
        adjacent_difference,
        gather,
        reverse,
        reverse_copy,
        rotate,
        rotate_copy,
        scatter,
        shift_left,
        shift_right,
        swap_ranges,
    )
    from .algorithms.ragged import segmented_reduce, segmented_scan, segmented_sort
    from .algorithms.replacing import replace, replace_copy, replace_copy_if, replace_if, transform_if
    from .algorithms.runs import (
        exclusive_scan_by_segment,
        inclusive_scan_by_segment,
        reduce_by_key,
        reduce_by_segment,
        run_length_encode,
        unique_by_key,
    )
    from .algorithms.selecting import (
        copy_if,
        indices_if,
        partition,
        partition_copy,
        remove,
        remove_copy,
        remove_copy_if,
        remove_if,
        stable_partition,
        unique,
        unique_copy,
    )
    from .algorithms.shuffling import shuffle
    from .algorithms.sorted_ranges import (
        binary_search,
        includes,
        inplace_merge,
        lower_bound,
        merge,
        set_difference,
        set_intersection,
        set_symmetric_difference,
        set_union,
        upper_bound,
    )
    from .algorithms.sorting import (
        argsort,
        nth_element,
        partial_sort,
        partial_sort_copy,
        sort,
        sort_by_key,
        sorted,
        stable_sort,
        stable_sort_by_key,
        top_k,
    )
    from .algorithms.windows import window_reduce
    from .distributed import DistributedArray, distributed_policy, from_segments, mpi_policy
    from .policies.calls.array import Array
    from .policies.calls.auto import auto
    from .policies.calls.creation import asarray, empty, zeros
    from .policies.calls.devices import device_policy, devices, route
    from .policies.calls.future import Future
    from .policies.calls.policy import NowaitPolicy, Policy, par, par_unseq, seq, unseq
    from .policies.calls.recording import record
    from .policies.memory.place import Device
    from .policies.support.errors import AccessError, CompileError, DeviceError, Error
    from .policies.support.trace_records import Trace, trace
    from .stl import make_direct_iterator

    __version__: str

_HOMES = {
    ".atomic": "",
    ".random": "",
    ".stl": "",
    ".stl.iterators": "make_direct_iterator",
    ".views": "",
    ".algorithms.expanding": "expand join",
    ".algorithms.extremes": (
        "is_heap is_heap_until is_sorted is_sorted_until lexicographical_compare max_element min_element "
        "minmax_element partition_point"
    ),
    ".algorithms.finding": (
        "adjacent_find all_of any_of count count_if equal find find_end find_first_of find_if find_if_not "
        "is_partitioned mismatch none_of search search_n"
    ),
    ".algorithms.folds": (
        "exclusive_scan inclusive_scan reduce transform_exclusive_scan transform_inclusive_scan transform_reduce"
    ),
    ".algorithms.grouping": "reduce_by_index",
    ".algorithms.histograms": "histogram",
    ".algorithms.maps": "copy fill for_each generate transform",
    ".algorithms.moves": (
        "adjacent_difference gather reverse reverse_copy rotate rotate_copy scatter shift_left shift_right swap_ranges"
    ),
    ".algorithms.ragged": "segmented_reduce segmented_scan segmented_sort",
    ".algorithms.replacing": "replace replace_copy replace_copy_if replace_if transform_if",
    ".algorithms.runs": (
        "exclusive_scan_by_segment inclusive_scan_by_segment reduce_by_key reduce_by_segment run_length_encode "
        "unique_by_key"
    ),
    ".algorithms.selecting": (
        "copy_if indices_if partition partition_copy remove remove_copy remove_copy_if remove_if stable_partition "
        "unique unique_copy"
    ),
    ".algorithms.shuffling": "shuffle",
    ".algorithms.sorted_ranges": (
        "binary_search includes inplace_merge lower_bound merge set_difference set_intersection "
        "set_symmetric_difference set_union upper_bound"
    ),
    ".algorithms.sorting": (
        "argsort nth_element partial_sort partial_sort_copy sort sort_by_key sorted stable_sort stable_sort_by_key "
        "top_k"
    ),
    ".algorithms.windows": "window_reduce",
    ".distributed": "DistributedArray distributed_policy from_segments mpi_policy",
    ".policies.calls.array": "Array",
    ".policies.calls.auto": "auto",
    ".policies.calls.creation": "asarray empty zeros",
    ".policies.calls.recording": "record",
    ".policies.calls.future": "Future",
    ".policies.calls.devices": "device_policy devices route",
    ".policies.support.errors": "AccessError CompileError DeviceError Error",
    ".policies.memory.place": "Device",
    ".policies.calls.policy": "NowaitPolicy Policy par par_unseq seq unseq",
    ".policies.support.trace_records": "Trace trace",
}
"""The imports above, for when the program runs. Each module is imported when one of its names is first used."""

__all__ = [
    "AccessError",
    "Array",
    "CompileError",
    "Device",
    "DeviceError",
    "DistributedArray",
    "Error",
    "Future",
    "NowaitPolicy",
    "Policy",
    "Trace",
    "adjacent_difference",
    "adjacent_find",
    "all_of",
    "any_of",
    "argsort",
    "asarray",
    "atomic",
    "auto",
    "binary_search",
    "copy",
    "copy_if",
    "count",
    "count_if",
    "device_policy",
    "devices",
    "distributed_policy",
    "empty",
    "equal",
    "exclusive_scan",
    "exclusive_scan_by_segment",
    "expand",
    "fill",
    "find",
    "find_end",
    "find_first_of",
    "find_if",
    "find_if_not",
    "for_each",
    "from_segments",
    "gather",
    "generate",
    "histogram",
    "includes",
    "inclusive_scan",
    "inclusive_scan_by_segment",
    "indices_if",
    "inplace_merge",
    "is_heap",
    "is_heap_until",
    "is_partitioned",
    "is_sorted",
    "is_sorted_until",
    "join",
    "lexicographical_compare",
    "lower_bound",
    "make_direct_iterator",
    "max_element",
    "merge",
    "min_element",
    "minmax_element",
    "mismatch",
    "mpi_policy",
    "none_of",
    "nth_element",
    "par",
    "par_unseq",
    "partial_sort",
    "partial_sort_copy",
    "partition",
    "partition_copy",
    "partition_point",
    "random",
    "record",
    "reduce",
    "reduce_by_index",
    "reduce_by_key",
    "reduce_by_segment",
    "remove",
    "remove_copy",
    "remove_copy_if",
    "remove_if",
    "replace",
    "replace_copy",
    "replace_copy_if",
    "replace_if",
    "reverse",
    "reverse_copy",
    "rotate",
    "rotate_copy",
    "route",
    "run_length_encode",
    "scatter",
    "search",
    "search_n",
    "segmented_reduce",
    "segmented_scan",
    "segmented_sort",
    "seq",
    "set_difference",
    "set_intersection",
    "set_symmetric_difference",
    "set_union",
    "shift_left",
    "shift_right",
    "shuffle",
    "sort",
    "sort_by_key",
    "sorted",
    "stable_partition",
    "stable_sort",
    "stable_sort_by_key",
    "stl",
    "swap_ranges",
    "top_k",
    "trace",
    "transform",
    "transform_exclusive_scan",
    "transform_if",
    "transform_inclusive_scan",
    "transform_reduce",
    "unique",
    "unique_by_key",
    "unique_copy",
    "unseq",
    "upper_bound",
    "views",
    "window_reduce",
    "zeros",
]

if not _typing.TYPE_CHECKING:
    __getattr__ = _importer(globals(), _HOMES | {"._version": "__version__"})

    def __dir__():
        return [*{*globals(), *__all__}]


_announce_cpu_runtime()
_prepare_old_runtime()
