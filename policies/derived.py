"""The primitives that derive from `for_each`, `reduce` and `scan`, as algorithms call them."""

from .generic.axes import Grid, reduce_axis, scan_axis
from .generic.counting import histogram
from .generic.keyed import find_runs, reduce_by_keys, scan_by_keys
from .generic.merging import combine_sets, merge
from .generic.ranking import judged_by, partition, place_nth, smallest
from .generic.replaceable import is_fine_grained
from .generic.segment_sorting import sort_rows, sort_segments
from .generic.segments import heads_of, reduce_segments, scan_by_heads
from .generic.selecting import find_first, select
from .generic.sorting import sort, sort_into

__all__ = [
    "Grid",
    "combine_sets",
    "find_first",
    "find_runs",
    "heads_of",
    "histogram",
    "is_fine_grained",
    "judged_by",
    "merge",
    "partition",
    "place_nth",
    "reduce_axis",
    "reduce_by_keys",
    "reduce_segments",
    "scan_axis",
    "scan_by_heads",
    "scan_by_keys",
    "select",
    "smallest",
    "sort",
    "sort_into",
    "sort_rows",
    "sort_segments",
]
