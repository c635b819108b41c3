"""A SYCL device refuses an allocation above a limit, however much memory is free."""

import numpy as np
import pytest

import pydpl as dpl

LARGEST = 100_001


@pytest.fixture
def limited(sycl, monkeypatch):
    place = sycl._queue.place
    allocate = place.allocate

    def allocate_within_limit(nbytes, kind):
        if nbytes > LARGEST and kind == "device":
            raise MemoryError
        return allocate(nbytes, kind)

    place.pool.empty()
    monkeypatch.setattr(place, "largest_allocation", LARGEST)
    monkeypatch.setattr(place, "allocate", allocate_within_limit)
    return sycl


def test_the_error_names_the_drivers_limit(sycl):
    largest = sycl.queue.sycl_device.max_mem_alloc_size
    with pytest.raises(MemoryError, match=f"largest allocation is {largest:,} bytes"):
        dpl.empty(1 << 50, np.uint8, sycl)


def test_an_array_is_not_rounded_up_past_the_limit(limited):
    assert dpl.empty(LARGEST, np.uint8, limited).nbytes == LARGEST


def test_a_larger_host_array_is_reduced_along_an_axis_in_slabs(limited):
    x = np.arange(30_000).reshape(-1, 3)

    assert dpl.reduce(limited, x, axis=0).tolist() == x.sum(axis=0).tolist()
