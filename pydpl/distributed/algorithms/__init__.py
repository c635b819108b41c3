"""The algorithms that work where the segments live. Any that is not listed here collects its operands."""

from collections.abc import Callable
from typing import Any

from ...algorithms import (
    expanding,
    extremes,
    finding,
    folds,
    grouping,
    histograms,
    maps,
    moves,
    ragged,
    replacing,
    runs,
    selecting,
    shuffling,
    sorted_ranges,
    sorting,
    windows,
)
from ..operands import bodies_of
from . import (
    by_index,
    by_offsets,
    counting,
    indexing,
    joining,
    keyed,
    merging,
    ordering,
    rearranging,
    searching,
    selection,
    sliding,
)

# These need nothing but the primitives that a team has: for_each, reduce, scan, and those in replacements.py.
_UNCHANGED = {
    maps: "for_each transform copy fill generate",
    moves: "gather adjacent_difference reverse_copy rotate_copy shift_left shift_right",
    replacing: "transform_if replace_copy replace_copy_if replace replace_if",
    folds: "reduce transform_reduce inclusive_scan exclusive_scan transform_inclusive_scan transform_exclusive_scan",
    finding: "find find_if find_if_not find_first_of adjacent_find mismatch equal count count_if "
    "any_of none_of all_of is_partitioned",
    extremes: "min_element max_element minmax_element first_least_and_last_greatest is_sorted is_sorted_until "
    "lexicographical_compare",
    runs: "inclusive_scan_by_segment exclusive_scan_by_segment",
}
_REWRITTEN = {
    (moves, indexing): "scatter",
    (moves, rearranging): "swap_ranges reverse rotate",
    (shuffling, rearranging): "shuffle",
    (finding, searching): "search find_end search_n",
    (extremes, searching): "is_heap is_heap_until partition_point",
    (sorted_ranges, searching): "includes",
    (selecting, selection): "copy_if remove_copy_if remove_copy unique_copy indices_if remove remove_if unique "
    "partition_copy partition stable_partition",
    (runs, keyed): "reduce_by_segment reduce_by_key unique_by_key run_length_encode",
    (histograms, counting): "histogram count_in_bins",
    (sorting, ordering): "sort stable_sort sort_by_key stable_sort_by_key sorted argsort "
    "nth_element partial_sort partial_sort_copy top_k",
    (sorted_ranges, merging): "merge set_union set_intersection set_difference set_symmetric_difference",
    (ragged, by_offsets): "segmented_reduce segmented_scan segmented_sort",
    (grouping, by_index): "reduce_by_index",
    (expanding, joining): "expand join",
    (windows, sliding): "window_reduce",
    (sorted_ranges, ordering): "inplace_merge",
}

TEAM_VERSIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    getattr(plain, name).__wrapped__: getattr(version, name)
    for (plain, version), names in ({(each, each): names for each, names in _UNCHANGED.items()} | _REWRITTEN).items()
    for name in names.split()
}
IN_ONE_PASS = bodies_of(maps, _UNCHANGED[maps]) | bodies_of(folds, _UNCHANGED[folds])
"""These never take a part of their output, so it may have several strides."""
FOR_ARRAYS_TOO = (
    IN_ONE_PASS
    | bodies_of(moves, "gather")
    | bodies_of(finding, _UNCHANGED[finding])
    | bodies_of(extremes, _UNCHANGED[extremes])
)
"""These also take elements that are arrays."""
