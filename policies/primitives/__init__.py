"""The primitives that algorithms are written over.

A back end supplies `for_each`, `reduce` and `scan` (basic.py). The others have generic versions on those three, which
a back end may replace. They are imported when they are first used, which keeps start-up short.
"""

from typing import TYPE_CHECKING

from ..support.lazy import importer
from .basic import (
    Folding,
    calculated,
    check_store,
    converted,
    copy,
    declared_type,
    dtype_type,
    fill,
    fold,
    for_each,
    reduce,
    require,
    scan,
    storable,
    visit,
)

if TYPE_CHECKING:
    from .axes import Grid, reduce_axes, reduce_axis, scan_axis
    from .counting import histogram
    from .expanding import Expansion
    from .grouping import fold_by_key
    from .indexed import fold_by_index
    from .joining import joined
    from .keyed import find_runs, reduce_by_keys, scan_by_keys
    from .line_ranking import first_of_lines
    from .merging import combine_sets, merge
    from .ragged import reduce_ragged, span_of
    from .ranking import judged_by, partition, place_nth, smallest
    from .replaceable import is_fine_grained
    from .segment_sorting import sort_rows, sort_rows_into, sort_segments
    from .segments import heads_of, reducing, scan_by_heads
    from .selecting import find_first, first_true, select
    from .sorting import sort, sort_into
    from .windows import fold_windows
else:
    __getattr__ = importer(
        globals(),
        {
            ".axes": "Grid reduce_axes reduce_axis scan_axis",
            ".counting": "histogram",
            ".expanding": "Expansion",
            ".grouping": "fold_by_key",
            ".indexed": "fold_by_index",
            ".joining": "joined",
            ".keyed": "find_runs reduce_by_keys scan_by_keys",
            ".line_ranking": "first_of_lines",
            ".merging": "combine_sets merge",
            ".ranking": "judged_by partition place_nth smallest",
            ".replaceable": "is_fine_grained",
            ".segment_sorting": "sort_rows sort_rows_into sort_segments",
            ".segments": "heads_of reducing scan_by_heads",
            ".ragged": "reduce_ragged span_of",
            ".selecting": "find_first first_true select",
            ".sorting": "sort sort_into",
            ".windows": "fold_windows",
        },
    )
