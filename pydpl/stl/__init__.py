"""oneDPL's algorithms under their C++ names, with C++'s argument order, so that a program ports line by line."""

from .iterators import (
    Iterator,
    begin,
    counting_iterator,
    discard_iterator,
    end,
    make_direct_iterator,
    make_permutation_iterator,
    make_reverse_iterator,
    make_transform_iterator,
    make_zip_iterator,
)
from .modifying import copy, copy_n, fill, fill_n, for_each, for_each_n, move, transform
from .numeric import (
    exclusive_scan,
    inclusive_scan,
    reduce,
    transform_exclusive_scan,
    transform_inclusive_scan,
    transform_reduce,
)

__all__ = [
    "Iterator",
    "begin",
    "copy",
    "copy_n",
    "counting_iterator",
    "discard_iterator",
    "end",
    "exclusive_scan",
    "fill",
    "fill_n",
    "for_each",
    "for_each_n",
    "inclusive_scan",
    "make_direct_iterator",
    "make_permutation_iterator",
    "make_reverse_iterator",
    "make_transform_iterator",
    "make_zip_iterator",
    "move",
    "reduce",
    "transform",
    "transform_exclusive_scan",
    "transform_inclusive_scan",
    "transform_reduce",
]
