"""At ten times the size, time and memory grow no faster than the job. Sorting's n log n is within the margin."""

import numpy as np
import pytest

import pydpl as dpl

from .clocks import Wall
from .footprint import resident_growth

SIZE = 2**23
"""Past the cache already, so that the two sizes differ only in what pydpl does."""


def _odd(v):
    return v % 2 == 1


CALLS = {
    "scan": lambda p, x: dpl.inclusive_scan(p, x, dtype=np.int32),
    "copy_if": lambda p, x: dpl.copy_if(p, x, _odd),
    "partition": lambda p, x: dpl.stable_partition(p, dpl.copy(p, x), _odd),
    "sorted": lambda p, x: dpl.sorted(p, x),
    "merge_sort": lambda p, x: dpl.sorted(p, x, comp=lambda a, b: bool(a > b)),
    "top_k": lambda p, x: dpl.top_k(p, x, 1000),
    "run_length_encode": lambda p, x: dpl.run_length_encode(p, x, eq=lambda a, b: a % 8 != 0),
    "histogram": lambda p, x: dpl.histogram(p, x, 1000, (0, 2**31)),
    "columns": lambda p, x: dpl.reduce(p, x.reshape(-1, 8), axis=0),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("where", ["cpu", "sycl"])
def test_ten_times_the_size(request, compare, limit_memory, where, name):
    policy, call = dpl.par if where == "cpu" else request.getfixturevalue(where), CALLS[name]
    x = dpl.asarray(np.random.default_rng(0).integers(2**31, size=10 * SIZE, dtype=np.int32), policy)

    def in_tenths():
        for start in range(0, len(x), SIZE):
            call(policy, x[start : start + SIZE])

    compare(Wall(lambda: call(policy, x) is None), {"ten calls on a tenth": Wall(in_tenths)}, floor=0.6, rounds=2)

    # A result of the input's size, and a scratch copy. Pools hide what the smaller call needs.
    limit_memory(resident_growth(lambda: call(policy, x)), most=int(2.6 * x.nbytes))
